"""Sorting packets by address, at a cost that does not grow with the number of addresses."""

from collections import defaultdict
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import count
from typing import NamedTuple

from ebbline.shaping.netlink import Request
from ebbline.shaping.rules import IPV4, IPV6, AddFilter, AddTable, Chain, DeleteFilter, Key, byte_key

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

TCP, UDP = 6, 17
FIN = 0x01
MAX_NODE = 0xFFF
"""The kernel numbers a bucket's filters in twelve bits."""


class Header(NamedTuple):
    """Where a version of IP keeps its fields, in bytes from the start of the packet."""

    ethertype: int
    protocol: int
    source: int
    address_bytes: int
    subnet_bytes: int
    """The bytes of an address that name its subnet: a /24, or the /64 that a mobile core gives each device."""

    @property
    def ports(self) -> int:
        """Where TCP and UDP begin, if the header has no options."""
        return self.source + 2 * self.address_bytes

    def comes_from(self, network: Network) -> tuple[Key, ...]:
        return _address_keys(self.source, network)

    def goes_to(self, network: Network) -> tuple[Key, ...]:
        return _address_keys(self.source + self.address_bytes, network)

    def carries(self, protocol: int) -> Key:
        return byte_key(self.protocol, protocol)

    def from_port(self, port: int) -> Key:
        return Key(self.ports, port << 16, 0xFFFF_0000)

    def to_port(self, port: int) -> Key:
        return Key(self.ports, port, 0xFFFF)

    def closes(self) -> tuple[Key, ...]:
        return self.carries(TCP), byte_key(self.ports + 13, FIN, FIN)


HEADERS = {4: Header(IPV4, 9, 12, 4, 3), 6: Header(IPV6, 6, 8, 16, 8)}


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


def unmapped(address: Address) -> Address:
    """The address as packets have it. An IPv6 socket shows an IPv4 peer as ::ffff:a.b.c.d, and may add a zone."""
    return getattr(address, "ipv4_mapped", None) or type(address)(address.packed)


def _address_keys(offset: int, network: Network) -> tuple[Key, ...]:
    address, mask = network.network_address.packed, network.netmask.packed
    words = range(0, -(-network.prefixlen // 8), 4)
    return tuple(
        Key(offset + at, int.from_bytes(address[at : at + 4]), int.from_bytes(mask[at : at + 4]))
        for at in words
    )
