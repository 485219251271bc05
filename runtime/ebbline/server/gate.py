"""The list of clients that a server admits, and each one's role."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

import zmq

from ebbline.files import StrPath
from ebbline.log import Logger
from ebbline.server.watch import Stamp, stamp
from ebbline.throttle import Throttle
from ebbline.wire.endpoints import Socket
from ebbline.wire.errors import SetupError
from ebbline.wire.keys import Admitted, promotion, read_client, read_key

_EVERYONE, _OPERATORS = "ebbline", "ebbline-operators"  # ZeroMQ's domains
_NO_FOLDER = (FileNotFoundError, NotADirectoryError, PermissionError)


class Gate:
    """Admits the clients whose keys are in a folder now.

    CURVE alone admits anyone who knows the server's public key, and ZeroMQ asks about a client only when it
    connects. So this answers those questions, and `client` is also asked about each message.

    Attributes:
        removals: How many operators have lost that role, or their keys.
    """

    def __init__(self, folder: StrPath, logger: Logger) -> None:
        self.folder = str(Path(folder).absolute())
        self.removals = 0
        self._secret = read_key(Path(folder) / "server.key_secret", "secret")
        self._logger, self._throttle = logger, Throttle(logger)
        self._files: dict[str, tuple[Stamp, Admitted | None]] = {}
        self._admitted: dict[object, Admitted] = {}  # by public key
        self.refresh()
        if not self._admitted:
            logger.warning("no_client_admitted", advice=f"run: ebbline keys {folder} NAME")

    def start(self, context: "zmq.Context[Socket]", cleanup: ExitStack) -> None:
        """Start answering for the sockets of `context`. This must come before any of them binds."""
        from zmq.auth.thread import ThreadAuthenticator  # it imports asyncio

        authenticator = ThreadAuthenticator(context)
        for domain in (_EVERYONE, _OPERATORS):
            authenticator.configure_curve_callback(domain, self)
        authenticator.start()
        cleanup.callback(authenticator.stop)

    def guard(self, listener: Socket, *, operators_only: bool) -> None:
        listener.curve_secretkey = self._secret
        listener.curve_server = True
        listener.zap_domain = (_OPERATORS if operators_only else _EVERYONE).encode()
        listener.zap_enforce_domain = True  # with no authenticator, admit nobody

    def client(self, frame: zmq.Frame) -> Admitted | None:
        """The sender of a frame, if it is still on the list."""
        return self._admitted.get(frame.get("User-Id"))

    def callback(self, domain: str, key: bytes) -> bool:
        """pyzmq's question: may this client connect?"""
        client = self._admitted.get(key.decode())
        if client is None:
            self._throttle.warning("client_refused", public_key=key.decode())
            return False
        if domain == _OPERATORS and not client.is_operator:
            reason = f"streaming needs an operator's key. {promotion(self.folder, client.name)}"
            self._throttle.warning("client_refused", public_key=client.public_key, reason=reason)
            return False
        return True

    def refresh(self) -> None:
        """Read the list again. A file that cannot be read admits nobody, and holds up no other."""
        files = {}
        with suppress(*_NO_FOLDER), os.scandir(f"{self.folder}/clients") as entries:  # quicker than a glob
            for path in (entry.path for entry in entries if entry.name.endswith(".key")):
                known, found = self._files.get(path), stamp(path)
                files[path] = known if known and known[0] == found else (found, self._read(path))
        if files == self._files:
            return
        clients = sorted(client for _, client in files.values() if client)
        before, self._files = self._admitted, files
        self._admitted = {client.public_key: client for client in clients}
        operators = _operators(self._admitted)
        self.removals += len(_operators(before) - operators)
        if before != self._admitted:
            self._logger.info("clients_listed", clients=len(self._admitted), operators=len(operators))

    def _read(self, path: str) -> Admitted | None:
        try:
            return read_client(path)
        except SetupError as error:
            self._logger.error("key_refused", reason=str(error))
            return None


def _operators(admitted: dict[object, Admitted]) -> set[object]:
    return {key for key, client in admitted.items() if client.is_operator}
