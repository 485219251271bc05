"""Earliest deadline first at full rate, with one rate a slot. It is followed when it is seen to keep every deadline.

It matters only when the cell is full and rows must use the partial slots in which they fall due.
"""

from math import ceil, floor

from ebbline.cell.slot import Row, Slot, sort

MOST_ROWS = 100
"""A trial takes time in the square of the rows. Among more, no one row's partial slot counts for much."""


def follow_earliest(slot: Slot, rows: list[Row], cell_bps: float) -> bool:
    """Grant the rows this plan's first slot, if it has them all in time. Nothing may have been granted yet."""
    if len(rows) > MOST_ROWS:
        return False
    turns = rows.copy()
    for row in turns:
        row.rank, row.load_bits = row.deadline_s, row.exact_bits
    sort(turns)
    in_time = _in_time(slot, turns, cell_bps)
    for row in turns:
        row.link.left_bps = row.link.bps
    if in_time:
        for row in turns:
            row.grant(min(row.want_bps, row.link.left_bps, slot.free_bps - slot.forced_bps))
            slot.forced_bps += row.rate_bps
    return in_time


def _in_time(slot: Slot, waiting: list[Row], cell_bps: float) -> bool:
    """Run the plan on the rows' `load_bits`. Slots in which no row ends are all alike, and are taken in one step."""
    now_s, slot_s = 0.0, slot.slot_s
    while waiting:
        left_bps = cell_bps if now_s else slot.free_bps
        slots = 1e18 if now_s else 1.0
        for row in waiting:
            row.link.left_bps = row.link.bps
        for row in waiting:
            if row.deadline_s - now_s <= 1e-6 * slot_s:
                return False
            finish_bps = ceil(row.load_bits / min(row.deadline_s - now_s, slot_s))
            row.wish_bps = min(finish_bps, row.link.left_bps, left_bps)
            row.link.left_bps -= row.wish_bps
            left_bps -= row.wish_bps
            if row.wish_bps > 0:
                slots = min(slots, max(floor(row.load_bits / (row.wish_bps * slot_s)) - 1.0, 1.0))
        for row in waiting:
            row.load_bits -= row.wish_bps * min(slots * slot_s, row.deadline_s - now_s)
        now_s += slots * slot_s
        waiting = [row for row in waiting if row.load_bits > 1e-3]
    return True
