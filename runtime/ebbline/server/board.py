"""Each cell's newest state and running counts, from which the status and the metrics are both read."""

import time
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from ebbline.cell.state import LARGEST, CellPlan, CellState
from ebbline.coordination.clock import FRESH_SLOTS
from ebbline.events import Activity
from ebbline.limits import MAX_REMEMBERED
from ebbline.progress import JITTER

FRESH_S = 5.0
"""A cell is unfed once it has had no load for `FRESH_SLOTS`, or this long if that is longer."""

FORGOTTEN_S = 7 * 86400.0
"""A silent cell is shown this long, so that a feed that died over a holiday is still seen to be dead."""


def is_over(state: CellState) -> bool:
    return state.load_bps > state.target_bps * (1 + JITTER * state.yields)


@dataclass(slots=True)
class Cell:
    """The counts are since the server started.

    Attributes:
        bare: Its rows come from a daemon, and are all that is known of its uploads.
        heard_s: When `state` came, on the monotonic clock.
        ended: Uploads by their outcome.
    """

    state: CellState
    plan: CellPlan
    bare: bool = False
    heard_s: float = 0.0
    over_target_s: float = 0.0
    over_target_bytes: float = 0.0
    ended: Counter[str] = field(default_factory=Counter)

    def silent_s(self) -> float:
        return time.monotonic() - self.heard_s

    def load_age_s(self) -> float:
        """How long ago the window of its newest load ended."""
        return self.silent_s() + (self.state.load_age_s or 0.0)

    def fed(self) -> bool:
        return self.silent_s() <= max(FRESH_S, FRESH_SLOTS * self.state.slot_s)


class Board:
    """It is written on the serving thread, and `cells` may be read on any.

    Attributes:
        ended: Uploads by their outcome, in all cells.
        ended_unfed: Those in cells that had no load. Devices choose such names, so none is kept.
    """

    def __init__(self) -> None:
        self.ended: Counter[str] = Counter()
        self.ended_unfed: Counter[str] = Counter()
        self._cells: OrderedDict[str | int, Cell] = OrderedDict()  # the longest silent first

    def cells(self) -> dict[str | int, Cell]:
        cells = dict(dict.items(self._cells))  # one step, to other threads
        return {name: cell for name, cell in cells.items() if cell.silent_s() < FORGOTTEN_S}

    def observe(self, activity: Activity) -> None:
        for state, plan, _, _, bare in activity.decided:
            if isinstance(state, CellState) and isinstance(plan, CellPlan):
                self._note(state, plan, bare)
        for upload in activity.ended:
            cell = self._cells.get(upload.cell)
            (cell.ended if cell else self.ended_unfed)[upload.outcome] += 1
            self.ended[upload.outcome] += 1

    def _note(self, state: CellState, plan: CellPlan, bare: bool) -> None:
        cell = self._cells.get(state.cell)
        if cell is None:
            cell = self._cells[state.cell] = Cell(state, plan, heard_s=time.monotonic())
            if len(self._cells) > MAX_REMEMBERED:
                self._cells.popitem(last=False)
        if is_over(state) and (state is cell.state or state.time_s != cell.state.time_s):
            slot_s = min(state.slot_s, LARGEST)
            cell.over_target_s += slot_s
            cell.over_target_bytes += min(state.load_bps - state.target_bps, LARGEST) * slot_s / 8
        cell.state, cell.plan, cell.bare, cell.heard_s = state, plan, bare, time.monotonic()
        self._cells.move_to_end(state.cell)
