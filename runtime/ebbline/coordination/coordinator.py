"""Plans for a site where each device knows only its own uploads, and the load comes from somewhere else."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol

from ebbline import checks
from ebbline.cell.allocator import HOLD
from ebbline.cell.state import LARGEST, CellPlan, CellState
from ebbline.coordination.grants import Grant
from ebbline.coordination.roster import UNPLANNED_VALID_S, Roster
from ebbline.coordination.uploads import Key, Name, Report
from ebbline.errors import EbblineError, LimitError, StateError
from ebbline.limits import MAX_REMEMBERED, MAX_ROWS
from ebbline.log import Logger, default_logger
from ebbline.throttle import Throttle

REPORTS_PER_S = 2000
"""Grants last longer as uploads grow in number, so that their reports come no faster than this."""

IDLE_CELL_S = 600.0
"""A cell that nothing has been heard of for this long, in real time, is forgotten with its uploads."""


class _Controller(Protocol):
    def decide(self, state: CellState, /) -> CellPlan: ...


class Coordinator:
    """Keeps the rows that devices report, plans on each load, and tells each device its part.

    It stores nothing that the next reports do not rebuild, and may be shared between threads.

    Args:
        controller: A `CellController`, or anything else with its `decide`.
        logger: A structlog logger, which is told of a cell that has uploads and no load. By default, the
            standard `ebbline` logger.
        clock: Real time, in seconds.
    """

    def __init__(
        self,
        controller: _Controller,
        *,
        logger: Logger | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not hasattr(controller, "decide"):
            raise EbblineError(f"controller is {checks.shown(controller)}; it must be a CellController")
        self._throttle = Throttle(logger or default_logger())
        self._controller = controller
        self._clock = clock
        self._lock = threading.Lock()
        self._rosters: OrderedDict[Name, Roster] = OrderedDict()  # the longest silent first
        self._homes: dict[Key, Roster] = {}  # where each upload last reported
        self._uploads = 0

    def load(self, state: CellState) -> CellPlan:
        """Plan the slot that `state` begins. Its rows are the uploads, in the order of their reports."""
        if not isinstance(state, CellState):
            raise StateError(f"state is {checks.shown(state)}; it must be a CellState")
        if len(state.ue):
            raise StateError(f"ue has {len(state.ue):,} rows; a load has none, since devices report them")
        with self._lock:
            real_s = self._clock()
            roster = self._roster(state.cell, real_s)
            current = roster.advance(state, real_s)
            self._forget(roster, roster.silent(real_s, thorough=True))
            return roster.plan(state, self._controller.decide, keep=current)

    def upload(
        self,
        *,
        cell: Name,
        ue: Name,
        content: Name,
        remaining_bytes: float,
        deadline_s: float,
        link_bps: float | None = None,
    ) -> Grant:
        """Report one upload, and learn how fast it may go. Report 0 bytes when it is done.

        Args:
            cell: The cell that the device is in now.
            ue: The device. Its uploads share its link.
            content: Tells this upload from the device's others.
            remaining_bytes: What is left to send.
            deadline_s: When it is due, from now. Zero or less is overdue.
            link_bps: What the device could send. None: estimate it from the upload's progress.
        """
        cell = checks.name("cell", cell)
        key = checks.name("ue", ue), checks.name("content", content)
        report = Report(
            min(checks.number("remaining_bytes", remaining_bytes), LARGEST),
            max(-LARGEST, min(checks.number("deadline_s", deadline_s, -math.inf), LARGEST)),
            None if link_bps is None else min(checks.number("link_bps", link_bps), LARGEST),
        )
        with self._lock:
            real_s = self._clock()
            roster = self._roster(cell, real_s)
            self._forget(roster, roster.silent(real_s, thorough=False))
            if key not in roster.uploads:
                if report.remaining_bytes and len(roster.uploads) >= MAX_ROWS:
                    raise LimitError(
                        f"cell {checks.shown(cell)} has {MAX_ROWS:,} uploads, which is the limit"
                    )
                self._hand_over(key, report)
                self._uploads += 1
            self._homes[key] = roster
            upload = roster.report(key, report, real_s)
            if not report.remaining_bytes:
                self._forget(roster, [key])
                return Grant(HOLD, 0.0, False, UNPLANNED_VALID_S)
            if roster.stale(upload.at_s):  # its feed has stopped, or spells the cell's name otherwise
                self._throttle.warning("cell_unfed", cell=cell, effect="its uploads are paced evenly")
            return roster.grant(key[0], upload, self._uploads / REPORTS_PER_S)

    def _roster(self, cell: Name, real_s: float) -> Roster:
        roster = self._rosters.get(cell)
        if roster is None:
            roster = self._rosters[cell] = Roster(real_s)
        self._rosters.move_to_end(cell)
        roster.heard_s = real_s
        while True:
            oldest = next(iter(self._rosters.values()))
            idle = real_s - oldest.heard_s > max(IDLE_CELL_S, oldest.silence_s())
            if not idle and len(self._rosters) <= MAX_REMEMBERED:
                return roster
            self._forget(oldest, list(oldest.uploads))
            self._rosters.popitem(last=False)

    def _forget(self, roster: Roster, keys: list[Key]) -> None:
        for key in keys:
            roster.remove(key)
            self._uploads -= 1
            if self._homes.get(key) is roster:
                del self._homes[key]

    def _hand_over(self, key: Key, report: Report) -> None:
        """Take an upload from the cell that it has left.

        Two cells may each have a "camera-1", so besides the name, the report must carry on from the last.
        """
        if (home := self._homes.get(key)) is None:
            return
        last = home.uploads[key]
        countdown_s = last.report.deadline_s - report.deadline_s
        carries_on = (
            report.remaining_bytes <= last.report.remaining_bytes and 0 <= countdown_s <= home.silence_s()
        )
        if carries_on and (report != last.report or last.planned_bps is not None):
            self._forget(home, [key])
