"""What the controller keeps of each cell between slots, and the rules for when a state follows on from it."""

from collections import OrderedDict
from copy import copy
from dataclasses import dataclass

from ebbline.cell.history import History
from ebbline.cell.ledger import Ledger
from ebbline.cell.state import CellState, Floats, Ints
from ebbline.limits import MAX_REMEMBERED

MAX_GAP_SLOTS = 30
"""After a longer silence, the history says nothing about the cell any more."""

MAX_STALE_STATES = 3
"""This many states in a row that run forward but lie in the past show that the clock was set back."""

MAX_KEPT_ROWS = 8_000_000
"""Rows and ledger entries over all cells, about 300 MB. Past it, too, the longest silent cell is forgotten."""


@dataclass(slots=True)
class Slot:
    """One planned slot of one cell."""

    time_s: float
    slot_s: float
    ue: Ints
    rows: Floats
    """(3, rows), in the batch's order: the bits left, the deadline, and the rate that was granted."""
    granted_bps: float
    history: History
    ledger: Ledger


@dataclass(slots=True)
class Remembered:
    """All that is known of one cell."""

    newest: Slot
    before: Slot | None
    """What `newest` followed on from, for when it is sent again."""
    weight: int = 0
    stale_states: int = 0
    stale_time_s: float = 0.0


class Memory:
    def __init__(self) -> None:
        self._cells: OrderedDict[str | int, Remembered] = OrderedDict()
        self._weight = 0

    def newest(self, cell: str | int) -> Slot | None:
        return self._cells[cell].newest if cell in self._cells else None

    def recall(self, state: CellState) -> tuple[Slot | None, bool]:
        """The slot that `state` follows on from, if any, and whether `state` is to be remembered."""
        cell = self._cells.get(state.cell)
        if cell is None:
            return None, True
        elapsed_s = state.time_s - cell.newest.time_s
        if elapsed_s < 0:
            if state.time_s != cell.stale_time_s or not cell.stale_states:
                cell.stale_states = cell.stale_states + 1 if state.time_s > cell.stale_time_s else 1
                cell.stale_time_s = state.time_s
            if cell.stale_states >= MAX_STALE_STATES:
                return None, True
            return cell.newest if state.slot_s == cell.newest.slot_s else None, False
        past = cell.newest if elapsed_s else cell.before
        if past is None or past.slot_s != state.slot_s or elapsed_s > MAX_GAP_SLOTS * state.slot_s:
            return None, True
        return past, True

    def snapshot(self, name: str | int) -> Remembered | None:
        """A copy of all that is known of a cell. Slots never change, so it shares them."""
        return copy(self._cells.get(name))

    def remember(self, name: str | int, cell: Remembered) -> None:
        cells = self._cells
        if old := cells.pop(name, None):
            self._weight -= old.weight
        cells[name] = cell
        cell.weight = (
            len(cell.newest.ue) + 2 * len(cell.newest.ledger) + (len(cell.before.ue) if cell.before else 0)
        )
        self._weight += cell.weight
        while len(cells) > MAX_REMEMBERED or self._weight > MAX_KEPT_ROWS:
            self._weight -= cells.popitem(last=False)[1].weight
