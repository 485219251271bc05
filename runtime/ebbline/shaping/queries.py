"""What the shaper asks the kernel: which links and rules there are, and what its classes have counted."""

import struct
from typing import NamedTuple

from ebbline.shaping.netlink import Netlink, attributes
from ebbline.shaping.rules import (
    CLOCK_S,
    HTB,
    INGRESS,
    INGRESS_HOOK,
    KIND,
    LINK_HEADER,
    TC_HEADER,
    Link,
    link_header,
    tc_header,
)

_GET_LINK, _GET_ADDRESS, _GET_QUEUE, _GET_CLASS, _GET_FILTER = 18, 22, 38, 42, 46
_MTU, _STATS = 4, 7
_SENT, _QUEUE, _HTB_STATS = 1, 3, 4  # TCA_STATS_BASIC, _QUEUE and _APP


class Counters(NamedTuple):
    """What a class has let through, and what it holds."""

    bytes: int
    packets: int
    waiting: int
    drops: int
    debt_s: float
    """How long it would take to repay what it sent above its rate, as of its last packet."""


def find_link(kernel: Netlink, name: str) -> Link | None:
    if (found := kernel.get(_GET_LINK, link_header(name))) is None:
        return None
    hardware, number, _, _ = LINK_HEADER.unpack_from(found)
    (mtu,) = struct.unpack("I", attributes(found, LINK_HEADER.size)[_MTU])
    return Link(name, number, mtu, 14 if hardware in (1, 772) else 0)  # Ethernet and loopback


def own_addresses(kernel: Netlink) -> list[bytes]:
    fields = (attributes(found, 8) for found in kernel.dump(_GET_ADDRESS, bytes(8)))
    return [each.get(2) or each[1] for each in fields]  # on a point-to-point link, the first is the peer's


def ingress_queue(kernel: Netlink, link: Link) -> str | None:
    """The kind of the queue on the link's incoming side: `ingress`, `clsact` or none."""
    for found in kernel.dump(_GET_QUEUE, tc_header(link, 0, 0)):
        number, _, parent, _ = TC_HEADER.unpack_from(found)
        if (number, parent) == (link.number, INGRESS_HOOK):
            return attributes(found, TC_HEADER.size)[KIND].rstrip(b"\0").decode()
    return None


def ingress_priorities(kernel: Netlink, link: Link) -> set[int]:
    return {
        TC_HEADER.unpack_from(found)[3] >> 16
        for found in kernel.dump(_GET_FILTER, tc_header(link, 0, INGRESS))
    }


def all_counters(kernel: Netlink, link: Link) -> dict[int, Counters]:
    """Every HTB class's counters, by its number."""
    classes = kernel.dump(_GET_CLASS, tc_header(link, 0, HTB))
    return {TC_HEADER.unpack_from(found)[1] - HTB: _counters(found) for found in classes}


def counters(kernel: Netlink, link: Link, number: int) -> Counters | None:
    found = kernel.get(_GET_CLASS, tc_header(link, HTB + number, 0))
    return None if found is None else _counters(found)


def _counters(found: bytes) -> Counters:
    stats = attributes(attributes(found, TC_HEADER.size)[_STATS])
    sent_bytes, packets = struct.unpack_from("QI", stats[_SENT])
    waiting, drops = struct.unpack_from("I4xI", stats[_QUEUE])
    (tokens,) = struct.unpack_from("12xi", stats[_HTB_STATS])
    return Counters(sent_bytes, packets, waiting, drops, -tokens * CLOCK_S)
