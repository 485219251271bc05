"""Endpoints: which are on this machine, and binding one without harm to whoever else is there."""

import errno
import fcntl
import os
import re
import socket
import stat
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path

import zmq

from ebbline.wire.errors import SetupError

Socket = zmq.Socket[bytes]

MAX_IPC_BYTES = zmq.IPC_PATH_MAX_LEN
"""107 on Linux, and 103 on macOS."""

BACKLOG = 1024

_TCP = re.compile(r"tcp://(\[[\w:.%]+\]|[\w.*-]+):(\*|\d{1,5})", re.ASCII)


def checked(endpoint: str) -> str:
    """`endpoint` as ZeroMQ needs it. libzmq itself takes port 70000 for 4464, and cannot bind `localhost`."""
    if (tcp := _TCP.fullmatch(str(endpoint))) and (tcp[2] == "*" or int(tcp[2]) < 2**16):
        return f"tcp://127.0.0.1:{tcp[2]}" if tcp[1].lower() == "localhost" else endpoint
    if re.fullmatch(r"ipc://[^@*\0][^\0]*", str(endpoint)):
        if (size := len(os.fsencode(endpoint[6:]))) > MAX_IPC_BYTES:
            raise SetupError(f"the path of {endpoint} has {size} bytes; the limit is {MAX_IPC_BYTES}")
        return endpoint
    raise SetupError(f"{endpoint!r} is not an endpoint; expected tcp://HOST:PORT or ipc://PATH")


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach `endpoint`. A host's or an interface's name may lead anywhere."""
    tcp = _TCP.fullmatch(checked(endpoint))
    try:
        return not tcp or ip_address(tcp[1].strip("[]")).is_loopback
    except ValueError:
        return False


def bind(listener: Socket, endpoint: str, cleanup: ExitStack) -> str:
    """Bind `listener`, and return the endpoint with any `*` port filled in."""
    endpoint = checked(endpoint)
    listener.ipv6 = "[" in endpoint
    listener.backlog = BACKLOG
    try:
        if endpoint.startswith("ipc://"):
            listener.use_fd = _listen_at(Path(endpoint[6:]), cleanup)
            listener.bind(endpoint)
            return endpoint
        listener.bind(endpoint)
    except (OSError, zmq.ZMQError) as error:
        reason = os.strerror(error.errno or errno.EINVAL)
        raise SetupError(f"cannot listen on {endpoint}: {reason}") from None
    return listener.getsockopt_string(zmq.LAST_ENDPOINT)


def _listen_at(path: Path, cleanup: ExitStack) -> int:
    """A listening descriptor that only this user can reach.

    libzmq's own bind deletes whatever is at the path, be it a live socket or a document. The lock keeps two
    starting servers from both finding the same socket stale.
    """
    with ExitStack() as held:
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        held.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        _remove_if_stale(path)
        unix = held.enter_context(socket.socket(socket.AF_UNIX))
        unix.bind(str(path))
        cleanup.callback(_remove_if_ours, path.absolute(), path.stat().st_ino)
        path.chmod(0o600)
        unix.listen(BACKLOG)
        unix.setblocking(False)
        return unix.detach()


def _remove_if_stale(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise SetupError(f"cannot listen on ipc://{path}: a file is there, and it is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(str(path)) != errno.ECONNREFUSED:
            raise SetupError(f"cannot listen on ipc://{path}: it is in use by another server")
    path.unlink()


def _remove_if_ours(path: Path, inode: int) -> None:
    with suppress(OSError):
        if path.lstat().st_ino == inode:
            path.unlink()
