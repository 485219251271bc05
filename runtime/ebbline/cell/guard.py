"""The deadline guard: what each row must send in this slot, whatever a policy thinks.

Rows are laid out as late as they can go with some caution: on less than the whole link and cell, and with time in
hand. What falls in this slot, or would not fit the cell later, is forced. If the cell cannot carry even that,
`overload` decides without the caution who can still be in time.
"""

from math import ceil, floor

from ebbline.cell.allocator import HOLD, within_links
from ebbline.cell.fairness import protect
from ebbline.cell.outlook import expected_level
from ebbline.cell.overload import lose_on_links, rescue, serve_lost, serve_overdue
from ebbline.cell.rush import find_rushes, flag_overrun
from ebbline.cell.schedule import force, lay_out, pressing, short_bits
from ebbline.cell.slot import Row, Slot, sort

CELL_SHARE = 0.9
LEAST_CELL_SHARE = 0.6
"""The guard counts on the first share of the cell's free capacity less the background's swing, and at least on
the second: swings cancel out over a few slots."""

ARRIVALS_SHARE = 0.5
"""It also leaves this share of the rate at which uploads arrive, for those that will be due before the present ones."""

IN_HAND = 0.05
OVER_SHARE = 0.25
"""Bytes that will go over the target in any case gain little by waiting, so a row ends the first share of its
tolerance early. That holds in full once the second share of its cell's bytes fit neither the room seen of late
nor that which is usual at the row's deadline."""

OUTAGE_MARGIN = 1.5
MOST_IN_HAND = 0.75
"""A row also ends this many times its link's longest outage early, up to this share of its tolerance."""

LEAD_SLOTS = 12.0
"""Deadlines come forward by this many slots times the share of their grants that devices leave unused.

A grant never exceeds what a row has left, so a device that sends 70% of it needs four slots more to get the
rest below 1%.
"""

_INSTANT_S = 1e-9


def guard(slot: Slot, guarded: bool) -> None:
    """Grant each row its floor, and leave as its wish what it could send beyond that.

    Without the guard, deadlines force only rows that are overdue.
    """
    history, rows = slot.history, slot.rows
    slot.free_bps = floor(max(slot.capacity_bps - history.last, 0.0)) if guarded else slot.capacity_bps
    slot.forced_bps = 0.0
    for row in rows:
        _open(row, slot.slot_s)
    slot.by_deadline = rows.copy()
    sort(slot.by_deadline)
    find_paces(slot, slot.slot_s)
    rushes = find_rushes(slot)
    lose_on_links(slot)
    if guarded:
        _force_floors(slot)
    else:
        _lay_out(slot, _counted_bps(slot))
        for row in rows:
            if row.deadline_s <= 0:
                row.grant(min(row.want_bps, row.link.left_bps))
                slot.forced_bps += row.rate_bps
    for row in rows:
        row.floor_bps, row.wish_bps = row.rate_bps, row.want_bps - row.rate_bps
        if row.ending and row.rate_bps < row.finish_bps * (1 - 1e-9):
            row.at_risk = True
    within_links(rows)
    if rushes:
        flag_overrun(slot)


def _force_floors(slot: Slot) -> None:
    """Claims on the links and the cell are met in this order."""
    protect(slot)
    cell_bps = _counted_bps(slot)
    urgent = pressing(_lay_out(slot, cell_bps), cell_bps)
    missing_bits = short_bits(urgent, cell_bps)
    lost = [row for row in slot.rows if row.at_risk]
    overdue = [row for row in lost if row.deadline_s <= 0]
    if overdue or slot.forced_bps or missing_bits > slot.free_bps * slot.slot_s:
        rescue(slot)
        serve_overdue(slot, overdue)
        lost = [row for row in slot.rows if row.at_risk]
        urgent = pressing(_lay_out(slot, cell_bps), cell_bps)
        missing_bits = short_bits(urgent, cell_bps)
    force(slot, urgent, missing_bits)
    if lost:
        serve_lost(slot, lost)


def _open(row: Row, slot_s: float) -> None:
    row.ending = row.deadline_s <= slot_s * (1 + 1e-6)
    span_s = min(row.deadline_s, slot_s) if row.deadline_s > _INSTANT_S else slot_s
    row.finish_bps = row.exact_bits / span_s
    row.want_bps = min(ceil(row.finish_bps), row.link.bps)
    row.link.left_bps, row.link.wanted = row.link.bps, False
    row.rate_bps = row.wish_bps = row.wait_s = row.rush_s = 0.0
    row.rank = row.deadline_s
    row.qos, row.line = HOLD, -1


def find_paces(slot: Slot, least_s: float) -> None:
    """Give each row its `pace_bps`. No deadline counts as sooner than `least_s`."""
    history = slot.history
    due_bits, pace_bps = history.backlog_bits, 0.0
    for row in reversed(slot.by_deadline):
        row.pace_bps = pace_bps = max(pace_bps, due_bits / max(row.deadline_s, least_s))
        due_bits -= row.bits


def _counted_bps(slot: Slot) -> float:
    """The rate that the cell is counted on for, after this slot."""
    history = slot.history
    usual_bps = max(slot.capacity_bps - history.mean, 0.0)
    counted_bps = CELL_SHARE * usual_bps - history.swing
    spare_bps = max(
        counted_bps - history.room, 0.0
    )  # so that no arrival forces over the target what fits under it
    counted_bps = max(
        counted_bps - min(ARRIVALS_SHARE * history.offered, spare_bps), LEAST_CELL_SHARE * usual_bps
    )
    return max(counted_bps * (1.0 - history.shortfall), 1.0)


def _in_hand_s(slot: Slot, row: Row) -> float:
    history, profile = slot.history, slot.profile
    room_bps = history.room
    if profile.closed:
        room_bps = max(room_bps, slot.target_bps - expected_level(slot, row.deadline_s, 0.0))
    over_share = 1.0 - room_bps / (row.pace_bps + 1.0)
    return IN_HAND * row.tolerance_s * min(max(over_share / OVER_SHARE, 0.0), 1.0)


def _lay_out(slot: Slot, cell_bps: float) -> list[Row]:
    """The rows that can be in time, in their cautious schedule.

    A row that sends in the slot of its deadline holds its rate for all of that slot, and shuts others out. So the
    schedule ends it in the slot before.
    """
    history, slot_s = slot.history, slot.slot_s
    link_share = (1.0 - history.fading) * (1.0 - history.shortfall)
    lead_s = slot_s * (1.0 + LEAD_SLOTS * history.shortfall)
    timely = [row for row in slot.rows if not row.at_risk]
    for row in timely:
        link = row.link
        row.usable_bps = max(floor(min(link.bps * link_share, cell_bps) * (1.0 - link.down_share)), 1.0)
        in_hand_s = _in_hand_s(slot, row) if row.pace_bps > history.room else 0.0
        in_hand_s += min(OUTAGE_MARGIN * link.outage_s, MOST_IN_HAND * row.tolerance_s) + row.rush_s
        row.load_bits = row.bits + row.held_bits
        row.end_s = min(row.deadline_s - in_hand_s, row.edge_s) - lead_s
    lay_out(timely)
    for row in timely:
        row.wait_s = max(row.start_s + slot_s, 0.0)
    return timely
