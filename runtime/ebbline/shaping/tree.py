"""The tree of queues that makes uploads yield.

cell                 its rate is the target
├── background       a rate with no limit, so it is never held; the cell is still charged for it
├── connection       its rate is its floor; above that it borrows what the cell has left, by its level
├── connection
└── newcomers        in the first cell only: packets for a store, until their connection has a class
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from itertools import count
from typing import NamedTuple

from ebbline.shaping import interface, queries, rules
from ebbline.shaping.filters import Chain, Filter, SourceTable
from ebbline.shaping.layout import Layout, Store
from ebbline.shaping.netlink import Netlink, Request, ShapingError
from ebbline.shaping.packets import HEADERS, TCP, TRANSPORT_BYTES, UDP, Key, Network
from ebbline.shaping.queries import Counters
from ebbline.shaping.rules import PACKET_BYTES, UNLIMITED_BPS, Link
from ebbline.shaping.tap import Source

LOWEST = 5
"""The level of traffic to a store that belongs to no upload: after the plan's QoS 0 to 4."""

TICK_S = 0.1
"""How often the cells' debts are looked at."""

NEWCOMERS_SHARE = 0.02
"""Of the first cell's target. Handshakes need it when the cell has no room."""

_AIM = 0.99  # or a full cell would measure just over its target in every other slot
_NEWCOMERS, _FIRST_CELL, _FIRST_LEAF = 2, 0x10, 0x1000
_NOTHING = Counters(0, 0, 0, 0, 0.0)


class Setting(NamedTuple):
    cell: int
    level: int
    floor_bps: float
    ceiling_bps: float
    buffer_bytes: int


@dataclass(slots=True, eq=False)
class Queue:
    """One connection's place in the tree, and what has passed through it."""

    source: Source
    setting: Setting
    filter: Filter
    header_bytes: int
    payload_bytes: float = 0.0
    """Less the usual headers. What the queue dropped is not counted, so neither is its retransmission."""
    pressed: bool = False
    """Whether packets were waiting at the last reading, or had been dropped since the one before."""
    waiting: int = 0


@dataclass(slots=True)
class _Leaf:
    queue: Queue
    seen: Counters = _NOTHING
    retired: bool = False


class Tree:
    """Keeps track of the kernel's classes and filters. Every change waits in `requests` until `flush`."""

    def __init__(
        self, kernel: Netlink, layout: Layout, link: Link, ifb: Link, tap: Link, exempt: Sequence[Store]
    ) -> None:
        """`exempt` is never held, though it lies within a store."""
        self.requests: list[Request] = []
        self._kernel, self._link, self._ifb, self._cells = kernel, link, ifb, layout.cells
        self._leaves: dict[int, _Leaf] = {}
        self._free = deque(range(_FIRST_LEAF, 0xFFFF))
        self._seen: dict[int, int] = {}  # each class of a cell, and its bytes at the last `read`
        self._charged: dict[int, int] = {}  # each cell, and its bytes at the last `forgive`
        self._forgiven: set[int] = set()
        self._placed: dict[Network, Filter] = {}
        self._connections: dict[int, SourceTable] = {}  # by version of IP, as is the next
        self._places: dict[int, SourceTable] = {}

        self.requests.append(rules.add_htb(ifb, _background(layout.default)))
        for at, cell in enumerate(layout.cells):
            self._set_cell(at, cell.target_bps)
            self.requests.append(
                rules.set_class(ifb, _background(at), _root(at), UNLIMITED_BPS, UNLIMITED_BPS)
            )
        first = layout.cells[0]
        floor_bps = max(NEWCOMERS_SHARE * first.target_bps, 8.0 * PACKET_BYTES)
        self._add_leaf(_NEWCOMERS, Setting(0, LOWEST, floor_bps, first.capacity_bps, 20 * PACKET_BYTES))
        tables = count(1)
        for version, header in HEADERS.items():
            chain = Chain(ifb, version, header.ethertype)
            self._connections[version] = SourceTable(chain, header, tables, self.requests)
            self._places[version] = SourceTable(chain, header, tables, self.requests)
            ranges = SourceTable(chain, header, tables, self.requests)
            self._sort(layout, exempt, version, chain, ranges, tap)
        self.requests += [rules.add_ingress(link), Filter(interface.diversion(link), 1, move_to=ifb).add()]

    def flush(self) -> None:
        requests = self.requests.copy()
        self.requests.clear()  # the tables hold this same list
        self._kernel.send(requests)

    def open(self, source: Source, setting: Setting) -> Queue | None:
        """Give a connection a queue of its own, unless the kernel has run out of numbers."""
        if not self._free:
            return None
        header = HEADERS[source.address.version]
        keys: tuple[Key, ...] = (header.carries(source.protocol),)
        if source.protocol in (TCP, UDP):
            keys += (header.from_port(source.port),)
        number = self._free.popleft()
        self._add_leaf(number, setting)
        added = self._connections[source.address.version].add(ip_network(source.address), number, keys)
        if added is None:
            self._delete_leaf(number)
            return None
        header_bytes = self._link.header_bytes + header.ports + TRANSPORT_BYTES.get(source.protocol, 0)
        queue = Queue(source, setting, added, header_bytes)
        self._leaves[number] = _Leaf(queue)
        return queue

    def change(self, queue: Queue, setting: Setting) -> None:
        """A new cell or level takes a new class. HTB cannot move one, and reads its level only when it is empty."""
        old, number = queue.setting, queue.filter.to_class
        if (setting.cell, setting.level) != (old.cell, old.level):
            if not self._free:
                return
            fresh = self._free.popleft()
            self._add_leaf(fresh, setting)
            self._leaves[fresh] = _Leaf(queue)
            queue.filter = self._connections[queue.source.address.version].redirect(queue.filter, fresh)
            self._retire(number, old)
        else:
            if (setting.floor_bps, setting.ceiling_bps) != (old.floor_bps, old.ceiling_bps):
                self._set_leaf(number, setting)
            if setting.buffer_bytes != old.buffer_bytes:
                self._set_buffer(number, setting)
        queue.setting = setting

    def close(self, queue: Queue) -> None:
        self._connections[queue.source.address.version].remove(queue.filter)
        self._retire(queue.filter.to_class, queue.setting)

    def place(self, network: Network, cell: int | None) -> None:
        """Count one device's background in `cell`, whatever the address ranges say. None ends that."""
        table = self._places[network.version]
        if old := self._placed.pop(network, None):
            table.remove(old)
        if cell is not None and (added := table.add(network, _background(cell))):
            self._placed[network] = added

    def read(self) -> list[tuple[int, int]]:
        """Bring every queue up to date. Returns each cell's bytes since the last time: all, and the background."""
        self.flush()
        counters = queries.all_counters(self._kernel, self._ifb)
        cells = range(_root(0), _root(len(self._cells)))
        if not (counters.keys() >= {*cells, *self._leaves} and interface.is_ours(self._kernel, self._link)):
            raise ShapingError(f"{self._link.name} has gone, or something else has removed the rules on it")
        for leaf in self._leaves.values():
            leaf.queue.pressed = False
        for number, leaf in list(self._leaves.items()):
            self._count(leaf, counters[number])
            if leaf.retired and not counters[number].waiting:
                del self._leaves[number]
                self._delete_leaf(number)
        moved = {number: counters[number].bytes - self._seen.get(number, 0) for number in cells}
        self._seen = {number: counters[number].bytes for number in cells}
        return [(moved[_root(at)], moved[_background(at)]) for at in range(len(self._cells))]

    def background_bytes(self, cell: int) -> int:
        """Since the tree was made."""
        return (queries.counters(self._kernel, self._ifb, _background(cell)) or _NOTHING).bytes

    def read_one(self, queue: Queue) -> None:
        if now := queries.counters(self._kernel, self._ifb, queue.filter.to_class):
            self._count(self._leaves[queue.filter.to_class], now)

    def forgive(self) -> None:
        """Stop charging each cell that is in debt, and start again when it is nearly out. Call it every `TICK_S`.

        HTB remembers up to a minute of load above the target, and lends nothing until that has been made up for.
        But an overload in the past is no reason to waste room now. A debt takes its own time to run out, so a
        cell that is not being charged cannot lend before the next call.
        """
        for at, cell in enumerate(self._cells):
            now = queries.counters(self._kernel, self._ifb, _root(at)) or _NOTHING
            fresh, self._charged[at] = now.bytes != self._charged.get(at), now.bytes
            in_debt = fresh and now.debt_s > 3 * TICK_S
            if in_debt != (at in self._forgiven):
                self._forgiven ^= {at}
                self._set_cell(at, UNLIMITED_BPS if in_debt else cell.target_bps)
        self.flush()

    def _count(self, leaf: _Leaf, now: Counters) -> None:
        queue, then, leaf.seen = leaf.queue, leaf.seen, now
        packets = (now.packets - then.packets) % 2**32
        queue.payload_bytes += max(now.bytes - then.bytes - packets * queue.header_bytes, 0)
        queue.pressed |= now.waiting > 0 or now.drops != then.drops
        if not leaf.retired:
            queue.waiting = now.waiting

    def _sort(
        self,
        layout: Layout,
        exempt: Sequence[Store],
        version: int,
        chain: Chain,
        ranges: SourceTable,
        tap: Link,
    ) -> None:
        """The filters of one version of IP, in the order in which a packet meets them."""
        header, nodes = HEADERS[version], count(1)

        def add(keys: tuple[Key, ...], to_class: int = 0, copy_to: Link | None = None) -> None:
            self.requests.append(Filter(chain, next(nodes), keys, to_class, copy_to=copy_to).add())

        within = [own for own in exempt if any(store.holds(own) for store in layout.stores)]
        for keys in _keys(within, version):
            add(keys, _background(layout.default))
        for keys in _keys(layout.stores, version):
            if header.carries(UDP) not in keys:
                add(tuple(dict.fromkeys(keys + header.closes())), copy_to=tap)
            self.requests.append(self._connections[version].lookup(next(nodes), keys))
            add(keys, _NEWCOMERS, copy_to=tap)
        self.requests += [self._places[version].lookup(next(nodes)), ranges.lookup(next(nodes))]
        for network, cell in layout.ranges.smallest_first(version):
            if ranges.takes(network):
                ranges.add(network, _background(cell))
            else:
                add(header.comes_from(network), _background(cell))

    def _set_cell(self, cell: int, rate_bps: float) -> None:
        rate_bps = max(_AIM * rate_bps, 8.0 * PACKET_BYTES)
        self.requests.append(rules.set_class(self._ifb, _root(cell), 0, rate_bps, rate_bps))

    def _add_leaf(self, number: int, setting: Setting) -> None:
        self._set_leaf(number, setting)
        self._set_buffer(number, setting)

    def _set_leaf(self, number: int, setting: Setting) -> None:
        cell, level, floor_bps, ceiling_bps, _ = setting
        self.requests.append(
            rules.set_class(self._ifb, number, _root(cell), floor_bps, max(ceiling_bps, floor_bps), level + 1)
        )

    def _set_buffer(self, number: int, setting: Setting) -> None:
        largest_bytes = max(self._link.mtu, 1500) + 100  # with room for any link's header
        limit_bytes = max(setting.buffer_bytes, 2 * largest_bytes)
        self.requests.append(rules.set_buffer(self._ifb, number, limit_bytes, largest_bytes))

    def _retire(self, number: int, setting: Setting) -> None:
        """Let what waits in a class go. A sender whose whole window was dropped would stall for seconds."""
        self._leaves[number].retired = True
        self._set_leaf(number, setting._replace(floor_bps=UNLIMITED_BPS))

    def _delete_leaf(self, number: int) -> None:
        self.requests.append(rules.delete_class(self._ifb, number))
        self._free.append(number)


def _root(cell: int) -> int:
    """The number of a cell's class."""
    return _FIRST_CELL + 2 * cell


def _background(cell: int) -> int:
    return _root(cell) + 1


def _keys(stores: Sequence[Store], version: int) -> list[tuple[Key, ...]]:
    header, found = HEADERS[version], []
    for network, port in stores:
        if network.version == version:
            ports = [(header.carries(each), header.to_port(port)) for each in (TCP, UDP)] if port else [()]
            found += [header.goes_to(network) + keys for keys in ports]
    return found
