"""The few kinds of link, queue and filter that the shaper sets.

Each is a netlink request, and prints as the iproute2 command that does the same. The layouts and numbers are
those of linux/if_link.h, linux/pkt_sched.h and linux/pkt_cls.h. Every class belongs to the HTB queue `1:`.
"""

import socket
import struct
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ebbline.shaping.netlink import CREATE, attribute

UNLIMITED_BPS = 1e12
PACKET_BYTES = 1514
IPV4, IPV6, ANY = 0x0800, 0x86DD, 0x0003

_NEW_LINK, _DELETE_LINK, _NEW_QUEUE, _DELETE_QUEUE = 16, 17, 36, 37
_NEW_CLASS, _DELETE_CLASS, _NEW_FILTER, _DELETE_FILTER = 40, 41, 44, 45
KIND, _OPTIONS = 1, 2
HTB, _ROOT, INGRESS, INGRESS_HOOK = 0x1_0000, 0xFFFF_FFFF, 0xFFFF_0000, 0xFFFF_FFF1
LINK_HEADER, TC_HEADER = struct.Struct("xxHiII"), struct.Struct("4xiIII")
_RATE = struct.Struct("xB6xI")
CLOCK_S = 64e-9
_VERDICTS = {"continue": -1, "pipe": 3, "stolen": 4}
_PROTOCOLS = {IPV4: "ip", IPV6: "ipv6", ANY: "all"}

Packed = tuple[int, int, bytes]


class Link(NamedTuple):
    name: str
    number: int
    mtu: int = 1500
    header_bytes: int = 0
    """What the counters include before each IP packet: Ethernet's header, or nothing on a tun device."""


class Key(NamedTuple):
    """A test of the four bytes at `offset` in the IP packet."""

    offset: int
    value: int
    mask: int = 0xFFFF_FFFF


def byte_key(offset: int, value: int, mask: int = 0xFF) -> Key:
    """A test of one byte, within the aligned four that hold it."""
    shift = 8 * (3 - offset % 4)
    return Key(offset - offset % 4, value << shift, mask << shift)


@dataclass(slots=True)
class AddIfb:
    """A device whose only use is to have queues, which an interface's incoming side cannot."""

    name: str
    needs: ClassVar = "ifb"

    def packed(self) -> Packed:
        settings = attribute(3, self.name) + attribute(13, 1000) + attribute(18, attribute(1, "ifb"))
        return _NEW_LINK, CREATE, LINK_HEADER.pack(0, 0, 0, 0) + settings

    def __str__(self) -> str:
        return f"ip link add {self.name} txqueuelen 1000 type ifb"


@dataclass(slots=True)
class LinkUp:
    name: str
    needs: ClassVar = "ifb"

    def packed(self) -> Packed:
        return _NEW_LINK, 0, LINK_HEADER.pack(0, 0, 1, 1) + attribute(3, self.name)

    def __str__(self) -> str:
        return f"ip link set {self.name} up"


@dataclass(slots=True)
class DeleteLink(LinkUp):
    def packed(self) -> Packed:
        return _DELETE_LINK, 0, LINK_HEADER.pack(0, 0, 0, 0) + attribute(3, self.name)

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
        options = attribute(2, struct.pack("5I", 3, 10, self.default, 0, 0))
        return _NEW_QUEUE, CREATE, tc_header(self.link, HTB, _ROOT) + _kind("htb", options)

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
        options = attribute(1, settings) + _wide(6, rates[0]) + _wide(7, rates[1])
        return (
            _NEW_CLASS,
            CREATE,
            tc_header(self.link, HTB + self.number, HTB + self.parent) + _kind("htb", options),
        )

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
        options = attribute(1, settings) + _wide(4, self.RATE) + attribute(6, self.largest_bytes)
        return (
            _NEW_QUEUE,
            CREATE,
            tc_header(self.link, self.number << 16, HTB + self.number) + _kind("tbf", options),
        )

    def __str__(self) -> str:
        return (
            f"tc qdisc replace dev {self.link.name} parent 1:{self.number:x} handle {self.number:x}: tbf "
            f"rate {self.RATE}bps burst {self.largest_bytes} limit {self.limit_bytes}"
        )


class Chain(NamedTuple):
    """The u32 filters of one protocol, on an interface's incoming side or at the root of its HTB queue."""

    link: Link
    priority: int
    protocol: int
    ingress: bool = False

    def packed(self, handle: int) -> bytes:
        info = self.priority << 16 | socket.htons(self.protocol)
        return tc_header(self.link, handle, INGRESS if self.ingress else HTB, info)

    def __str__(self) -> str:
        parent = "ffff:" if self.ingress else "1:"
        return (
            f"dev {self.link.name} parent {parent} prio {self.priority} protocol {_PROTOCOLS[self.protocol]}"
        )


@dataclass(slots=True)
class AddTable:
    """A hash table of filters, with a bucket for each value of a byte."""

    chain: Chain
    table: int
    needs: ClassVar = "cls_u32"

    def packed(self) -> Packed:
        return _NEW_FILTER, CREATE, self.chain.packed(self.table << 20) + _kind("u32", attribute(4, 256))

    def __str__(self) -> str:
        return f"tc filter add {self.chain} handle {self.table:x}: u32 divisor 256"


@dataclass(slots=True)
class AddFilter:
    """A filter in a table's bucket; table 0 is the chain itself. Within a bucket, lower nodes are tried first.

    A packet that passes `keys` goes `to_class`; or is looked up in `to_table` by its byte at `by_byte`, and
    comes back if nothing there takes it. It may also be copied or moved to another link. If it is only
    copied, it goes on to the next filter.
    """

    chain: Chain
    table: int
    bucket: int
    node: int
    keys: tuple[Key, ...]
    to_class: int = 0
    to_table: int = 0
    by_byte: int = 3
    copy_to: Link | None = None
    move_to: Link | None = None

    @property
    def needs(self) -> str:
        return "cls_u32 and act_mirred" if self.copy_to or self.move_to else "cls_u32"

    def packed(self) -> Packed:
        keys, hashed = self.keys or (Key(0, 0, 0),), byte_key(self.by_byte, 0)
        selector = struct.pack("BxB7xh", not self.to_table, len(keys), hashed.offset) + hashed.mask.to_bytes(
            4
        )
        selector += b"".join(struct.pack(">II", k.mask, k.value) + struct.pack("i4x", k.offset) for k in keys)
        options = attribute(5, selector)
        if self.table:
            options += attribute(2, self.table << 20 | self.bucket << 12)
        if self.to_class:
            options += attribute(1, HTB + self.to_class)
        if self.to_table:
            options += attribute(3, self.to_table << 20)
        if other := self.copy_to or self.move_to:
            verdict, action = _VERDICTS[self._verdict], 2 if self.copy_to else 1  # mirror, or redirect
            mirred = attribute(2, struct.pack("8xi8xiI", verdict, action, other.number))
            options += attribute(7, attribute(1, _kind("mirred", mirred)))
        return _NEW_FILTER, CREATE, self.chain.packed(self.node) + _kind("u32", options)

    def __str__(self) -> str:
        words = [f"tc filter add {self.chain} handle ::{self.node:x} u32"]
        if self.table:
            words.append(f"ht {self.table:x}:{self.bucket:x}:")
        words += (f"match u32 {k.value:#x} {k.mask:#x} at {k.offset}" for k in self.keys or [Key(0, 0, 0)])
        if self.to_class:
            words.append(f"classid 1:{self.to_class:x}")
        if self.to_table:
            hashed = byte_key(self.by_byte, 0)
            words.append(f"hashkey mask {hashed.mask:#x} at {hashed.offset} link {self.to_table:x}:")
        if other := self.copy_to or self.move_to:
            action = (
                f"mirror dev {other.name} {self._verdict}" if self.copy_to else f"redirect dev {other.name}"
            )
            words.append(f"action mirred egress {action}")
        return " ".join(words)

    @property
    def _verdict(self) -> str:
        return "stolen" if self.move_to else "pipe" if self.to_class else "continue"


@dataclass(slots=True)
class DeleteFilter:
    """One filter, or with no table the whole chain."""

    chain: Chain
    table: int = 0
    bucket: int = 0
    node: int = 0
    needs: ClassVar = "cls_u32"

    def packed(self) -> Packed:
        handle = self.table << 20 | self.bucket << 12 | self.node
        return _DELETE_FILTER, 0, self.chain.packed(handle) + attribute(KIND, "u32")

    def __str__(self) -> str:
        return f"tc filter delete {self.chain} handle {self.table:x}:{self.bucket:x}:{self.node:x} u32"


def tc_header(link: Link, handle: int, parent: int, info: int = 0) -> bytes:
    return TC_HEADER.pack(link.number, handle, parent, info)


def _kind(name: str, options: bytes) -> bytes:
    return attribute(KIND, name) + attribute(_OPTIONS, options)


def _rate(bytes_per_s: int) -> bytes:
    return _RATE.pack(1, min(bytes_per_s, 2**32 - 1))


def _wide(kind: int, bytes_per_s: int) -> bytes:
    return attribute(kind, struct.pack("Q", bytes_per_s))
