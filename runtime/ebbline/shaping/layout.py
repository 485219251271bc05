"""A site as the shaper sees it: its cells, its stores, and what is known of each address."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Generic, NamedTuple, TypeVar

from ebbline.checks import shown
from ebbline.limits import MAX_SHAPED_CELLS, MAX_STORES, MAX_WIDE_RANGES
from ebbline.shaping.netlink import ShapingError
from ebbline.shaping.packets import HEADERS, Address, Network
from ebbline.shaping.rules import UNLIMITED_BPS
from ebbline.units import format_rate

T = TypeVar("T")

_STORE = re.compile(r"(?:\[(?P<bracketed>.*)\]|(?P<plain>[^/]*?))(?P<prefix>/\d+)?(?::(?P<port>\d{1,5}))?")


class Store(NamedTuple):
    """Where uploads go. Port 0 stands for every port and protocol."""

    network: Network
    port: int = 0

    def holds(self, other: "Store") -> bool:
        return other.network.network_address in self.network and self.port in (0, other.port)


@dataclass(frozen=True)
class Cell:
    """`ids` are the numbers by which Open5GS knows it. A cell with neither those nor addresses has all the rest."""

    name: str
    capacity_bps: float
    target_bps: float
    addresses: Sequence[Network] = ()
    ids: Sequence[int] = ()


class Usual(NamedTuple):
    """What a range's devices are like. With a size, each undeclared connection is an upload of that size."""

    size_bytes: float | None = None
    within_s: float | None = None
    link_bps: float | None = None


UNPLACED = Cell("unplaced", UNLIMITED_BPS, UNLIMITED_BPS)
"""Stands for wherever a device is when it is in none of the cells. Nothing is held there."""


class Ranges(Generic[T]):
    """Values by address range. The smallest range that holds an address counts."""

    def __init__(self, entries: Iterable[tuple[Network, T]] = ()) -> None:
        self.entries = dict(entries)
        self._lengths = sorted({(each.version, each.prefixlen) for each in self.entries}, reverse=True)

    def get(self, address: Address) -> T | None:
        for version, length in self._lengths:
            if version == address.version:
                found = self.entries.get(ip_network((address, length), strict=False))
                if found is not None:
                    return found
        return None

    def smallest_first(self, version: int) -> list[tuple[Network, T]]:
        entries = (entry for entry in self.entries.items() if entry[0].version == version)
        return sorted(entries, key=lambda entry: -entry[0].prefixlen)


class Layout:
    """Cells are known by their place in `cells`. `default` is the one for an address that nothing else places."""

    def __init__(
        self, cells: Sequence[Cell], stores: Sequence[Store], usual: Iterable[tuple[Network, Usual]] = ()
    ) -> None:
        _check(cells, stores)
        self.cells = sorted(cells, key=lambda cell: bool(cell.addresses or cell.ids))
        self.default = 0
        if self.cells[0].addresses or self.cells[0].ids:
            self.default = len(self.cells)
            self.cells.append(UNPLACED)
        self.stores, self.usual = stores, Ranges(usual)
        self.ranges = Ranges((each, at) for at, cell in enumerate(self.cells) for each in cell.addresses)


def parse_store(text: str) -> Store:
    """`ADDRESS[/PREFIX][:PORT]`. An IPv6 address that has a port and no prefix goes in brackets."""
    try:
        return Store(ip_network(text, strict=False))
    except ValueError:
        pass
    try:
        if (match := _STORE.fullmatch(text)) and 0 < int(match["port"] or 1) < 2**16:
            network = (match["bracketed"] or match["plain"] or "") + (match["prefix"] or "")
            return Store(ip_network(network, strict=False), int(match["port"] or 0))
    except ValueError:
        pass
    raise ValueError(
        f"expected an address such as 10.0.0.5, 10.0.0.0/24:443 or [2001:db8::5]:443, not {shown(text)}"
    )


def _check(cells: Sequence[Cell], stores: Sequence[Store]) -> None:
    if not cells:
        raise ShapingError("name a cell with --cell, --capacity and --target, or with [[cells]] in --config")
    if not stores:
        raise ShapingError("name where uploads go with --store, or with `stores` in --config")
    ranges = [network for cell in cells for network in cell.addresses]
    wide = [each for each in ranges if each.prefixlen < 8 * HEADERS[each.version].subnet_bytes]
    for things, name, limit in (
        (cells, "cells", MAX_SHAPED_CELLS),
        (stores, "stores", MAX_STORES),
        (wide, "address ranges wider than a /24 or a /64", MAX_WIDE_RANGES),
    ):
        if len(things) > limit:
            raise ShapingError(f"there are {len(things):,} {name}; the limit is {limit:,}")
    owners: dict[str, Cell] = {}
    for cell in cells:
        if not 0 < cell.target_bps <= cell.capacity_bps <= UNLIMITED_BPS:
            raise ShapingError(
                f"cell {cell.name!r} has a target of {format_rate(cell.target_bps)} and a capacity of "
                f"{format_rate(cell.capacity_bps)}; they must hold 0 < target ≤ capacity ≤ 1 Tbit/s"
            )
        claims = [f"the addresses {each}" for each in cell.addresses] + [
            f"the id {each}" for each in cell.ids
        ]
        for claim in [f"the name {cell.name!r}", *(claims or ["neither addresses nor ids"])]:
            if (other := owners.setdefault(claim, cell)) is not cell:
                raise ShapingError(f"cells {other.name!r} and {cell.name!r} both have {claim}")
