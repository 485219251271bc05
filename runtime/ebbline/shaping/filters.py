"""Sorting packets with u32 filters, at a cost that does not grow with the number of addresses.

The layouts and numbers are those of linux/pkt_cls.h.
"""

import socket
import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from ebbline.shaping.netlink import CREATE, Request, attribute
from ebbline.shaping.packets import ANY, IPV4, IPV6, Header, Key, Network, byte_key
from ebbline.shaping.rules import HTB, INGRESS, KIND, Link, of_kind, tc_header

MAX_NODE = 0xFFF
"""The kernel numbers a bucket's filters in twelve bits."""

_NEW_FILTER, _DELETE_FILTER = 44, 45
_CLASS_ID, _HASH, _LINK, _DIVISOR, _SELECTOR, _ACTIONS = 1, 2, 3, 4, 5, 7  # TCA_U32_*
_FIRST_ACTION, _MIRRED_PARAMETERS, _REDIRECT, _MIRROR = 1, 2, 1, 2
_VERDICTS = {"continue": -1, "pipe": 3, "stolen": 4}
_PROTOCOLS = {IPV4: "ip", IPV6: "ipv6", ANY: "all"}
_EVERY_PACKET = (Key(0, 0, 0),)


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


class Filter(NamedTuple):
    """A filter in a table's bucket; table 0 is the chain itself. Within a bucket, lower nodes are tried first.

    A packet that passes `keys` goes `to_class`; or is looked up in `to_table` by its byte at `by_byte`, and
    comes back if nothing there takes it. It may also be copied or moved to another link. If it is only
    copied, it goes on to the next filter.
    """

    chain: Chain
    node: int = 0
    keys: tuple[Key, ...] = ()
    to_class: int = 0
    to_table: int = 0
    by_byte: int = 3
    table: int = 0
    bucket: int = 0
    copy_to: Link | None = None
    move_to: Link | None = None

    def add(self) -> Request:
        keys, other = self.keys or _EVERY_PACKET, self.copy_to or self.move_to
        hashed = byte_key(self.by_byte, 0)
        selector = struct.pack("BxB7xh", not self.to_table, len(keys), hashed.offset)  # struct tc_u32_sel
        selector += hashed.mask.to_bytes(4)
        selector += b"".join(struct.pack(">II", k.mask, k.value) + struct.pack("i4x", k.offset) for k in keys)
        words, options = (
            [f"tc filter add {self.chain} handle ::{self.node:x} u32"],
            attribute(_SELECTOR, selector),
        )
        if self.table:
            words.append(f"ht {self.table:x}:{self.bucket:x}:")
            options += attribute(_HASH, self.table << 20 | self.bucket << 12)
        words += (f"match u32 {key.value:#x} {key.mask:#x} at {key.offset}" for key in keys)
        if self.to_class:
            words.append(f"classid 1:{self.to_class:x}")
            options += attribute(_CLASS_ID, HTB + self.to_class)
        if self.to_table:
            words.append(f"hashkey mask {hashed.mask:#x} at {hashed.offset} link {self.to_table:x}:")
            options += attribute(_LINK, self.to_table << 20)
        if other:
            if self.move_to:
                action, verdict = _REDIRECT, "stolen"
                words.append(f"action mirred egress redirect dev {other.name}")
            else:
                action, verdict = _MIRROR, "pipe" if self.to_class else "continue"
                words.append(f"action mirred egress mirror dev {other.name} {verdict}")
            mirred = attribute(
                _MIRRED_PARAMETERS, struct.pack("8xi8xiI", _VERDICTS[verdict], action, other.number)
            )
            options += attribute(_ACTIONS, attribute(_FIRST_ACTION, of_kind("mirred", mirred)))
        needs, body = "cls_u32 and act_mirred" if other else "cls_u32", self.chain.packed(self.node)
        return Request(" ".join(words), needs, _NEW_FILTER, CREATE, body + of_kind("u32", options))

    def delete(self) -> Request:
        """With no table or node, this deletes the whole chain."""
        command = f"tc filter delete {self.chain} handle {self.table:x}:{self.bucket:x}:{self.node:x} u32"
        body = self.chain.packed(self.table << 20 | self.bucket << 12 | self.node) + attribute(KIND, "u32")
        return Request(command, "cls_u32", _DELETE_FILTER, 0, body)


class SourceTable:
    """Filters on the source address, hashed by the last byte of its subnet and then by its own last byte.

    Changes are added to `requests`. Of two networks that overlap, add the smaller first.
    """

    def __init__(self, chain: Chain, header: Header, numbers: Iterator[int], requests: list[Request]) -> None:
        self._chain, self._header, self._numbers, self._requests = chain, header, numbers, requests
        self._table = self._new_table()
        self._inner: dict[int, int] = {}
        self._nodes: defaultdict[tuple[int, int], set[int]] = defaultdict(set)

    def lookup(self, node: int, keys: tuple[Key, ...] = ()) -> Request:
        """Adds the filter that tries this table on packets that pass `keys`."""
        by_byte = self._header.source + self._header.subnet_bytes - 1
        return Filter(self._chain, node, keys, to_table=self._table, by_byte=by_byte).add()

    def takes(self, network: Network) -> bool:
        """A network that is larger than a subnet has no one bucket."""
        return network.prefixlen >= 8 * self._header.subnet_bytes

    def add(self, network: Network, to_class: int, keys: tuple[Key, ...] = ()) -> Filter | None:
        """Returns the filter, or None if its bucket is full."""
        address = network.network_address.packed
        table, bucket = self._table, address[self._header.subnet_bytes - 1]
        if network.prefixlen == network.max_prefixlen:
            table, bucket = self._inner_table(bucket), address[-1]
        taken = self._nodes[table, bucket]
        node = next(node for node in count(2) if node not in taken)
        if node > MAX_NODE:
            return None
        taken.add(node)
        keys = self._header.comes_from(network) + keys
        added = Filter(self._chain, node, keys, to_class, table=table, bucket=bucket)
        self._requests.append(added.add())
        return added

    def redirect(self, added: Filter, to_class: int) -> Filter:
        changed = added._replace(to_class=to_class)
        self._requests += [added.delete(), changed.add()]
        return changed

    def remove(self, added: Filter) -> None:
        self._nodes[added.table, added.bucket].remove(added.node)
        self._requests.append(added.delete())

    def _inner_table(self, bucket: int) -> int:
        if bucket not in self._inner:
            inner = self._inner[bucket] = self._new_table()
            by_byte = self._header.source + self._header.address_bytes - 1
            link = Filter(self._chain, 1, to_table=inner, by_byte=by_byte, table=self._table, bucket=bucket)
            self._requests.append(link.add())
        return self._inner[bucket]

    def _new_table(self) -> int:
        """A hash table of filters, with a bucket for each value of a byte."""
        table = next(self._numbers)
        command = f"tc filter add {self._chain} handle {table:x}: u32 divisor 256"
        body = self._chain.packed(table << 20) + of_kind("u32", attribute(_DIVISOR, 256))
        self._requests.append(Request(command, "cls_u32", _NEW_FILTER, CREATE, body))
        return table
