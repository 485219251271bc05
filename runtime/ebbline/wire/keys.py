"""CURVE keys, in ZeroMQ's certificate format, and each client's role.

A folder of keys holds:

    server.key_secret    stays on the server
    server.key           goes to every client
    NAME.key_secret      goes to that client
    clients/NAME.key     admits that client, for as long as it is there, and holds its role
"""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import zmq

from ebbline.files import StrPath, write_atomically
from ebbline.wire.errors import SetupError

ROLES = ("device", "operator")
"""A device's key may report its own uploads and handsets. An operator's may do everything."""

_ROLE = re.compile(r"""^[ \t]*role *= *["']?(\w+)["']?\s*$""", re.MULTILINE)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_KEY = r"[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}"  # 32 bytes in Z85
_MAX_FILE_BYTES = 2**16


def make_keys(folder: StrPath, clients: Iterable[str], role: str | None = None) -> list[Path]:
    """Make the server's keys if there are none, and admit each new client. No key is ever replaced.

    Args:
        role: If it is given, a client that is admitted already keeps its key, and takes this role.
    """
    folder, clients = Path(folder), list(clients)
    admitted = {path.stem: path for path in folder.glob("clients/*.key") if role and path.stem in clients}
    names = [name for name in clients if name not in admitted]
    taken = {path.stem.lower() for path in (*folder.glob("*.key_secret"), *folder.glob("clients/*.key"))}
    for name in names:
        if not _NAME.fullmatch(name) or name.lower() == "server":
            raise SetupError(
                f"{name!r} cannot name a client; use letters, digits, . _ and -, and not 'server'"
            )
        if name.lower() in taken:
            raise SetupError(f"{name} already has a key in {folder}; delete its files to make another")
        taken.add(name.lower())
    for path, public in [(path, read_key(path, "public")) for path in admitted.values()]:
        write_atomically(path, _certificate(public, role), mode=0o644)
    pairs = [(folder / "clients" / f"{name}.key", folder / f"{name}.key_secret") for name in names]
    if "server" not in taken and not (folder / "server.key").exists():
        pairs.insert(0, (folder / "server.key", folder / "server.key_secret"))
    for public_path, secret_path in pairs:
        public, secret = zmq.curve_keypair()
        write_atomically(secret_path, _certificate(public) + b'    secret-key = "%s"\n' % secret, mode=0o600)
        own_role = None if public_path.stem == "server" else role
        write_atomically(public_path, _certificate(public, own_role), mode=0o644)
    return [*admitted.values(), *(path for pair in pairs for path in pair)]


def promotion(folder: StrPath, name: str) -> str:
    """How to make a client an operator."""
    command = shlex.join(["ebbline", "keys", str(folder), name, "--role", "operator"])
    return f"To allow it, run this on the server: {command}"


def read_key(path: StrPath, kind: str) -> bytes:
    """The `public` or the `secret` key in a certificate."""
    return _key_in(_read(path), path, kind)


def _certificate(public: bytes, role: str | None = None) -> bytes:
    metadata = b'metadata\n    role = "%s"\n' % role.encode() if role else b""
    return metadata + b'curve\n    public-key = "%s"\n' % public


def _read(path: StrPath) -> str:
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise SetupError(f"{path} is not a file")
        with Path(path).open("rb") as file:
            return file.read(_MAX_FILE_BYTES).decode("utf-8-sig", "replace")
    except OSError as error:
        raise SetupError(f"cannot read the key {path}: {error.strerror}") from None


def _key_in(text: str, path: StrPath, kind: str) -> bytes:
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


class Admitted(NamedTuple):
    """A client, as its file in `clients` describes it."""

    name: str
    public_key: str
    is_operator: bool


def read_client(path: StrPath) -> Admitted:
    text = _read(path)
    role = found[1] if (found := _ROLE.search(text)) else "device"
    if role not in ROLES:
        raise SetupError(f"{path} has the role {role}; it must be {' or '.join(ROLES)}")
    return Admitted(Path(path).stem, _key_in(text, path, "public").decode(), role == "operator")
