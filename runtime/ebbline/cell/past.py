"""A cell's last slot, and what its rows show to have been sent since."""

from math import floor

import numpy as np

from ebbline.arrays import Floats
from ebbline.cell.history import History
from ebbline.cell.ledger import Ledger
from ebbline.cell.slot import Slot
from ebbline.cell.state import LARGEST

UE, BITS, DEADLINE, RATE, FIRST_BITS, TOLERANCE = 0, 1, 2, 3, 4, 5
COLUMNS = 6
"""The columns of `Past.rows`."""

DRIFT = 0.02
"""A row keeps its first size and tolerance while its deadline moves by less than this share of that tolerance."""


class Past:
    """One planned slot of one cell. It never changes."""

    time_s: float
    slot_s: float
    rows: Floats
    """A line for each row, in the slot's order. They take a fourth of the memory that the rows themselves would."""
    granted_bps: float
    history: History
    ledger: Ledger


def past_of(slot: Slot, ledger: Ledger) -> Past:
    past = Past()
    past.time_s, past.slot_s, past.granted_bps = slot.time_s, slot.slot_s, slot.granted_bps
    past.history, past.ledger = slot.history, ledger
    past.rows = np.empty((len(slot.rows), COLUMNS))
    for place, row in enumerate(slot.rows):
        past.rows[place, UE] = row.link.ue
        past.rows[place, BITS] = row.bits
        past.rows[place, DEADLINE] = row.deadline_s
        past.rows[place, RATE] = row.rate_bps
        past.rows[place, FIRST_BITS] = row.first_bits
        past.rows[place, TOLERANCE] = row.tolerance_s
    return past


def recognise(past: Past, slot: Slot) -> None:
    """Give each row that was there before the size and tolerance that it first had."""
    kept, old, elapsed_s = past.rows, 0, slot.time_s - past.time_s
    for row in slot.rows:
        while old < len(kept) and kept[old, UE] <= row.link.ue:
            moved_s = row.deadline_s + elapsed_s - float(kept[old, DEADLINE])
            near_s = max(slot.slot_s / 2, DRIFT * float(kept[old, TOLERANCE]))
            if kept[old, UE] == row.link.ue and moved_s <= near_s:
                if moved_s >= -near_s:
                    row.first_bits = float(kept[old, FIRST_BITS]) + max(
                        row.bits - float(kept[old, BITS]), 0.0
                    )
                    row.tolerance_s = max(float(kept[old, TOLERANCE]), row.deadline_s)
                    old += 1
                break
            old += 1


def sent_since(past: Past, slot: Slot, roomless: bool) -> float:
    """What the rows have lost since `past`. Where a row has gone, no more than the grants count.

    Nothing of it counts if the slot was `roomless`, for rates are then only ceilings.

    Rows carry no name. One is taken for an earlier one of its UE whose deadline was within half a slot of its own.
    Both slots' rows are in order of UE and deadline, so one merge finds each set that are taken for one another.
    """
    kept, rows = past.rows, slot.rows
    elapsed_s = min(slot.time_s - past.time_s, LARGEST)
    rounding_s = 1e-4 * slot.slot_s
    old = new = gone = 0
    sent_bits = lost_bits = granted_bits = set_ue = set_due_s = 0.0
    while old < len(kept) or new < len(rows):
        from_past = old < len(kept)
        ue = due_s = 0.0
        if from_past:
            ue, due_s = float(kept[old, UE]), max(float(kept[old, DEADLINE]) - elapsed_s, 0.0)
        if new < len(rows):
            row = rows[new]
            row_due_s = max(row.deadline_s, 0.0)  # all overdue rows are alike
            if not from_past or row.link.ue < ue or (row.link.ue == ue and row_due_s < due_s - rounding_s):
                from_past, ue, due_s = False, row.link.ue, row_due_s
        if ue != set_ue or due_s - set_due_s >= slot.slot_s / 2:
            sent_bits += _counted(lost_bits, granted_bits, gone)
            lost_bits, granted_bits, gone = 0.0, 0.0, 0
        set_ue, set_due_s = ue, due_s
        if from_past:
            lost_bits += float(kept[old, BITS])
            granted_bits += 0.0 if roomless else floor(float(kept[old, RATE]) * elapsed_s + 0.5)
            old, gone = old + 1, gone + 1
        else:
            lost_bits -= row.bits
            new, gone = new + 1, gone - 1
    return sent_bits + _counted(lost_bits, granted_bits, gone)


def _counted(lost_bits: float, granted_bits: float, gone: int) -> float:
    return max(min(lost_bits, granted_bits) if gone > 0 else lost_bits, 0.0)
