"""One slot of one cell, as the step works on it: its limits, and a row for each waiting upload.

Rates are whole bits per second wherever they are summed, so that no rounding takes a plan past a limit.
"""

from math import ceil, floor, isfinite
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ebbline.cell.history import History
    from ebbline.cell.profile import Profile
    from ebbline.cell.state import CellState

_FEW_ROWS, _BUCKETS = 16, 1024
"""Up to the first number of rows are sorted by insertion. More are first dealt into at most the second of buckets."""


class Link:
    """What one UE's rows share."""

    ue: float
    """A number for the UE, which is the same in every slot."""
    bps: float
    left_bps: float
    """What the plan has not yet given out."""
    outage_s: float
    down_share: float
    """Its longest outage of late, and the share of the time that it is down."""
    wanted: bool
    """Whether a row that is lost could use more of it."""
    claim_bps: float
    """The even pace that its rows needed when they came."""

    def update(self, bps: float) -> None:
        self.bps = self.left_bps = floor(bps)


class Row:
    """One waiting upload. Each stage of the step fills in its own fields."""

    given: int
    """Where the caller has this row."""
    link: Link
    exact_bits: float
    bits: float
    """What is left to send, rounded up."""
    deadline_s: float
    first_bits: float
    tolerance_s: float
    """Its bits and its deadline when it was first seen."""

    # The guard's:
    ending: bool
    """Whether it is due within this slot, or overdue."""
    finish_bps: float
    """The rate that empties it by the slot's end, or by its deadline if that is sooner."""
    want_bps: float
    """As much of that as its link could carry."""
    edge_s: float
    """When the last whole slot before its deadline ends or, if its link cannot finish it by then, when it can."""
    held_bits: float
    """What it must then take of its link beyond its bits, by holding a rate past its deadline."""
    rush_s: float
    """The time before its deadline that the cell's usual rushes will take from it."""
    pace_bps: float
    """The even rate that the cell needs to meet its deadline and every later one."""
    load_bits: float
    usable_bps: float
    start_s: float
    end_s: float
    """Its place in a schedule, which sends `load_bits` at `usable_bps`. Zero is the slot's end."""
    wait_s: float
    """How long it can still wait; at least zero."""
    at_risk: bool
    floor_bps: float
    """What deadlines force."""

    # The plan's:
    rate_bps: float
    wish_bps: float
    """What it could send on top of `rate_bps`."""
    qos: int
    headroom: float
    """How many swings of the background a policy would keep clear when it sends this row."""
    line: int
    """Its place among the rows that a model is asked about, or −1."""
    rank: float
    bucket: int
    """What `sort` goes by, and its note of where the row goes."""

    def update(self, remaining_bytes: float, deadline_s: float) -> None:
        self.exact_bits = 8.0 * remaining_bytes
        self.bits = ceil(self.exact_bits)
        self.deadline_s = deadline_s

    def grant(self, extra_bps: float) -> None:
        self.rate_bps += extra_bps
        self.wish_bps -= extra_bps
        self.link.left_bps -= extra_bps


class Slot:
    time_s: float
    slot_s: float
    capacity_bps: float
    target_bps: float
    yields: bool
    """Whether the enforcer gives out the room that the background leaves in this same slot."""
    rows: list[Row]
    """Sorted by UE, deadline and size, whatever order they came in."""
    by_deadline: list[Row]
    state: "CellState"
    """What a controller was asked. A simulation has none."""
    history: "History"
    profile: "Profile"
    free_bps: float
    """The capacity less the background, which no plan exceeds."""
    forced_bps: float
    """The sum of the rows' floors."""
    granted_bps: float
    """What the plan expects to be sent, as a mean over the slot: its rates or, if it yields, its floors."""


def new_slot(time_s: float, slot_s: float, capacity_bps: float, target_bps: float, rows: list[Row]) -> Slot:
    slot = Slot()
    slot.time_s = time_s
    slot.slot_s = slot_s
    slot.capacity_bps = capacity_bps
    slot.target_bps = min(target_bps, capacity_bps)
    slot.rows = rows
    slot.yields = False
    slot.granted_bps = 0.0
    return slot


def new_link(ue: float, bps: float) -> Link:
    link = Link()
    link.ue = ue
    link.update(bps)
    return link


def new_row(given: int, link: Link, remaining_bytes: float, deadline_s: float) -> Row:
    row = Row()
    row.given = given
    row.link = link
    row.update(remaining_bytes, deadline_s)
    row.first_bits, row.tolerance_s = row.bits, deadline_s
    return row


def arrange(rows: list[Row]) -> None:
    """Put rows in a slot's order, and give those of a UE one link: the least that any of them has."""
    for row in rows:
        row.rank = row.link.ue
    sort(rows)
    start = 0
    while start < len(rows):
        first, end = rows[start], start + 1
        while end < len(rows):
            row = rows[end]
            if row.link.ue != first.link.ue:
                break
            first.link.bps = min(first.link.bps, row.link.bps)
            row.link = first.link
            end += 1
        if end - start > 1:
            _sort_by_deadline(rows, start, end)
        start = end


def _sort_by_deadline(rows: list[Row], start: int, end: int) -> None:
    """Rows that are due together go by size."""
    for place in range(start, end):
        row = rows[place]
        row.rank = row.deadline_s
    _sort(rows, start, end)
    first = rows[start]
    for place in range(start + 1, end + 1):
        if place < end:
            row = rows[place]
            if row.deadline_s == first.deadline_s:
                row.rank, first.rank = row.exact_bits, first.exact_bits
                continue
            first = row
        if place - start > 1:
            _sort(rows, start, place)
        start = place


def sort(rows: list[Row]) -> None:
    """Sort rows by `rank`. Ties stay in their order."""
    _sort(rows, 0, len(rows))


def _sort(rows: list[Row], start: int, end: int) -> None:
    for place in range(start + 1, end):
        row, before = rows[place], rows[place - 1]
        if before.rank <= row.rank:
            continue
        if end - start > _FEW_ROWS:
            _sort_many(rows, start, end)
            return
        while before.rank > row.rank:
            rows[place] = before
            place -= 1
            if place == start:
                break
            before = rows[place - 1]
        rows[place] = row


def _sort_many(rows: list[Row], start: int, end: int) -> None:
    """Deal the rows into buckets that share the range of their ranks evenly, and sort each bucket."""
    given, row = rows[start:end], rows[start]
    least = most = row.rank
    for row in given:
        least, most = min(least, row.rank), max(most, row.rank)
    if not isfinite(most - least) or most == least:
        raise ValueError("rows with these ranks cannot be sorted")
    count = min(len(given), _BUCKETS)
    ends = [0] * 1024  # `_BUCKETS`, written out so that it is compiled to a plain array
    for row in given:
        row.bucket = int(max(0.0, (row.rank - least) / (most - least)) * (count - 1))
        ends[row.bucket] += 1
    place = start
    for bucket in range(count):
        ends[bucket], place = place, place + ends[bucket]
    for row in given:
        rows[ends[row.bucket]] = row
        ends[row.bucket] += 1
    for bucket in range(count):
        if ends[bucket] - start > 1:
            _sort(rows, start, ends[bucket])
        start = ends[bucket]
