"""A TCP connection, what the kernel knows of it, and what it is told. Only Linux says all of it."""

import asyncio
import fcntl
import os
import socket
import ssl
import struct
import sys
import termios
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from aiohappyeyeballs import AddrInfoType, start_connection

from ebbline.uploading.reply import MAX_ANSWER_BYTES, Reply

NEXT_ADDRESS_S = 0.25
"""How long one of a host's addresses has before the next is tried beside it, as RFC 8305 advises."""

_TCP_INFO = struct.Struct("24xI92xQ")  # tcpi_unacked and tcpi_bytes_acked


class Progress(NamedTuple):
    """Whether the peer is taking what was written.

    Attributes:
        mark: Changes whenever it does.
        queued_bytes: What it has yet to acknowledge.
        in_flight: Packets are on their way, so it is the network that is slow, and not the peer.
    """

    mark: int = 0
    queued_bytes: int = 0
    in_flight: bool = False


class Connection(asyncio.BufferedProtocol):
    """All that comes goes to the `listener`. While there is none, anything that comes closes it."""

    def __init__(self) -> None:
        self.listener: Reply | None = None
        self._layers: list[asyncio.Transport] = []  # TCP, and then any TLS
        self._writable = asyncio.Event()
        self._written_bytes = 0
        # Room for a whole answer: when a peer hangs up, asyncio's TLS drops what one more read does not take.
        self._incoming = memoryview(bytearray(MAX_ANSWER_BYTES))

    @property
    def is_open(self) -> bool:
        return bool(self._layers) and not self._layers[0].is_closing()

    async def dial(self, addresses: Sequence[AddrInfoType], interface: str | None, dscp: int) -> None:
        self._layers.clear()
        self._writable.set()
        connected = await start_connection(
            addresses,
            happy_eyeballs_delay=NEXT_ADDRESS_S,
            socket_factory=lambda address: _new_socket(address[0], interface, dscp),
        )
        await asyncio.get_running_loop().create_connection(lambda: self, sock=connected)

    async def secure(self, context: ssl.SSLContext, host: str) -> None:
        name = host.removesuffix(".")  # no certificate has the dot that may end a name
        layer = await asyncio.get_running_loop().start_tls(
            self._layers[-1], self, context, server_hostname=name
        )
        if layer is None:  # asyncio's way of saying that the peer hung up right after the handshake
            raise ConnectionError
        self._layers.append(layer)

    def write(self, data: bytes) -> None:
        if not self.is_open:
            raise ConnectionError
        self._layers[-1].write(memoryview(data))  # a view, so that what the kernel leaves is copied only once
        self._written_bytes += len(data)

    async def drain(self) -> None:
        await asyncio.sleep(0)  # an early answer has to be heard, however fast the link
        await self._writable.wait()

    def limit_unsent(self, unsent_bytes: int) -> None:
        for layer in self._layers:
            layer.set_write_buffer_limits(2**14)
        if self.is_open and hasattr(socket, "TCP_NOTSENT_LOWAT"):
            tcp = self._layers[0].get_extra_info("socket")
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, unsent_bytes)

    def progress(self) -> Progress:
        buffered_bytes = sum(layer.get_write_buffer_size() for layer in self._layers)
        if sys.platform != "linux":
            return Progress(self._written_bytes - buffered_bytes, buffered_bytes, in_flight=True)
        tcp = self._layers[0].get_extra_info("socket")
        info = tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        packets, acknowledged_bytes = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
        (queued_bytes,) = struct.unpack("i", fcntl.ioctl(tcp.fileno(), termios.TIOCOUTQ, bytes(4)))
        return Progress(acknowledged_bytes, buffered_bytes + queued_bytes, in_flight=packets > 0)

    def abort(self) -> None:
        """Closing would first wait for a stalled peer to take what is buffered."""
        self.listener = None
        for layer in self._layers[:1]:
            with suppress(AttributeError):  # asyncio's way of saying that it has already closed
                layer.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._layers.append(cast(asyncio.Transport, transport))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._incoming

    def buffer_updated(self, nbytes: int) -> None:
        if self.listener:
            self.listener.received(bytes(self._incoming[:nbytes]))
        else:
            self.abort()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        if self.listener:
            self.listener.hung_up(error)
        self.abort()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()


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


def _new_socket(family: int, interface: str | None, dscp: int) -> socket.socket:
    # asyncio turns Nagle's delay off only on a socket that names its protocol.
    tcp = _Socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if interface:
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, os.fsencode(interface))
        if family == socket.AF_INET6:
            tcp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, 4 * dscp)
        else:
            tcp.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 4 * dscp)
    except OSError:
        tcp.close()
        raise
    return tcp
