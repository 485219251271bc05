"""What the kernel knows of a connection, and what it is told. Only Linux says all of it."""

import asyncio
import fcntl
import os
import socket
import struct
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

_TCP_INFO = struct.Struct("24xI92xQ")  # tcpi_unacked and tcpi_bytes_acked


class Progress(NamedTuple):
    """Whether the peer is taking what was written.

    Attributes:
        mark: Changes whenever it does.
        queued_bytes: What it has yet to acknowledge.
        in_flight: Packets are on their way, so it is the network that is slow, and not the peer.
    """

    mark: int
    queued_bytes: int
    in_flight: bool


def progress(transport: asyncio.Transport, written_bytes: int) -> Progress:
    buffered_bytes = transport.get_write_buffer_size()
    if sys.platform != "linux":
        return Progress(written_bytes - buffered_bytes, buffered_bytes, in_flight=True)
    connection = transport.get_extra_info("socket")
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    packets, acknowledged_bytes = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
    (queued_bytes,) = struct.unpack("i", fcntl.ioctl(connection.fileno(), termios.TIOCOUTQ, bytes(4)))
    return Progress(acknowledged_bytes, buffered_bytes + queued_bytes, in_flight=packets > 0)


def limit_unsent(transport: asyncio.Transport, unsent_bytes: int) -> None:
    transport.set_write_buffer_limits(2**14)
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        transport.get_extra_info("socket").setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, unsent_bytes
        )


def abort(transport: asyncio.Transport) -> None:
    """Closing would first wait for a stalled peer to take what is buffered."""
    with suppress(AttributeError):  # asyncio's way of saying that it has already closed
        transport.abort()


class _Socket(socket.socket):
    """A store may refuse an upload and hang up. asyncio closes a socket as soon as a write fails, and would
    lose the reason. So here a write cannot fail while there is something to read."""

    def send(self, *arguments: Any) -> int:
        return self._write(super().send, arguments)

    def sendmsg(self, *arguments: Any) -> int:
        return self._write(super().sendmsg, arguments)

    def _write(self, write: Callable[..., int], arguments: tuple[Any, ...]) -> int:
        try:
            return write(*arguments)
        except ConnectionError:
            if self.recv(1, socket.MSG_PEEK):
                raise BlockingIOError from None
            raise


def new_socket(family: int, interface: str | None, dscp: int) -> socket.socket:
    connection = _Socket(family, socket.SOCK_STREAM)
    try:
        if interface:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, os.fsencode(interface))
        if family == socket.AF_INET6:
            connection.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, 4 * dscp)
        else:
            connection.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 4 * dscp)
    except OSError:
        connection.close()
        raise
    return connection
