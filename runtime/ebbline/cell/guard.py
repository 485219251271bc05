"""The deadline guard: what each row must send in this slot, whatever a policy thinks.

Each UE's rows are laid out on its link as late as their deadlines allow. Whatever of that schedule falls in
this slot is forced. If the schedules together ask more of the cell than it has, `overload` takes over.
"""

from math import ceil, floor

from ebbline.cell import overload
from ebbline.cell.allocator import HOLD, within_links
from ebbline.cell.slot import Row, Slot

CELL_SHARE = 0.9
LEAST_CELL_SHARE = 0.6
"""The guard counts on the first share of the cell's free capacity less the background's swing, and at least on
the second: swings cancel out over a few slots."""

LEAD_SLOTS = 12.0
"""Deadlines come forward by this many slots times the share of their grants that devices leave unused.

A grant never exceeds what a row has left, so a device that sends 70% of it needs four slots more to get the
rest below 1%.
"""

INSTANT_S = 1e-9
_NEVER_S = 1e13
_TRICKLE_BPS = 1e-14
"""At this rate a dead link takes longer than any deadline over one bit, but not for ever."""


def guard(slot: Slot, guarded: bool) -> None:
    """Grant each row its floor, and leave as its wish what it could send beyond that.

    Without the guard, deadlines force only rows that are overdue.
    """
    history, rows = slot.history, slot.rows
    slot.free_bps = floor(max(slot.capacity_bps - history.last, 0.0)) if guarded else slot.capacity_bps
    delivered = 1.0 - history.shortfall
    usual_bps = max(slot.capacity_bps - history.mean, 0.0)
    counted_bps = max(CELL_SHARE * usual_bps - history.swing, LEAST_CELL_SHARE * usual_bps) * delivered
    link_share = (1.0 - history.fading) * delivered
    horizon_s = slot.slot_s * (1.0 + LEAD_SLOTS * history.shortfall)
    for row in rows:
        _open(row, slot.slot_s)
        row.usable_bps = min(row.link.bps * link_share, counted_bps) + _TRICKLE_BPS
    _schedule(slot, horizon_s)

    if not guarded:
        for row in rows:
            row.floor_bps = row.wish_bps if row.deadline_s <= 0 else 0.0
            row.at_risk = row.bits > 0 and row.bits > row.link.bps * row.deadline_s
        _force(slot)
        return

    # If every row could be paced evenly from the next slot on, the cell is no constraint yet.
    paces_bps, behind = 0.0, False
    for row in rows:
        paces_bps += ceil(min(row.bits / max(row.end_s, INSTANT_S), row.link.bps))
        behind = behind or row.start_s + slot.slot_s < 0
    crowded = paces_bps > min(counted_bps, slot.free_bps)
    if not (behind or crowded):
        _force(slot)
        return

    any_lost = overload.mark_lost(slot, slot.capacity_bps - min(history.last, history.mean), crowded)
    if any_lost:
        _schedule(slot, horizon_s)
    floors_bps = 0.0
    for row in rows:
        floors_bps += row.floor_bps
    if any_lost or crowded or floors_bps > slot.free_bps:
        overload.triage(slot, overload.early_bps(slot, counted_bps) if crowded else 0.0)
    else:
        _force(slot)
    for row in rows:
        row.at_risk = row.at_risk or (row.ending and row.floor_bps < row.finish_bps * (1 - 1e-9))


def _open(row: Row, slot_s: float) -> None:
    row.ending = row.deadline_s <= slot_s * (1 + 1e-6)
    span_s = min(row.deadline_s, slot_s) if row.deadline_s > INSTANT_S else slot_s
    row.finish_bps = row.exact_bits / span_s
    row.want_bps = min(ceil(row.finish_bps), row.link.bps)
    row.link.left_bps = row.link.bps
    row.rate_bps, row.qos, row.at_risk = 0.0, HOLD, False


def _schedule(slot: Slot, horizon_s: float) -> None:
    """Lay out each UE's rows at the last moment, and find the floor that this gives each. Lost rows take no time."""
    for row in slot.rows:
        row.wish_bps = 0.0 if row.at_risk else row.want_bps
    within_links(slot.rows)
    link, next_start_s = None, _NEVER_S
    for row in reversed(slot.rows):
        if row.link is not link:
            link, next_start_s = row.link, _NEVER_S
        if row.at_risk:
            row.start_s = row.end_s = next_start_s
            row.wait_s = row.floor_bps = 0.0
            continue
        row.end_s = min(row.deadline_s - horizon_s, next_start_s)
        row.start_s = next_start_s = row.end_s - row.bits / row.usable_bps
        row.wait_s = max(row.start_s + slot.slot_s, 0.0)
        if row.ending:
            row.floor_bps = row.wish_bps
        elif row.start_s < 0:
            row.floor_bps = min(ceil(-row.start_s * row.usable_bps / slot.slot_s), row.wish_bps)
        else:
            row.floor_bps = 0.0


def _force(slot: Slot) -> None:
    slot.forced_bps = 0.0
    for row in slot.rows:
        row.grant(row.floor_bps)
        slot.forced_bps += row.floor_bps
