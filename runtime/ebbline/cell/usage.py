"""How much of a reported load was managed. Devices do not always use a grant, so their rows have to show it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ebbline.cell import ledger
from ebbline.cell.batch import Batch
from ebbline.cell.groups import ZERO, Groups, PerGroup
from ebbline.cell.memory import Slot
from ebbline.cell.state import LARGEST, CellState, Floats, Ints

_TICKS = 16
"""Rows carry no name. One is taken for an earlier one of its UE whose deadline was within half a slot of its
own, and deadlines are compared in this many ticks to the slot."""

_NEAR = np.array(_TICKS // 2, np.uint64)
_SHORTEST_TICK_S = 2e-6  # the longest deadline's ticks then fit 64 bits
_UE_STRIDE, _CELL_STRIDE = np.array(0x9E3779B97F), 0x2545F4914F6CDD1D
"""Odd numbers that keep the ticks of any two UEs far apart, and UEs with nearby numbers in their order."""


def is_unsaid(state: CellState, past: Slot | None) -> bool:
    """Whether the rows have to show what was sent in the last slot."""
    if past is None or state.time_s <= past.time_s:
        return False
    return (
        state.managed_bps is None or bool(state.load_age_s) or state.load_window_s not in (None, state.slot_s)
    )


def split(
    state: CellState, past: Slot | None, sent_bits: float
) -> tuple[tuple[float, float, float], ledger.Ledger]:
    """The last slot's background, what its plan allowed and what was sent, in bit/s; and the cell's ledger.

    `sent_bits` is what the rows show, and counts only where that `is_unsaid`.
    """
    capacity_bps = min(state.capacity_bps, LARGEST)
    managed_bps, entries = state.managed_bps, past.ledger if past else ()
    granted_bps = sent_bps = 0.0
    if past and state.time_s > past.time_s:
        granted_bps, elapsed_s = past.granted_bps, state.time_s - past.time_s
        sent_bps = min(sent_bits / elapsed_s if is_unsaid(state, past) else managed_bps or 0.0, capacity_bps)
        window_s, age_s = state.load_window_s or state.slot_s, state.load_age_s or 0.0
        if entries or age_s or window_s != state.slot_s:
            entries = entries or ((past.time_s, 0.0),)
            entries = ledger.entered(entries, state.time_s, sent_bps * elapsed_s, window_s + age_s)
            if managed_bps is None:
                managed_bps = ledger.mean_bps(entries, state.time_s - age_s, window_s)
    unmanaged_bps = min(state.load_bps, capacity_bps) - (sent_bps if managed_bps is None else managed_bps)
    return (max(unmanaged_bps, 0.0), granted_bps, sent_bps), entries


def kept_rows(batch: Batch, rate_bps: Floats) -> Floats:
    """`Slot.rows`, from the rates as they were given out."""
    return np.array((batch.bits, batch.deadline_s, rate_bps[batch.given]))


def sent_in_one(batch: Batch, past: Slot) -> float:
    """The bits that a lone cell's rows have lost since its last slot."""
    if not len(past.ue):
        return 0.0
    owner = np.concatenate((past.ue, batch.ue)) * _UE_STRIDE
    tick_s = max(batch.slot_s / _TICKS, _SHORTEST_TICK_S)
    bits = _lost(owner, past.rows, batch, min(batch.time_s - past.time_s, LARGEST), tick_s)[1]
    return float(np.add.reduce(bits))


def sent_in_many(batch: Batch, pasts: Sequence[Slot | None]) -> PerGroup:
    """`sent_in_one` for each cell, with the rows of all matched at once."""
    earlier = Groups(np.array([len(past.ue) if past else 0 for past in pasts]))
    if not len(earlier.index):
        return np.zeros(len(pasts))
    known = [past for past in pasts if past]
    cell = np.concatenate((earlier.index, batch.cells.index))
    owner = np.concatenate([*[past.ue for past in known], batch.ue]) * _UE_STRIDE + cell * _CELL_STRIDE
    elapsed_s = (batch.time_s - [past.time_s if past else 0.0 for past in pasts]).clip(0.0, LARGEST)
    tick_s = np.maximum(batch.slot_s / _TICKS, _SHORTEST_TICK_S)
    rows = np.concatenate([past.rows for past in known], 1)
    sets, bits = _lost(owner, rows, batch, earlier.spread(elapsed_s), tick_s[cell])
    cell_of_set = np.zeros(len(bits), np.int64)
    cell_of_set[sets] = cell
    return np.bincount(cell_of_set, bits, len(pasts))


def _lost(owner: Ints, rows: Floats, batch: Batch, elapsed_s: Any, tick_s: Any) -> tuple[Ints, Floats]:
    """What an earlier slot's `rows` have lost by `batch`. Where a row has gone, no more than the grants count.

    `owner` has the earlier rows first, and then the batch's.

    Returns:
        A number for each of those, the same for rows that are taken for one another; and the bits that each
        such set lost.
    """
    had_bits, was_due_s, rate_bps = rows[0], rows[1], rows[2]
    due_s = np.concatenate((was_due_s - elapsed_s, batch.deadline_s))
    keys = owner + (np.maximum(due_s, ZERO) / tick_s).astype(np.int64)  # all overdue rows are alike
    order = keys.argsort(kind="stable")  # mostly just a merge, as each slot's rows are in order
    keys = keys[order]
    apart = (keys[1:] - keys[:-1]).view(np.uint64) >= _NEAR
    sets = np.zeros(len(keys), np.int64)
    sets[order[1:]] = np.add.accumulate(apart.astype(np.int64))
    count, then, now = sets.item(order.item(-1)) + 1, sets[: len(had_bits)], sets[len(had_bits) :]

    lost = np.bincount(then, had_bits, count) - np.bincount(now, batch.bits, count)
    most = np.bincount(then, np.rint(rate_bps * elapsed_s), count)
    most[np.bincount(now, None, count) >= np.bincount(then, None, count)] = np.inf
    return sets, np.minimum(np.maximum(lost, ZERO), most)
