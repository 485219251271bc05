"""What devices really sent, worked out from how their rows shrank: they do not always use a grant."""

from typing import NamedTuple

import numpy as np

from ebbline.cell.state import Flags, Floats, Ints

_TICKS = 16
"""Rows carry no name. One is taken for an earlier one of its UE whose deadline was within half a slot of its
own, and deadlines are compared in this many ticks to the slot."""

_UE_MIX, _CELL_MIX = np.int64(0x5851F42D4C957F2D), np.int64(0x2545F4914F6CDD1D)

Ledger = tuple[tuple[float, float], ...]
"""The bits sent under plans since the ledger began, by each of the last few slots' times."""

_LEDGER_ENTRIES = 256
"""A ledger keeps this many entries: past that it is thinned out, or its oldest are dropped."""


class Rows(NamedTuple):
    """The rows of some cells. `cell` indexes the arrays of `sent_bits`, and `columns` is a state's."""

    cell: Ints
    ue: Ints
    columns: Floats


def sent_bits(before: Rows, rate_bps: Floats, after: Rows, elapsed_s: Floats, slot_s: Floats) -> Floats:
    """For each cell, what its rows lost in between. A row that has gone is taken to have used its grant."""
    per_tick = _TICKS / slot_s
    waited_s = elapsed_s[before.cell]
    old = _keys(before, (before.columns[1] - waited_s) * per_tick[before.cell])
    new = _keys(after, after.columns[1] * per_tick[after.cell])
    had = before.columns[0] * 8.0
    had = np.where(_among(old, new), had, np.minimum(had, rate_bps * waited_s))
    has = after.columns[0] * 8.0 * _among(new, old)
    cells = len(slot_s)
    sent: Floats = np.maximum(
        np.bincount(before.cell, np.ceil(had), cells) - np.bincount(after.cell, np.ceil(has), cells), 0.0
    )
    return sent


def _keys(rows: Rows, ticks: Floats) -> Ints:
    """Numbers that are near each other only for rows of one UE and one deadline. All overdue rows are alike."""
    return (
        rows.ue * _UE_MIX
        + rows.cell * _CELL_MIX
        + np.minimum(np.maximum(ticks, 0.0), 2.0**40).astype(np.int64)
    )


def _among(keys: Ints, others: Ints) -> Flags:
    others = np.sort(others)
    return others.searchsorted(keys - _TICKS // 2) < others.searchsorted(keys + _TICKS // 2)


def entered(ledger: Ledger, time_s: float, bits: float, span_s: float) -> Ledger:
    """The ledger with one more slot. It reaches back at least twice `span_s`, once it has run that long."""
    if len(ledger) >= _LEDGER_ENTRIES:
        reaches = ledger[1][0] <= time_s - 2 * span_s
        ledger = ledger[1:] if reaches else (*ledger[:-1:2], ledger[-1])
    return (*ledger, (time_s, ledger[-1][1] + bits))


def mean_bps(ledger: Ledger, end_s: float, window_s: float) -> float:
    """The mean rate of what was sent in the window that ends at `end_s`."""
    times_s, totals = zip(*ledger, strict=True)
    first, last = np.interp((end_s - window_s, end_s), times_s, totals)
    return float(last - first) / window_s
