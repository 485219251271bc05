"""The last-moment schedule: each UE's rows laid out on its link as late as they can go, and what that asks of the cell.

Times count from the end of this slot. A row sends at `usable_bps` from `start_s` to `end_s`, and D(t) is what all
the rows send by t. No schedule sends less by t, so the rows fit a cell of rate C just when D(t) ≤ C·t for every t.
"""

from math import ceil

from ebbline.cell.allocator import in_order, wished_bps, within_links
from ebbline.cell.slot import Row, Slot, sort

NEVER_S = 1e30

_HALVINGS = 14
"""`_pull_forward` looks for its moment in this many steps, and gives what they leave over by least laxity."""


def lay_out(rows: list[Row]) -> None:
    """Move each row's `end_s` up to where its UE's next row starts, and find its `start_s`."""
    link, next_start_s = None, NEVER_S
    for row in reversed(rows):
        if row.link is not link:
            link, next_start_s = row.link, NEVER_S
        row.end_s = min(row.end_s, next_start_s)
        row.start_s = next_start_s = row.end_s - row.load_bits / row.usable_bps


def bits_by(row: Row, time_s: float) -> float:
    """What the row's schedule has sent by `time_s`."""
    return min(max(time_s - row.start_s, 0.0) * row.usable_bps, row.load_bits)


def _total_by(rows: list[Row], time_s: float) -> float:
    total_bits = 0.0
    for row in rows:
        total_bits += bits_by(row, time_s)
    return total_bits


def pressing(rows: list[Row], cell_bps: float) -> list[Row]:
    """The rows that start while the cell may still be short. Often these are few, and they spare a sort of all.

    D never falls, so if it fits at T it also fits from D(T) / C to T.
    """
    horizon_s = NEVER_S
    for _ in range(6):
        due_bits = _total_by(rows, horizon_s)
        if due_bits >= cell_bps * horizon_s:
            break
        horizon_s = due_bits / cell_bps
        rows = [row for row in rows if row.start_s < horizon_s]
    return rows


def short_bits(rows: list[Row], cell_bps: float) -> float:
    """What must be sent in this slot so that the rest fits the cell: the most by which D(t) passes C·t."""
    if not rows:
        return 0.0
    demand = Demand(rows)
    most_bits = demand.bits
    while demand.advance():
        most_bits = max(most_bits, demand.bits - cell_bps * demand.time_s)
    return most_bits


class Demand:
    """D(t), followed from t = 0 through the end of each row in turn, which is where D(t) − C·t has its peaks."""

    def __init__(self, rows: list[Row]) -> None:
        self.starting, self._ending = rows.copy(), rows.copy()
        self.started = self._ended = 0
        self.time_s = self._rate_bps = 0.0
        self.bits = _total_by(rows, 0.0)
        self._sort()

    def _sort(self) -> None:
        for row in self.starting:
            row.rank = row.start_s
        sort(self.starting)
        for row in self._ending:
            row.rank = row.end_s
        sort(self._ending)

    def advance(self) -> bool:
        """Move to the end of the next row, if there is one."""
        if self._ended == len(self._ending):
            return False
        row = self._ending[self._ended]
        while self.started < len(self.starting):
            other = self.starting[self.started]
            if other.start_s > row.end_s:
                break
            self._run_to(other.start_s)
            self._rate_bps += other.usable_bps
            self.started += 1
        self._run_to(row.end_s)
        self._rate_bps -= row.usable_bps
        self._ended += 1
        return True

    def drop(self, row: Row) -> None:
        """Take out a row that has started."""
        self.bits -= bits_by(row, self.time_s)
        if row.end_s > self.time_s:
            self._rate_bps -= row.usable_bps
            row.usable_bps = 0.0

    def _run_to(self, time_s: float) -> None:
        if time_s > self.time_s:
            self.bits += self._rate_bps * (time_s - self.time_s)
            self.time_s = time_s


def force(slot: Slot, rows: list[Row], missing_bits: float) -> None:
    """Grant what the schedule has in this slot, and pull forward the rest of its `short_bits`, as far as they fit."""
    early_bps: float = ceil((missing_bits - _total_by(rows, 0.0)) / slot.slot_s - 1e-3)
    left_bps = slot.free_bps - slot.forced_bps
    due_bps = _wish_until(rows, 0.0, slot.slot_s)
    if due_bps > left_bps:
        slot.forced_bps += _pull_forward(rows, left_bps, slot.slot_s)
        return
    for row in rows:
        early_bps -= max(row.rate_bps - ceil(bits_by(row, 0.0) / slot.slot_s), 0.0)  # pulled forward already
        row.grant(row.wish_bps)
    slot.forced_bps += due_bps + _pull_forward(rows, min(early_bps, left_bps - due_bps), slot.slot_s)


def _pull_forward(rows: list[Row], total_bps: float, slot_s: float) -> float:
    """Grant up to `total_bps` more, as the schedule's earliest bits. That lowers D(t) most, at every t at once."""
    if total_bps <= 0:
        return 0.0
    granted_bps = 0.0
    if _wish_until(rows, NEVER_S, slot_s) > total_bps:
        early_s, late_s = -slot_s, slot_s
        while _wish_until(rows, early_s, slot_s) > total_bps:
            early_s, late_s = 4.0 * early_s, early_s
        while _wish_until(rows, late_s, slot_s) <= total_bps:
            early_s, late_s = late_s, 4.0 * late_s
        for _ in range(_HALVINGS):
            middle_s = 0.5 * (early_s + late_s)
            if _wish_until(rows, middle_s, slot_s) > total_bps:
                late_s = middle_s
            else:
                early_s = middle_s
        granted_bps = _wish_until(rows, early_s, slot_s)
        for row in rows:
            row.grant(row.wish_bps)
        _wish_until(rows, late_s, slot_s)
    for row in rows:
        row.rank = row.start_s
    return granted_bps + in_order(rows, total_bps - granted_bps)


def _wish_until(rows: list[Row], time_s: float, slot_s: float) -> float:
    """Wish to send in this slot what the schedule sends by `time_s`, as far as links allow. Returns the total."""
    for row in rows:
        row.wish_bps = max(min(ceil(bits_by(row, time_s) / slot_s), row.want_bps) - row.rate_bps, 0.0)
    within_links(rows)
    return wished_bps(rows)
