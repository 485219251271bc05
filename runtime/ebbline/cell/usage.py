"""How much of a reported load was managed. Devices do not always use a grant, so their rows have to show it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ebbline.cell import ledger
from ebbline.cell.groups import PerGroup
from ebbline.cell.memory import Slot
from ebbline.cell.state import LARGEST, CellState, Floats, Ints

_TICKS = 16
"""Rows carry no name. One is taken for an earlier one of its UE whose deadline was within half a slot of its
own, and deadlines are compared in this many ticks to the slot."""

_UE_MIX, _CELL_MIX = np.int64(0x5851F42D4C957F2D), 0x2545F4914F6CDD1D


class Reading(NamedTuple):
    """A state's single values as the core takes them. The last three are of the slot that has just ended."""

    time_s: PerGroup
    slot_s: PerGroup
    capacity_bps: PerGroup
    target_bps: PerGroup
    background_bps: PerGroup
    granted_bps: PerGroup
    sent_bps: PerGroup


def readings(
    states: Sequence[CellState], pasts: Sequence[Slot | None]
) -> list[tuple[Reading, ledger.Ledger]]:
    """Each state's reading and its cell's ledger, given the slot that the state follows on from."""
    unsaid = {
        place: (state, past)
        for place, (state, past) in enumerate(zip(states, pasts, strict=True))
        if past
        and state.time_s > past.time_s
        and (state.managed_bps is None or state.load_age_s or state.load_window_s not in (None, state.slot_s))
    }
    sent = dict(zip(unsaid, _sent_bits(*zip(*unsaid.values(), strict=True)), strict=True)) if unsaid else {}
    return list(map(_reading, states, pasts, map(sent.get, range(len(states)))))


def _reading(state: CellState, past: Slot | None, sent_bits: float | None) -> tuple[Reading, ledger.Ledger]:
    time_s, slot_s, capacity_bps = state.time_s, min(state.slot_s, LARGEST), min(state.capacity_bps, LARGEST)
    managed_bps, entries = state.managed_bps, past.ledger if past else ()
    granted_bps = sent_bps = 0.0
    if past and time_s > past.time_s:
        granted_bps, elapsed_s = past.granted_bps, time_s - past.time_s
        sent_bps = min((managed_bps or 0.0) if sent_bits is None else sent_bits / elapsed_s, capacity_bps)
        window_s, age_s = state.load_window_s or state.slot_s, state.load_age_s or 0.0
        if entries or age_s or window_s != state.slot_s:
            entries = ledger.entered(
                entries or ((past.time_s, 0.0),), time_s, sent_bps * elapsed_s, window_s + age_s
            )
            if managed_bps is None:
                managed_bps = ledger.mean_bps(entries, time_s - age_s, window_s)
    background_bps = max(
        min(state.load_bps, capacity_bps) - (sent_bps if managed_bps is None else managed_bps), 0.0
    )
    return Reading(
        time_s, slot_s, capacity_bps, state.target_bps, background_bps, granted_bps, sent_bps
    ), entries


def _sent_bits(states: Sequence[CellState], pasts: Sequence[Slot]) -> list[float]:
    """For each cell, what its rows lost since its last slot."""
    ues = [*[past.ue for past in pasts], *[state._ids for state in states]]
    ue = np.concatenate(ues)
    if not len(ue):
        return [0.0] * len(states)
    columns = np.concatenate(
        [*[past.columns for past in pasts], *[state._columns for state in states]], axis=1
    )
    elapsed_s = [min(state.time_s - past.time_s, LARGEST) for state, past in zip(states, pasts, strict=True)]
    if len(states) == 1:
        return [
            _lost(ue * _UE_MIX, columns, pasts[0].rate_bps, elapsed_s[0], states[0].slot_s)[1].sum().item()
        ]
    cell = np.tile(np.arange(len(states)), 2).repeat(list(map(len, ues)))
    rate_bps = np.concatenate([past.rate_bps for past in pasts])
    slot_s = np.array([state.slot_s for state in states])[cell]
    owner = ue * _UE_MIX + cell * _CELL_MIX
    row, bits = _lost(owner, columns, rate_bps, np.array(elapsed_s)[cell[: len(rate_bps)]], slot_s)
    totals: list[float] = np.bincount(cell[row], bits, len(states)).tolist()
    return totals


def _lost(owner: Ints, columns: Floats, rate_bps: Floats, elapsed_s: Any, slot_s: Any) -> tuple[Ints, Floats]:
    """What rows lost between two slots. A row that has gone is taken to have used its grant.

    The earlier slot's rows come first, one for each `rate_bps`, and the later slot's follow. `owner` is far
    apart for any two UEs.

    Returns:
        For each set of rows that are taken for one another: one of those rows, and the bits that they lost.
    """
    earlier = len(rate_bps)
    due_s = columns[1].copy()
    due_s[:earlier] -= elapsed_s
    ticks = np.minimum(np.maximum(due_s * (_TICKS / slot_s), 0.0), 2.0**40)  # all overdue rows are alike
    keys = owner + ticks.astype(np.int64)
    order = keys.argsort()
    keys = keys[order]
    opens = np.ones(len(keys), bool)
    np.greater_equal((keys[1:] - keys[:-1]).view(np.uint64), _TICKS // 2, out=opens[1:])
    starts = opens.nonzero()[0]

    bits = np.zeros((3, len(keys)))  # had, was granted, and has
    np.multiply(columns[0, :earlier], 8.0, out=bits[0, :earlier])
    np.multiply(rate_bps, elapsed_s, out=bits[1, :earlier])
    np.maximum(columns[0, earlier:] * 8.0, 1.0, out=bits[2, earlier:])
    had, granted, has = np.add.reduceat(np.rint(bits.take(order, axis=1)), starts, axis=1)
    return order[starts], np.maximum(np.where(has > 0.0, had - has, np.minimum(had, granted)), 0.0)
