"""A cell's last slot, and what its rows show to have been sent since."""

from math import floor

import numpy as np

from ebbline.cell.history import History
from ebbline.cell.ledger import Ledger
from ebbline.cell.slot import Slot
from ebbline.cell.state import LARGEST, Floats

_TICKS = 16.0
"""Rows carry no name. One is taken for an earlier one of its UE whose deadline was within half a slot of its
own, and deadlines are compared in this many ticks to the slot."""

UE, BITS, DEADLINE, RATE = 0, 1, 2, 3
"""The columns of `Past.rows`."""


class Past:
    """One planned slot of one cell. It never changes."""

    time_s: float
    slot_s: float
    rows: Floats
    """A line for each row, in the slot's order. They take a fifth of the memory that the rows themselves would."""
    granted_bps: float
    history: History
    ledger: Ledger


def past_of(slot: Slot, ledger: Ledger) -> Past:
    past = Past()
    past.time_s, past.slot_s, past.granted_bps = slot.time_s, slot.slot_s, slot.granted_bps
    past.history, past.ledger = slot.history, ledger
    past.rows = np.empty((len(slot.rows), 4))
    for place, row in enumerate(slot.rows):
        past.rows[place, UE] = row.link.ue
        past.rows[place, BITS] = row.bits
        past.rows[place, DEADLINE] = row.deadline_s
        past.rows[place, RATE] = row.rate_bps
    return past


def sent_since(past: Past, slot: Slot) -> float:
    """What the rows have lost since `past`. Where a row has gone, no more than the grants count.

    Both slots' rows are in order of UE and deadline, so one merge finds each set that are taken for one another.
    """
    kept, rows = past.rows, slot.rows
    elapsed_s, tick_s = min(slot.time_s - past.time_s, LARGEST), max(slot.slot_s / _TICKS, 2e-6)
    old = new = gone = 0
    sent_bits = lost_bits = granted_bits = set_ue = set_tick = 0.0
    while old < len(kept) or new < len(rows):
        from_past = old < len(kept)
        ue = tick = 0.0
        if from_past:
            ue, tick = float(kept[old, UE]), floor(max(float(kept[old, DEADLINE]) - elapsed_s, 0.0) / tick_s)
        if new < len(rows):
            row = rows[new]
            row_tick = floor(max(row.deadline_s, 0.0) / tick_s)  # all overdue rows are alike
            if not from_past or row.link.ue < ue or (row.link.ue == ue and row_tick < tick):
                from_past, ue, tick = False, row.link.ue, row_tick
        if ue != set_ue or tick - set_tick >= _TICKS / 2:
            sent_bits += _counted(lost_bits, granted_bits, gone)
            lost_bits, granted_bits, gone = 0.0, 0.0, 0
        set_ue, set_tick = ue, tick
        if from_past:
            lost_bits += float(kept[old, BITS])
            granted_bits += floor(float(kept[old, RATE]) * elapsed_s + 0.5)
            old, gone = old + 1, gone + 1
        else:
            lost_bits -= row.bits
            new, gone = new + 1, gone - 1
    return sent_bits + _counted(lost_bits, granted_bits, gone)


def _counted(lost_bits: float, granted_bits: float, gone: int) -> float:
    return max(min(lost_bits, granted_bits) if gone > 0 else lost_bits, 0.0)
