"""The deadline guard: what each row must send in this slot, whatever a policy thinks.

Each UE's rows are laid out on its link as late as their deadlines allow. Whatever of that schedule falls in
this slot is forced. If the schedules together ask more of the cell than it has, `overload` takes over.
"""

from dataclasses import dataclass

import numpy as np

from ebbline.cell import overload
from ebbline.cell.batch import Batch
from ebbline.cell.groups import ZERO, PerGroup
from ebbline.cell.history import History
from ebbline.cell.state import LARGEST, Flags, Floats

CELL_SHARE, LEAST_CELL_SHARE = 0.9, 0.6
"""The guard counts on the first share of the cell's free capacity less the background's swing, and at least on
the second: swings cancel out over a few slots."""

LEAD_SLOTS = 12.0
"""Deadlines come forward by this many slots times the share of their grants that devices leave unused.

A grant never exceeds what a row has left, so a device that sends 70% of it needs four slots more to get the
rest below 1%.
"""

INSTANT_S = np.array(1e-9)
_TRICKLE_BPS = np.array(0.1 / LARGEST)
"""At this rate a dead link takes longer than any deadline over one bit, but not for ever."""


@dataclass(slots=True)
class Duty:
    """The bounds within which a policy chooses. Rates are whole numbers, but for `finish_bps`."""

    must_bps: Floats
    spare_bps: Floats
    """What each row could send on top of that."""
    finish_bps: Floats
    """The rate that empties a row by the slot's end, or by its deadline if that is sooner."""
    start_s: Floats
    """How long each row can still wait; at least zero."""
    at_risk: Flags
    free_bps: PerGroup
    """The capacity less the background, which no plan exceeds."""


def duty(batch: Batch, history: History, guarded: bool = True) -> Duty:
    """What the deadlines demand of this slot. Without the guard, they force only rows that are overdue."""
    cells, bits, deadline_s, link_bps = batch.cells, batch.bits, batch.deadline_s, batch.link_bps
    slot_s = cells.spread(batch.slot_s)
    ending = deadline_s <= slot_s * (1 + 1e-6)
    any_ending = np.count_nonzero(ending)
    span_s = slot_s
    if any_ending:
        span_s = np.where(deadline_s > INSTANT_S, np.minimum(deadline_s, slot_s), slot_s)
    finish_bps = batch.exact_bits / span_s
    want_bps = np.minimum(np.ceil(finish_bps), link_bps)
    able_bps = batch.within_link(want_bps, link_bps)

    free_bps = cells.most(batch.capacity_bps - history.last, 0.0) // 1
    delivered = 1.0 - history.shortfall
    usual_bps = cells.most(batch.capacity_bps - history.mean, 0.0)
    counted_bps = cells.most(CELL_SHARE * usual_bps - history.swing, LEAST_CELL_SHARE * usual_bps) * delivered
    usable_bps = np.minimum(
        link_bps * cells.spread((1.0 - history.fading) * delivered), cells.spread(counted_bps)
    )
    usable_bps += _TRICKLE_BPS
    horizon_s = cells.spread(batch.slot_s * (1.0 + LEAD_SLOTS * history.shortfall))

    def schedule(bits: Floats, deadline_s: Floats, able_bps: Floats) -> tuple[Floats, Floats, Floats]:
        """When each row must start and end, counted from the horizon, and the rate that this forces now."""
        start_s, end_s = _as_late_as_possible(batch, bits, deadline_s - horizon_s, usable_bps)
        must_bps = np.minimum(np.maximum(np.ceil(start_s * usable_bps / -slot_s), ZERO), able_bps)
        return start_s, end_s, np.where(ending, able_bps, must_bps) if any_ending else must_bps

    start_s, end_s, must_bps = schedule(bits, deadline_s, able_bps)
    wait_s = start_s + slot_s
    if not guarded:
        must_bps = able_bps * (deadline_s <= 0)
        late = (bits > link_bps * deadline_s) & (bits > 0)
        return Duty(
            must_bps, able_bps - must_bps, finish_bps, np.maximum(wait_s, ZERO), late, batch.capacity_bps
        )

    # If every row could be paced evenly from the next slot on, the cell is no constraint yet.
    pace_bps = np.ceil(np.minimum(bits / np.maximum(end_s, INSTANT_S), link_bps))
    crowded = cells.total(pace_bps) > cells.least(counted_bps, free_bps)
    behind = wait_s < ZERO
    if not (np.count_nonzero(behind) or cells.any(crowded)):
        return Duty(must_bps, able_bps - must_bps, finish_bps, wait_s, behind, free_bps)

    outlook_bps = batch.capacity_bps - cells.least(history.last, history.mean)
    lost = overload.lost_rows(batch, outlook_bps, crowded)
    if np.count_nonzero(lost):
        able_bps = batch.within_link(want_bps * ~lost, link_bps)
        start_s, end_s, must_bps = schedule(bits * ~lost, np.where(lost, LARGEST, deadline_s), able_bps)
        wait_s = (start_s + slot_s) * ~lost
    early_bps = 0.0 * free_bps
    if cells.any(crowded):
        early_bps = crowded * overload.early_bps(batch, start_s, end_s, usable_bps, counted_bps)
    spare_bps = able_bps - must_bps
    if np.count_nonzero(lost) or cells.any(crowded | (cells.total(must_bps) > free_bps)):
        must_bps, spare_bps = overload.triage(batch, want_bps, must_bps, early_bps, lost, ending, free_bps)
    at_risk = lost | (ending & (must_bps < finish_bps * (1 - 1e-9)))
    return Duty(must_bps, spare_bps, finish_bps, np.maximum(wait_s, ZERO), at_risk, free_bps)


def _as_late_as_possible(
    batch: Batch, bits: Floats, due_s: Floats, rate_bps: Floats
) -> tuple[Floats, Floats]:
    """When each row starts and ends if its UE sends at `rate_bps`, in deadline order, at the last moment.

    With C_j the UE's bits up to and including row j:  start_j = min over k ≥ j of (due_k − (C_k − C_j−1) / rate).
    """
    takes_s = bits / rate_bps
    start_s = due_s - takes_s
    if batch.ues is not None:
        ahead_s = batch.ues.before(bits) / rate_bps
        start_s = batch.ues.least_onwards(start_s - ahead_s) + ahead_s
    return start_s, start_s + takes_s
