"""The kernel's routing socket: requests in batches, and answers taken apart only as far as they are read.

The layouts are those of linux/netlink.h and linux/rtnetlink.h. pyroute2 is not used, since it cannot make the
hash tables of the u32 filter, and takes a millisecond to change one queue.
"""

import errno
import os
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ebbline.errors import EbblineError

CREATE = 0x400
"""NLM_F_CREATE: make the object, or change it if it is there."""

_REQUEST, _ECHO, _DUMP = 0x1, 0x8, 0x300
_ERROR, _DONE = 2, 3
_SOL_NETLINK, _CAP_ACK, _EXT_ACK = 270, 10, 11
_HEADER, _ATTRIBUTE = struct.Struct("IHHII"), struct.Struct("HH")
_BATCH = 100
"""Requests in one call. The socket's buffer has room for as many refusals."""


NO_PRIVILEGE = "shaping needs the privilege CAP_NET_ADMIN: run it as root, or grant that"


class ShapingError(EbblineError):
    """The shaper cannot start, or cannot go on."""


class KernelError(ShapingError):
    """The kernel refused a request. `number` is its errno."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class Request(NamedTuple):
    """One change, with the iproute2 `command` that does the same, and the kernel module that it `needs`."""

    command: str
    needs: str
    kind: int
    flags: int
    body: bytes


class Netlink:
    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._socket.setsockopt(_SOL_NETLINK, _CAP_ACK, 1)
        self._socket.setsockopt(_SOL_NETLINK, _EXT_ACK, 1)

    def close(self) -> None:
        self._socket.close()

    def send(self, requests: Iterable[Request]) -> None:
        """Carry out the requests in order. The kernel does so within the call, and answers only to refuse."""
        requests = list(requests)
        for first in range(0, len(requests), _BATCH):
            batch = requests[first : first + _BATCH]
            self._socket.send(
                b"".join(_message(each.kind, each.flags, each.body, at) for at, each in enumerate(batch))
            )
            refusals: list[tuple[int, int, bytes]] = []
            with suppress(BlockingIOError):
                while True:
                    refusals += _messages(self._socket.recv(2**16, socket.MSG_DONTWAIT))
            if refusals:
                _, at, body = refusals[0]
                raise _refusal(body, batch[at])

    def get(self, kind: int, body: bytes) -> bytes | None:
        """One object, or None if there is no such thing."""
        self._socket.send(_message(kind, _ECHO, body, 0))  # without the flag, a class is only broadcast
        answer, _, found = next(_messages(self._socket.recv(2**16)))
        return None if answer == _ERROR else found

    def dump(self, kind: int, body: bytes) -> list[bytes]:
        """Every object of a kind."""
        self._socket.send(_message(kind, _DUMP, body, 0))
        found: list[bytes] = []
        while True:
            for answer, _, each in _messages(self._socket.recv(2**16)):
                if answer in (_DONE, _ERROR):
                    return found
                found.append(each)


def attribute(kind: int, value: bytes | str | int) -> bytes:
    """Text goes with its closing zero, and a number as 32 bits."""
    if isinstance(value, str):
        value = os.fsencode(value) + b"\0"
    elif isinstance(value, int):
        value = struct.pack("I", value)
    return _ATTRIBUTE.pack(4 + len(value), kind) + value + bytes(-len(value) % 4)


def attributes(data: bytes, start: int = 0) -> dict[int, bytes]:
    found = {}
    while start < len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, start)
        found[kind & 0x3FFF] = data[start + 4 : start + length]  # the top two bits are flags
        start += length + -length % 4
    return found


def _message(kind: int, flags: int, body: bytes, number: int) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, number, 0) + body


def _messages(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each message's type, number and body."""
    start = 0
    while start < len(data):
        length, kind, _, number, _ = _HEADER.unpack_from(data, start)
        yield kind, number, data[start + _HEADER.size : start + length]
        start += length + -length % 4


def _refusal(body: bytes, request: Request) -> KernelError:
    number = -struct.unpack_from("i", body)[0]
    said = attributes(body, 4 + _HEADER.size).get(1, b"").rstrip(b"\0").decode() or os.strerror(number)
    if number == errno.EPERM:
        return KernelError(number, NO_PRIVILEGE)
    message = f"the kernel refused `{request.command}`: {said}"
    if number in (errno.ENOENT, errno.EOPNOTSUPP):
        message += f". Does it have the module {request.needs}?"
    return KernelError(number, message)
