"""CURVE keys, in ZeroMQ's certificate format, and the list of clients that a server admits.

A folder of keys holds:

    server.key_secret    stays on the server
    server.key           goes to every client
    NAME.key_secret      goes to that client
    clients/NAME.key     admits that client, for as long as it is there
"""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import zmq

from ebbline.files import StrPath, write_atomically
from ebbline.log import Logger
from ebbline.server.watch import Stamp, stamp
from ebbline.throttle import Throttle
from ebbline.wire.endpoints import Socket
from ebbline.wire.errors import SetupError

_DOMAIN = "ebbline"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_KEY = r"[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}"  # 32 bytes in Z85
_MAX_FILE_BYTES = 2**16
_NO_FOLDER = (FileNotFoundError, NotADirectoryError, PermissionError)


def make_keys(folder: StrPath, clients: Iterable[str]) -> list[Path]:
    """Make the server's keys if there are none, and admit each new client. No key is ever replaced."""
    folder, names = Path(folder), list(clients)
    taken = {path.stem.lower() for path in (*folder.glob("*.key_secret"), *folder.glob("clients/*.key"))}
    for name in names:
        if not _NAME.fullmatch(name) or name.lower() == "server":
            raise SetupError(
                f"{name!r} cannot name a client; use letters, digits, . _ and -, and not 'server'"
            )
        if name.lower() in taken:
            raise SetupError(f"{name} already has a key in {folder}; delete its files to make another")
        taken.add(name.lower())
    pairs = [(folder / "clients" / f"{name}.key", folder / f"{name}.key_secret") for name in names]
    if "server" not in taken and not (folder / "server.key").exists():
        pairs.insert(0, (folder / "server.key", folder / "server.key_secret"))
    for public_path, secret_path in pairs:
        public, secret = zmq.curve_keypair()
        text = b'curve\n    public-key = "%s"\n' % public
        write_atomically(secret_path, text + b'    secret-key = "%s"\n' % secret, mode=0o600)
        write_atomically(public_path, text, mode=0o644)
    return [path for pair in pairs for path in pair]


def read_key(path: StrPath, kind: str) -> bytes:
    """The `public` or the `secret` key in a certificate."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise SetupError(f"{path} is not a file")
        with Path(path).open("rb") as file:
            text = file.read(_MAX_FILE_BYTES).decode("utf-8-sig", "replace")
    except OSError as error:
        raise SetupError(f"cannot read the key {path}: {error.strerror}") from None
    if not (found := re.search(rf"""^[ \t]*{kind}-key *= *["']?({_KEY})["']?\s*$""", text, re.MULTILINE)):
        raise SetupError(f"{path} holds no {kind} key; `ebbline keys` makes the files")
    return found[1].encode()


def client_options(key_file: StrPath | None, server_key: StrPath | None) -> dict[int, bytes]:
    """The socket options that make a client known to a server, and the server to it."""
    if key_file is None and server_key is None:
        return {}
    if key_file is None or server_key is None:
        raise SetupError(
            "a client needs both its own NAME.key_secret and the server's server.key, or neither"
        )
    return {
        zmq.CURVE_SERVERKEY: read_key(server_key, "public"),
        zmq.CURVE_PUBLICKEY: read_key(key_file, "public"),
        zmq.CURVE_SECRETKEY: read_key(key_file, "secret"),
    }


class Gate:
    """Admits the clients whose keys are in a folder now.

    CURVE alone admits anyone who knows the server's public key, and ZeroMQ asks about a client only when it
    connects. So this answers those questions, and `admits` is also asked about each message.
    """

    def __init__(self, folder: StrPath, logger: Logger) -> None:
        self._secret = read_key(Path(folder) / "server.key_secret", "secret")
        self._clients = Path(folder).absolute() / "clients"
        self._logger, self._throttle = logger, Throttle(logger)
        self._files: dict[str, tuple[Stamp, str | None]] = {}
        self._admitted: frozenset[str] = frozenset()
        self.removals = 0
        self.refresh()
        if not self._admitted:
            logger.warning("no_client_admitted", advice=f"run: ebbline keys {folder} NAME")

    def start(self, context: "zmq.Context[Socket]", cleanup: ExitStack) -> None:
        """Start answering for the sockets of `context`. This must come before any of them binds."""
        from zmq.auth.thread import ThreadAuthenticator  # it imports asyncio

        authenticator = ThreadAuthenticator(context)
        authenticator.configure_curve_callback(_DOMAIN, self)
        authenticator.start()
        cleanup.callback(authenticator.stop)

    def guard(self, listener: Socket) -> None:
        listener.curve_secretkey = self._secret
        listener.curve_server = True
        listener.zap_domain = _DOMAIN.encode()
        listener.zap_enforce_domain = True  # with no authenticator, admit nobody

    def admits(self, frame: zmq.Frame) -> bool:
        """Whether the sender of a frame is still on the list."""
        return frame.get("User-Id") in self._admitted

    def callback(self, domain: str, key: bytes) -> bool:
        """pyzmq's question: may this client connect?"""
        if key.decode() in self._admitted:
            return True
        self._throttle.warning("client_refused", public_key=key.decode())
        return False

    def refresh(self) -> None:
        """Read the list again. A file that cannot be read admits nobody, and holds up no other."""
        files = {}
        with suppress(*_NO_FOLDER), os.scandir(self._clients) as entries:  # much quicker than a glob
            for path in (entry.path for entry in entries if entry.name.endswith(".key")):
                known, found = self._files.get(path), stamp(path)
                files[path] = known if known and known[0] == found else (found, self._public_key(path))
        self._files = files
        before, self._admitted = self._admitted, frozenset(key for _, key in files.values() if key)
        if before != self._admitted:
            self.removals += len(before - self._admitted)
            self._logger.info("clients_listed", clients=len(self._admitted))

    def _public_key(self, path: str) -> str | None:
        try:
            return read_key(path, "public").decode()
        except SetupError as error:
            self._logger.error("key_refused", reason=str(error))
            return None
