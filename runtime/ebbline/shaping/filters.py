"""Sorting packets with u32 filters, at a cost that does not grow with the number of addresses.

As in `rules`, each request prints as the tc command that does the same. The numbers are those of linux/pkt_cls.h.
"""

import socket
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import ClassVar, NamedTuple

from ebbline.shaping.netlink import CREATE, Packed, Request, attribute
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


@dataclass(slots=True)
class AddTable:
    """A hash table of filters, with a bucket for each value of a byte."""

    chain: Chain
    table: int
    needs: ClassVar = "cls_u32"

    def packed(self) -> Packed:
        return (
            _NEW_FILTER,
            CREATE,
            self.chain.packed(self.table << 20) + of_kind("u32", attribute(_DIVISOR, 256)),
        )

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
        keys, hashed = self.keys or _EVERY_PACKET, byte_key(self.by_byte, 0)
        selector = struct.pack("BxB7xh", not self.to_table, len(keys), hashed.offset)  # struct tc_u32_sel
        selector += hashed.mask.to_bytes(4)
        selector += b"".join(struct.pack(">II", k.mask, k.value) + struct.pack("i4x", k.offset) for k in keys)
        options = attribute(_SELECTOR, selector)
        if self.table:
            options += attribute(_HASH, self.table << 20 | self.bucket << 12)
        if self.to_class:
            options += attribute(_CLASS_ID, HTB + self.to_class)
        if self.to_table:
            options += attribute(_LINK, self.to_table << 20)
        if other := self.copy_to or self.move_to:
            verdict, action = _VERDICTS[self._verdict], _MIRROR if self.copy_to else _REDIRECT
            mirred = attribute(_MIRRED_PARAMETERS, struct.pack("8xi8xiI", verdict, action, other.number))
            options += attribute(_ACTIONS, attribute(_FIRST_ACTION, of_kind("mirred", mirred)))
        return _NEW_FILTER, CREATE, self.chain.packed(self.node) + of_kind("u32", options)

    def __str__(self) -> str:
        words = [f"tc filter add {self.chain} handle ::{self.node:x} u32"]
        if self.table:
            words.append(f"ht {self.table:x}:{self.bucket:x}:")
        words += (f"match u32 {k.value:#x} {k.mask:#x} at {k.offset}" for k in self.keys or _EVERY_PACKET)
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


class SourceTable:
    """Filters on the source address, hashed by the last byte of its subnet and then by its own last byte.

    Changes are added to `requests`. Of two networks that overlap, add the smaller first.
    """

    def __init__(self, chain: Chain, header: Header, numbers: Iterator[int], requests: list[Request]) -> None:
        self._chain, self._header, self._numbers, self._requests = chain, header, numbers, requests
        self._table = self._new_table()
        self._inner: dict[int, int] = {}
        self._nodes: defaultdict[tuple[int, int], set[int]] = defaultdict(set)

    def lookup(self, node: int, keys: tuple[Key, ...] = ()) -> AddFilter:
        """The filter that tries this table on packets that pass `keys`."""
        by_byte = self._header.source + self._header.subnet_bytes - 1
        return AddFilter(self._chain, 0, 0, node, keys, to_table=self._table, by_byte=by_byte)

    def takes(self, network: Network) -> bool:
        """A network that is larger than a subnet has no one bucket."""
        return network.prefixlen >= 8 * self._header.subnet_bytes

    def add(self, network: Network, to_class: int, keys: tuple[Key, ...] = ()) -> AddFilter | None:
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
        added = AddFilter(self._chain, table, bucket, node, self._header.comes_from(network) + keys, to_class)
        self._requests.append(added)
        return added

    def redirect(self, added: AddFilter, to_class: int) -> AddFilter:
        chain, place = self._chain, (added.table, added.bucket, added.node)
        changed = AddFilter(chain, *place, added.keys, to_class)
        self._requests += [DeleteFilter(chain, *place), changed]
        return changed

    def remove(self, added: AddFilter) -> None:
        self._nodes[added.table, added.bucket].remove(added.node)
        self._requests.append(DeleteFilter(self._chain, added.table, added.bucket, added.node))

    def _inner_table(self, bucket: int) -> int:
        if bucket not in self._inner:
            inner = self._inner[bucket] = self._new_table()
            by_byte = self._header.source + self._header.address_bytes - 1
            self._requests.append(
                AddFilter(self._chain, self._table, bucket, 1, (), to_table=inner, by_byte=by_byte)
            )
        return self._inner[bucket]

    def _new_table(self) -> int:
        table = next(self._numbers)
        self._requests.append(AddTable(self._chain, table))
        return table
