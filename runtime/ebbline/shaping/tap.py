"""How the shaper learns of connections to the stores.

The kernel copies here each packet of a connection that has no queue yet, and each packet that closes one.
"""

import errno
import fcntl
import os
import struct
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from ebbline.shaping.netlink import NO_PRIVILEGE, KernelError
from ebbline.shaping.packets import FIN, HEADERS, TCP, UDP, Address

_TUNSETIFF = 0x400454CA
_PLAIN_NEW_TUN = 0x0001 | 0x1000 | 0x8000  # IFF_TUN, IFF_NO_PI and IFF_TUN_EXCL
_SYN = 0x02
_AT_ONCE = 200
"""Packets read in one go, so that a flood leaves time for other work. The kernel drops the copies that do not fit."""


class Source(NamedTuple):
    """The sending end of a connection. A protocol other than TCP and UDP has port 0."""

    address: Address
    protocol: int
    port: int


class Sighting(NamedTuple):
    source: Source
    closing: bool
    payload_bytes: int


class Tap:
    """A tun device that lasts as long as this process holds it open. So it is also the lock on an interface."""

    def __init__(self, name: str) -> None:
        try:
            self._file = Path("/dev/net/tun").open("r+b", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _refusal(error) from None
        try:
            fcntl.ioctl(self._file, _TUNSETIFF, struct.pack("16sH22x", os.fsencode(name), _PLAIN_NEW_TUN))
        except OSError as error:
            self.close()
            raise _refusal(error) from None
        os.set_blocking(self.fileno(), False)

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def read(self) -> list[Sighting]:
        """What has shown up, in order."""
        packets: list[bytes] = []
        with suppress(BlockingIOError):
            while len(packets) < _AT_ONCE:
                packets.append(os.read(self.fileno(), 64))
        return [seen for seen in map(sighting, packets) if seen]


def sighting(packet: bytes) -> Sighting | None:
    """None for a bare acknowledgement, a later fragment, a header with options, or the link's own chatter."""
    version = packet[0] >> 4 if packet else 0
    if version not in HEADERS or len(packet) < HEADERS[version].ports + 2:
        return None
    if version == 4 and (packet[0] != 0x45 or int.from_bytes(packet[6:8]) & 0x1FFF):
        return None
    header = HEADERS[version]
    protocol, rest, flags = packet[header.protocol], packet[header.ports :], 0
    payload_bytes = int.from_bytes(packet[2:4]) - 20 if version == 4 else int.from_bytes(packet[4:6])
    if protocol == TCP:
        if len(rest) < 20:
            return None
        flags, payload_bytes = rest[13], payload_bytes - 4 * (rest[12] >> 4)
        if payload_bytes <= 0 and not flags & (_SYN | FIN):
            return None
    elif protocol == UDP:
        payload_bytes -= 8
    address = ip_address(packet[header.source : header.source + header.address_bytes])
    if address.is_unspecified or (version == 6 and address.is_link_local):
        return None
    port = int.from_bytes(rest[:2]) if protocol in (TCP, UDP) else 0
    return Sighting(Source(address, protocol, port), bool(flags & FIN), max(payload_bytes, 0))


def _refusal(error: OSError) -> KernelError:
    number = error.errno or 0
    if number == errno.EBUSY:
        return KernelError(number, "another `ebbline shape` is running on this interface")
    if number in (errno.EPERM, errno.EACCES):
        return KernelError(number, NO_PRIVILEGE)
    return KernelError(number, f"shaping needs /dev/net/tun, from the kernel's module tun: {error.strerror}")
