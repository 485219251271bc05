"""The few kinds of link, queue and class that the shaper sets.

The layouts and numbers are those of linux/if_link.h and linux/pkt_sched.h. Every class belongs to the HTB queue `1:`.
"""

import struct
from typing import NamedTuple

from ebbline.shaping.netlink import CREATE, Request, attribute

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

_BURST_S = 0.01
"""What a class may catch up after a late timer. It may always catch up one packet."""

_BUFFER_RATE = 2**48
"""In bytes a second. A packet then takes under a nanosecond, which the kernel counts as no time."""


class Link(NamedTuple):
    name: str
    number: int
    mtu: int = 1500
    header_bytes: int = 0
    """What the counters include before each IP packet: Ethernet's header, or nothing on a tun device."""


def add_ifb(name: str) -> Request:
    """A device whose only use is to have queues, which an interface's incoming side cannot."""
    body = link_header(name) + attribute(_QUEUE_LENGTH, 1000) + attribute(_LINK_INFO, attribute(KIND, "ifb"))
    return Request(f"ip link add {name} txqueuelen 1000 type ifb", "ifb", _NEW_LINK, CREATE, body)


def link_up(name: str) -> Request:
    return Request(f"ip link set {name} up", "ifb", _NEW_LINK, 0, link_header(name, up=True))


def delete_link(name: str) -> Request:
    return Request(f"ip link delete {name}", "ifb", _DELETE_LINK, 0, link_header(name))


def add_ingress(link: Link) -> Request:
    body = tc_header(link, INGRESS, INGRESS_HOOK) + attribute(KIND, "ingress")
    return Request(f"tc qdisc add dev {link.name} ingress", "sch_ingress", _NEW_QUEUE, CREATE, body)


def delete_ingress(link: Link) -> Request:
    body = tc_header(link, INGRESS, INGRESS_HOOK)
    return Request(f"tc qdisc delete dev {link.name} ingress", "sch_ingress", _DELETE_QUEUE, 0, body)


def add_htb(link: Link, default: int) -> Request:
    command = f"tc qdisc add dev {link.name} root handle 1: htb default {default:x}"
    options = attribute(_HTB_INIT, struct.pack("5I", 3, 10, default, 0, 0))  # version 3, and tc's own r2q
    return Request(
        command, "sch_htb", _NEW_QUEUE, CREATE, tc_header(link, HTB, _ROOT) + of_kind("htb", options)
    )


def set_class(
    link: Link, number: int, parent: int, rate_bps: float, ceiling_bps: float, level: int = 0
) -> Request:
    """A class may always send at its rate, and borrows from its parent up to its ceiling, lowest `level` first."""
    rate, ceiling = round(rate_bps / 8), round(ceiling_bps / 8)  # the kernel counts bytes
    burst, ceiling_burst = (
        max(round(rate * _BURST_S), PACKET_BYTES),
        max(round(ceiling * _BURST_S), PACKET_BYTES),
    )
    command = (
        f"tc class replace dev {link.name} parent 1:{parent:x} classid 1:{number:x} htb "
        f"rate {rate_bps:.0f}bit burst {burst} ceil {ceiling_bps:.0f}bit cburst {ceiling_burst} "
        f"prio {level} quantum {PACKET_BYTES}"
    )
    ticks = round(burst / rate / CLOCK_S), round(ceiling_burst / ceiling / CLOCK_S)
    settings = _rate(rate) + _rate(ceiling) + struct.pack("5I", *ticks, PACKET_BYTES, 0, level)
    options = attribute(_HTB_PARAMETERS, settings) + _wide(_HTB_RATE, rate) + _wide(_HTB_CEILING, ceiling)
    body = tc_header(link, HTB + number, HTB + parent) + of_kind("htb", options)
    return Request(command, "sch_htb", _NEW_CLASS, CREATE, body)


def delete_class(link: Link, number: int) -> Request:
    command = f"tc class delete dev {link.name} classid 1:{number:x}"
    return Request(command, "sch_htb", _DELETE_CLASS, 0, tc_header(link, HTB + number, 0))


def set_buffer(link: Link, number: int, limit_bytes: int, largest_bytes: int) -> Request:
    """A class's queue. It is a TBF with no limit on its rate, since a TBF splits packets that offloads merged.

    One merged packet of 64 kB would put a held class in debt for a minute.
    """
    command = (
        f"tc qdisc replace dev {link.name} parent 1:{number:x} handle {number:x}: tbf "
        f"rate {_BUFFER_RATE}bps burst {largest_bytes} limit {limit_bytes}"
    )
    settings = _rate(_BUFFER_RATE) + bytes(_RATE.size) + struct.pack("3I", limit_bytes, 0, 0)
    options = attribute(_TBF_PARAMETERS, settings) + _wide(_TBF_RATE, _BUFFER_RATE)
    options += attribute(_TBF_BURST, largest_bytes)
    body = tc_header(link, number << 16, HTB + number) + of_kind("tbf", options)
    return Request(command, "sch_tbf", _NEW_QUEUE, CREATE, body)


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
