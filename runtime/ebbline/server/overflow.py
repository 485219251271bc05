"""Bounds the memory that ZeroMQ holds for messages that never end.

ZeroMQ gathers every frame of a multipart message before the server sees any, and no option bounds their number.
A limit on the process's memory is no cure, since ZeroMQ aborts when a small allocation fails. So the process's
size is watched. Each time that it grows by `STEP_BYTES`, the connections that have sent much, but have finished
no message meanwhile, are cut. An idle peer that is cut by mistake just connects again.

This reads `/proc`, and so works on Linux alone.
"""

import ctypes
import mmap
import os
import socket
import struct
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ebbline.log import Logger

STEP_BYTES = 128 * 2**20

LOOK_S = 0.02
"""Between two looks, loopback carries about 50 MB."""

_SIZES = Path("/proc/self/statm")
_TRIMS = 25  # ZeroMQ's own thread takes a few looks to let go of a connection
_LITTLE_BYTES = 16 * 2**10
_RECEIVED = struct.Struct("128xQ")  # tcpi_bytes_received, in Linux's struct tcp_info
_RESET = struct.pack("ii", 1, 0)  # linger for no time


class Overflow:
    """Whoever reads a socket adds to `heard` the descriptor of each connection on which a message ends."""

    def __init__(self, logger: Logger) -> None:
        self.heard: set[int] = set()
        self._logger = logger
        self._least_bytes = float("inf")
        self._trims = 0

    @staticmethod
    def works() -> bool:
        return _SIZES.exists()

    def look(self, endpoints: Collection[str | None]) -> None:
        if self._trims:
            self._trims -= 1
            _trim()
        size_bytes = int(_SIZES.read_bytes().split()[1]) * mmap.PAGESIZE
        self._least_bytes = min(self._least_bytes, size_bytes)
        if size_bytes < self._least_bytes + STEP_BYTES:
            return
        heard, self._least_bytes = self.heard.copy(), size_bytes
        self.heard.clear()
        silent = {int(name) for name in os.listdir("/proc/self/fd")} - heard  # noqa: PTH208
        if peers := [peer for descriptor in silent if (peer := _cut(descriptor, endpoints))]:
            self._trims = _TRIMS
            self._logger.warning("peers_cut", reason="a message that does not end", peers=peers[:10])


def _trim() -> None:
    """Hand freed memory back. glibc would keep it, and each endless message would start from where the last ended."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def _cut(descriptor: int, endpoints: Collection[str | None]) -> str | None:
    """Shut a connection to one of `endpoints` unless it has sent little, and name its peer."""
    with suppress(OSError):  # it is no connection, or has just ended
        if not Path(f"/proc/self/fd/{descriptor}").readlink().name.startswith("socket:"):
            return None
        # A copy, since ZeroMQ may close its own at any moment. Making a socket of it must not change its flags.
        with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=os.dup(descriptor)) as copy:
            here, peer = copy.getsockname(), copy.getpeername()
            if copy.family == socket.AF_UNIX:
                guilty, peer = f"ipc://{here}" in endpoints, ["ipc"]
            else:
                hosts = (here[0], f"[{here[0]}]", "0.0.0.0", "[::]")
                guilty = any(f"tcp://{host}:{here[1]}" in endpoints for host in hosts)
                info = copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _RECEIVED.size)
                guilty = guilty and _RECEIVED.unpack(info)[0] > _LITTLE_BYTES
            if guilty:
                # After a plain close, a sender that waits for room would go on waiting for a minute.
                copy.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
                copy.shutdown(socket.SHUT_RDWR)
                return str(peer[0])
    return None
