"""Addresses, and where a packet keeps the fields that the shaper sorts by."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import NamedTuple

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

IPV4, IPV6, ANY = 0x0800, 0x86DD, 0x0003
TCP, UDP = 6, 17
FIN = 0x01
TRANSPORT_BYTES = {TCP: 32, UDP: 8}
"""Their usual headers. Nearly all TCP has timestamps."""


class Key(NamedTuple):
    """A test of the four bytes at `offset` in the IP packet."""

    offset: int
    value: int
    mask: int = 0xFFFF_FFFF


def byte_key(offset: int, value: int, mask: int = 0xFF) -> Key:
    """A test of one byte, within the aligned four that hold it."""
    shift = 8 * (3 - offset % 4)
    return Key(offset - offset % 4, value << shift, mask << shift)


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
