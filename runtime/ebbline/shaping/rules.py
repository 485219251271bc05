"""The few kinds of link, queue and class that the shaper sets.

Each is a netlink request, and prints as the iproute2 command that does the same. The layouts and numbers are
those of linux/if_link.h and linux/pkt_sched.h. Every class belongs to the HTB queue `1:`.
"""

import struct
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ebbline.shaping.netlink import CREATE, Packed, attribute

UNLIMITED_BPS = 1e12
PACKET_BYTES = 1514

_NEW_LINK, _DELETE_LINK, _NEW_QUEUE, _DELETE_QUEUE = 16, 17, 36, 37
_NEW_CLASS, _DELETE_CLASS = 40, 41
_NAME, _QUEUE_LENGTH, _LINK_INFO = 3, 13, 18  # IFLA_*
_HTB_PARAMETERS, _HTB_INIT, _HTB_RATE, _HTB_CEILING = 1, 2, 6, 7  # TCA_HTB_*
_TBF_PARAMETERS, _TBF_RATE, _TBF_BURST = 1, 4, 6  # TCA_TBF_*
KIND, _OPTIONS = 1, 2
HTB, _ROOT, INGRESS, INGRESS_HOOK = 0x1_0000, 0xFFFF_FFFF, 0xFFFF_0000, 0xFFFF_FFF1
LINK_HEADER, TC_HEADER = struct.Struct("xxHiII"), struct.Struct("4xiIII")
_RATE = struct.Struct("xB6xI")
CLOCK_S = 64e-9
"""One tick of the packet scheduler's clock."""


class Link(NamedTuple):
    name: str
    number: int
    mtu: int = 1500
    header_bytes: int = 0
    """What the counters include before each IP packet: Ethernet's header, or nothing on a tun device."""


@dataclass(slots=True)
class AddIfb:
    """A device whose only use is to have queues, which an interface's incoming side cannot."""

    name: str
    needs: ClassVar = "ifb"

    def packed(self) -> Packed:
        settings = attribute(_QUEUE_LENGTH, 1000) + attribute(_LINK_INFO, attribute(KIND, "ifb"))
        return _NEW_LINK, CREATE, link_header(self.name) + settings

    def __str__(self) -> str:
        return f"ip link add {self.name} txqueuelen 1000 type ifb"


@dataclass(slots=True)
class LinkUp:
    name: str
    needs: ClassVar = "ifb"

    def packed(self) -> Packed:
        return _NEW_LINK, 0, link_header(self.name, up=True)

    def __str__(self) -> str:
        return f"ip link set {self.name} up"


@dataclass(slots=True)
class DeleteLink(LinkUp):
    def packed(self) -> Packed:
        return _DELETE_LINK, 0, link_header(self.name)

    def __str__(self) -> str:
        return f"ip link delete {self.name}"


@dataclass(slots=True)
class AddIngress:
    link: Link
    needs: ClassVar = "sch_ingress"

    def packed(self) -> Packed:
        return _NEW_QUEUE, CREATE, tc_header(self.link, INGRESS, INGRESS_HOOK) + attribute(KIND, "ingress")

    def __str__(self) -> str:
        return f"tc qdisc add dev {self.link.name} ingress"


@dataclass(slots=True)
class DeleteIngress(AddIngress):
    def packed(self) -> Packed:
        return _DELETE_QUEUE, 0, tc_header(self.link, INGRESS, INGRESS_HOOK)

    def __str__(self) -> str:
        return f"tc qdisc delete dev {self.link.name} ingress"


@dataclass(slots=True)
class AddHtb:
    link: Link
    default: int
    needs: ClassVar = "sch_htb"

    def packed(self) -> Packed:
        options = attribute(_HTB_INIT, struct.pack("5I", 3, 10, self.default, 0, 0))  # version 3, r2q 10
        return _NEW_QUEUE, CREATE, tc_header(self.link, HTB, _ROOT) + of_kind("htb", options)

    def __str__(self) -> str:
        return f"tc qdisc add dev {self.link.name} root handle 1: htb default {self.default:x}"


@dataclass(slots=True)
class SetClass:
    """A class may always send at its rate, and borrows from its parent up to its ceiling, lowest `level` first."""

    link: Link
    number: int
    parent: int
    rate_bps: float
    ceiling_bps: float
    level: int = 0
    needs: ClassVar = "sch_htb"

    BURST_S: ClassVar = 0.01
    """What a class may catch up after a late timer. It may always catch up one packet."""

    def packed(self) -> Packed:
        rates = round(self.rate_bps / 8), round(self.ceiling_bps / 8)
        ticks = [round(self._burst_bytes(rate) / rate / CLOCK_S) for rate in rates]
        settings = b"".join(map(_rate, rates)) + struct.pack("5I", *ticks, PACKET_BYTES, 0, self.level)
        options = (
            attribute(_HTB_PARAMETERS, settings) + _wide(_HTB_RATE, rates[0]) + _wide(_HTB_CEILING, rates[1])
        )
        header = tc_header(self.link, HTB + self.number, HTB + self.parent)
        return _NEW_CLASS, CREATE, header + of_kind("htb", options)

    def __str__(self) -> str:
        return (
            f"tc class replace dev {self.link.name} parent 1:{self.parent:x} classid 1:{self.number:x} htb "
            f"rate {self.rate_bps:.0f}bit burst {self._burst_bytes(self.rate_bps / 8)} "
            f"ceil {self.ceiling_bps:.0f}bit cburst {self._burst_bytes(self.ceiling_bps / 8)} "
            f"prio {self.level} quantum {PACKET_BYTES}"
        )

    def _burst_bytes(self, bytes_per_s: float) -> int:
        return max(round(bytes_per_s * self.BURST_S), PACKET_BYTES)


@dataclass(slots=True)
class DeleteClass:
    link: Link
    number: int
    needs: ClassVar = "sch_htb"

    def packed(self) -> Packed:
        return _DELETE_CLASS, 0, tc_header(self.link, HTB + self.number, 0)

    def __str__(self) -> str:
        return f"tc class delete dev {self.link.name} classid 1:{self.number:x}"


@dataclass(slots=True)
class SetBuffer:
    """A class's queue. It is a TBF with no limit on its rate, since a TBF splits packets that offloads merged.

    One merged packet of 64 kB would put a held class in debt for a minute.
    """

    link: Link
    number: int
    limit_bytes: int
    largest_bytes: int
    needs: ClassVar = "sch_tbf"

    RATE: ClassVar = 2**48
    """In bytes a second. A packet then takes under a nanosecond, which the kernel counts as no time."""

    def packed(self) -> Packed:
        settings = _rate(self.RATE) + bytes(_RATE.size) + struct.pack("3I", self.limit_bytes, 0, 0)
        options = attribute(_TBF_PARAMETERS, settings) + _wide(_TBF_RATE, self.RATE)
        options += attribute(_TBF_BURST, self.largest_bytes)
        header = tc_header(self.link, self.number << 16, HTB + self.number)
        return _NEW_QUEUE, CREATE, header + of_kind("tbf", options)

    def __str__(self) -> str:
        return (
            f"tc qdisc replace dev {self.link.name} parent 1:{self.number:x} handle {self.number:x}: tbf "
            f"rate {self.RATE}bps burst {self.largest_bytes} limit {self.limit_bytes}"
        )


def link_header(name: str, *, up: bool = False) -> bytes:
    return LINK_HEADER.pack(0, 0, up, up) + attribute(_NAME, name)  # the flags, and which of them to change


def tc_header(link: Link, handle: int, parent: int, info: int = 0) -> bytes:
    return TC_HEADER.pack(link.number, handle, parent, info)


def of_kind(name: str, options: bytes) -> bytes:
    return attribute(KIND, name) + attribute(_OPTIONS, options)


def _rate(bytes_per_s: int) -> bytes:
    return _RATE.pack(1, min(bytes_per_s, 2**32 - 1))


def _wide(kind: int, bytes_per_s: int) -> bytes:
    return attribute(kind, struct.pack("Q", bytes_per_s))
