"""What the controller keeps of each cell between slots, and the rules for when a state follows on from it."""

from collections import OrderedDict

from ebbline.cell.past import Past
from ebbline.cell.profiles import Profiles
from ebbline.cell.slot import Slot
from ebbline.limits import MAX_REMEMBERED

MAX_GAP_SLOTS = 30
"""After a longer silence, the history says nothing about the cell any more."""

MAX_STALE_STATES = 3
"""This many states in a row that run forward but lie in the past show that the clock was set back."""

MAX_KEPT_ROWS = 8_000_000
"""Rows and ledger entries over all cells, about 300 MB. Past it, too, the longest silent cell is forgotten."""


class Remembered:
    """All that is known of one cell.

    Attributes:
        before: What `newest` followed on from, for when it is sent again.
    """

    def __init__(self, newest: Past, before: Past | None) -> None:
        self.newest, self.before = newest, before
        self.stale_states, self.stale_time_s = 0, 0.0

    def weight(self) -> int:
        earlier_rows = 0 if self.before is None else len(self.before.rows)
        return (
            len(self.newest.rows)
            + earlier_rows
            + 2 * len(self.newest.ledger)
            + 6 * len(self.newest.history.outages)
        )


class Memory:
    def __init__(self) -> None:
        self._cells: OrderedDict[str | int, Remembered] = OrderedDict()
        self._weight = 0
        self.profiles = Profiles()

    def get(self, name: str | int) -> Remembered | None:
        return self._cells.get(name)

    def recall(self, name: str | int, slot: Slot) -> tuple[Past | None, bool]:
        """What `slot` follows on from, if anything, and whether it is to be remembered."""
        cell = self.get(name)
        if cell is None:
            return None, True
        elapsed_s = slot.time_s - cell.newest.time_s
        if elapsed_s < 0:
            if slot.time_s != cell.stale_time_s or not cell.stale_states:
                cell.stale_states = cell.stale_states + 1 if slot.time_s > cell.stale_time_s else 1
                cell.stale_time_s = slot.time_s
            if cell.stale_states >= MAX_STALE_STATES:
                return None, True
            return cell.newest if slot.slot_s == cell.newest.slot_s else None, False
        past = cell.newest if elapsed_s else cell.before
        if past is None or past.slot_s != slot.slot_s or elapsed_s > MAX_GAP_SLOTS * slot.slot_s:
            return None, True
        return past, True

    def remember(self, name: str | int, cell: Remembered) -> None:
        self.forget(name)
        self._cells[name] = cell
        self._weight += cell.weight()
        while len(self._cells) > MAX_REMEMBERED or self._weight > MAX_KEPT_ROWS:
            self.forget(next(iter(self._cells)))

    def forget(self, name: str | int) -> None:
        cell = self._cells.pop(name, None)
        if cell is not None:
            self._weight -= cell.weight()
