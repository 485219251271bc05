"""The guard's hard cases: which rows cannot be in time, what the others need at the least, and what is left."""

from heapq import heappop, heappush
from math import ceil, floor

from ebbline.cell.allocator import in_order, in_proportion, wished_bps, within_links
from ebbline.cell.earliest import follow_earliest
from ebbline.cell.fairness import fair_bps, find_claims
from ebbline.cell.schedule import Demand, bits_by, force, lay_out, pressing, short_bits
from ebbline.cell.slot import Row, Slot

OVERDUE_SHARE = 0.05
"""Overdue rows keep this share of their link and of the cell, unless a deadline needs it. So they end some day."""

_REPRIEVES = 16
"""Of the rows that are given up at one moment, this many of the last are taken back if they turn out to fit."""

_HALVINGS = 7
_FEW_ROWS = 1000
"""`rescue` looks for its strictness in this many steps. Among more rows than that, it takes the least."""

_STEEPNESS = 4.0

_ROUNDING = 1e-9


def lose_on_links(slot: Slot) -> None:
    """Put at risk the rows that their link cannot carry in time, and find the others' `edge_s` and `held_bits`.

    A UE's rows go in turn at full rate. In the slot of its deadline a row has only part of the time, but it holds
    its rate to the slot's end, and so takes more of the link than its bits.
    """
    cell_bps, slot_s = _best_bps(slot), slot.slot_s
    link, busy_s = None, 0.0
    for row in slot.rows:
        if row.link is not link:
            link, busy_s = row.link, 0.0
        rate_bps = min(row.link.bps, cell_bps)
        row.at_risk = row.bits > 0 and (rate_bps < 1 or row.deadline_s <= 0)
        row.edge_s, row.held_bits = floor(row.deadline_s / slot_s + 1e-6) * slot_s, 0.0
        if row.at_risk or row.bits == 0:
            continue
        end_s = busy_s + row.exact_bits / rate_bps
        if end_s > row.edge_s * (1 + _ROUNDING):
            part = max((row.deadline_s - row.edge_s) / slot_s, _ROUNDING**2)
            held_s = (end_s - max(busy_s, row.edge_s)) * (1.0 / part - 1.0)
            end_s += held_s
            row.at_risk = end_s > (row.edge_s + slot_s) * (1 + _ROUNDING)
            row.edge_s, row.held_bits = end_s, held_s * rate_bps
        if row.ending:
            row.held_bits = row.want_bps * slot_s - row.bits
        if not row.at_risk:
            busy_s = end_s


def _best_bps(slot: Slot) -> float:
    """The most that the cell is expected to have free."""
    history = slot.history
    return max(floor(slot.capacity_bps - min(history.last, history.mean) + 1e-3), 1.0)


def rescue(slot: Slot) -> None:
    """Give up the rows that the cell cannot carry even at its best, and force what the rest cannot do without.

    The rest follow the strictest schedule that fits. At strictness 1 each row ends in its last whole slot, and at 0
    on its deadline, which no plan can better. Short of 1, earliest deadline first is tried before them.
    """
    cell_bps = _best_bps(slot)
    rows = _tightest(slot, 1.0, cell_bps)
    if not _fits(slot, rows, cell_bps):
        if not slot.forced_bps and follow_earliest(slot, rows, cell_bps):
            return
        fitting, failing = 0.0, 1.0
        rows = _tightest(slot, fitting, cell_bps)
        _give_up(slot, rows, cell_bps, fair_bps(find_claims(slot), cell_bps))
        for _ in range(_HALVINGS if len(rows) <= _FEW_ROWS else 0):
            strictness = 0.5 * (fitting + failing)
            if _fits(slot, _tightest(slot, strictness, cell_bps), cell_bps):
                fitting = strictness
            else:
                failing = strictness
        rows = _tightest(slot, fitting, cell_bps)
    force(slot, rows, short_bits(rows, cell_bps))


def _fits(slot: Slot, rows: list[Row], cell_bps: float) -> bool:
    return short_bits(rows, cell_bps) <= slot.free_bps * slot.slot_s


def _tightest(slot: Slot, strictness: float, cell_bps: float) -> list[Row]:
    """The pressing rows of a schedule that leaves nothing to spare."""
    timely = [row for row in slot.rows if not row.at_risk]
    for row in timely:
        row.usable_bps = max(row.link.bps, 1.0)
        row.load_bits, due_s = row.bits, row.deadline_s
        if strictness > 0 or row.ending:
            part_s = max(row.deadline_s - row.edge_s, 0.0)
            kept = _kept_share(part_s / slot.slot_s, strictness)
            row.load_bits, due_s = row.bits + row.held_bits, row.edge_s + kept * part_s
        row.end_s = max(due_s - slot.slot_s, 0.0)
    lay_out(timely)
    return pressing(timely, cell_bps)


def _kept_share(part: float, strictness: float) -> float:
    """How much a row may use of its last slot, of which it has `part`. The smallest parts are given up first."""
    return min(max(1.0 - strictness - _STEEPNESS * (strictness - part), 0.0), 1.0)


def _give_up(slot: Slot, rows: list[Row], cell_bps: float, share_bps: float) -> None:
    """Wherever the schedule asks more than the cell has, drop rows from it until it fits.

    Devices that claim more than `share_bps` lose rows first, the last due and the largest before others.
    """
    demand, noted = Demand(rows), 0
    turns: list[tuple[float, float, float, int, Row]] = []
    while demand.advance():
        most_bits = (slot.free_bps * slot.slot_s + cell_bps * demand.time_s) * (1 + _ROUNDING) + len(rows)
        over_bits = demand.bits - most_bits
        if over_bits <= 0:
            continue
        for place in range(noted, demand.started):
            row = demand.starting[place]
            heappush(turns, (-min(row.link.claim_bps, share_bps), -row.deadline_s, -row.bits, -place, row))
        noted = demand.started
        chosen = []
        while over_bits > 0 and turns:
            chosen.append(turn := heappop(turns))
            over_bits -= bits_by(turn[-1], demand.time_s)
        for place, turn in enumerate(reversed(chosen)):
            row = turn[-1]
            if place < _REPRIEVES and over_bits + bits_by(row, demand.time_s) <= 0:
                over_bits += bits_by(row, demand.time_s)
                heappush(turns, turn)
            else:
                row.at_risk = True
                demand.drop(row)


def serve_overdue(slot: Slot, overdue: list[Row]) -> None:
    link, share_bps = None, 0.0
    for row in overdue:
        if row.link is not link:
            link, share_bps = row.link, min(floor(row.link.bps * OVERDUE_SHARE), row.link.left_bps)
        row.wish_bps = min(row.want_bps, share_bps)
        share_bps -= row.wish_bps
    slot.forced_bps += in_proportion(
        overdue, min(slot.free_bps * OVERDUE_SHARE, slot.free_bps - slot.forced_bps)
    )


def serve_lost(slot: Slot, lost: list[Row]) -> None:
    """Lost rows take what is left: first those that are not yet due, whose bytes still count as in time.

    Before that, any row that they would shut out gets an even pace.
    """
    for row in lost:
        row.wish_bps = row.want_bps - row.rate_bps
        row.link.wanted = row.link.wanted or row.wish_bps > 0
    full = wished_bps(lost) > slot.free_bps - slot.forced_bps
    shut_out = [row for row in slot.rows if not row.at_risk and (full or row.link.wanted)]
    for row in shut_out:
        pace_bps = min(ceil(row.bits / max(row.deadline_s, _ROUNDING)), row.want_bps)
        row.wish_bps, row.rank = max(pace_bps - row.rate_bps, 0.0), row.wait_s
    within_links(shut_out)
    slot.forced_bps += in_order(shut_out, slot.free_bps - slot.forced_bps)
    _fill(slot, [row for row in lost if row.deadline_s > 0])
    _fill(slot, [row for row in lost if row.deadline_s <= 0])


def _fill(slot: Slot, rows: list[Row]) -> None:
    within_links(rows)
    slot.forced_bps += in_proportion(rows, slot.free_bps - slot.forced_bps)
