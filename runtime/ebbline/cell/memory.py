"""What the controller keeps of each cell between slots, and the rules for when a state follows on from it."""

from collections import OrderedDict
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
"""Rows and ledger entries over all cells, about 400 MB. Past it, too, the longest silent cell is forgotten."""


@dataclass(slots=True)
class Slot:
    """One planned slot of one cell."""

    time_s: float
    slot_s: float
    ue: Ints
    columns: Floats
    rate_bps: Floats
    granted_bps: float
    history: History
    ledger: Ledger


@dataclass(slots=True)
class _Cell:
    newest: Slot
    before: Slot | None
    """What `newest` followed on from, for when it is sent again."""
    weight: int
    stale_states: int = 0
    stale_time_s: float = 0.0


class Memory:
    def __init__(self) -> None:
        self._cells: OrderedDict[str | int, _Cell] = OrderedDict()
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

    def remember(
        self,
        state: CellState,
        before: Slot | None,
        rate_bps: Floats,
        granted_bps: float,
        history: History,
        ledger: Ledger,
    ) -> None:
        """Keep a planned slot. The rates are copied, since the caller gets them too."""
        cells, name = self._cells, state.cell
        slot = Slot(
            state.time_s,
            state.slot_s,
            state._ids,
            state._columns,
            rate_bps.copy(),
            granted_bps,
            history,
            ledger,
        )
        if old := cells.pop(name, None):
            self._weight -= old.weight
        weight = len(slot.ue) + 2 * len(slot.ledger) + (len(before.ue) if before else 0)
        cells[name] = _Cell(slot, before, weight)
        self._weight += weight
        while len(cells) > MAX_REMEMBERED or self._weight > MAX_KEPT_ROWS:
            self._weight -= cells.popitem(last=False)[1].weight
