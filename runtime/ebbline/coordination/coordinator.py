"""Plans for a site where each device knows only its own uploads, and the load comes from somewhere else."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Protocol

from ebbline import checks
from ebbline.cell.state import CellPlan, CellState
from ebbline.coordination.grants import Grant
from ebbline.coordination.roster import Roster
from ebbline.coordination.uploads import NO_GRANT, SILENT_S, Key, Report, Upload, checked_report
from ebbline.errors import EbblineError, LimitError, StateError
from ebbline.limits import MAX_OWNED_UPLOADS, MAX_REMEMBERED, MAX_ROWS
from ebbline.log import Logger
from ebbline.progress import EndedUpload, Name, Outcome, WaitingUpload
from ebbline.throttle import Throttle

REPORTS_PER_S = 2000
"""Grants last longer as uploads grow in number, so that their reports come no faster than this."""

IDLE_CELL_S = 600.0
"""A cell with no uploads is forgotten once its plan is stale by this long."""

SWEEP_S = 10.0
"""How often, in real time, all cells are searched for what can be forgotten."""

SAME_DUE_S = 2.0
"""Across a restart, an upload is known by its names and by falling due within this long of when it did."""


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
        on_ended: Is given each upload that ends, on the thread of the call that found it so.
    """

    def __init__(
        self,
        controller: _Controller,
        *,
        logger: Logger | None = None,
        clock: Callable[[], float] = time.monotonic,
        on_ended: Callable[[EndedUpload], object] | None = None,
    ) -> None:
        if not hasattr(controller, "decide"):
            raise EbblineError(f"controller is {checks.shown(controller)}; it must be a CellController")
        self._throttle = Throttle(logger)
        self._controller, self._clock, self._on_ended = controller, clock, on_ended
        self._lock = threading.Lock()
        self._rosters: OrderedDict[Name, Roster] = OrderedDict()  # the longest silent first
        self._newest: dict[Key, Upload] = {}  # of those that share a key, in several cells
        self._owned: dict[str, dict[Upload, None]] = {}  # by owner, the longest silent first
        self._uploads = 0
        self._earlier: dict[tuple[Name, Name, Name], EndedUpload] = {}  # by cell, UE and content
        self._ended: list[EndedUpload] = []  # not yet given to `on_ended`
        self._real_s = self._swept_s = clock()

    def load(self, state: CellState) -> CellPlan:
        """Plan the slot that `state` begins. Its rows are the uploads, in the order of their reports."""
        if not isinstance(state, CellState):
            raise StateError(f"state is {checks.shown(state)}; it must be a CellState")
        if len(state.ue):
            raise StateError(f"ue has {len(state.ue):,} rows; a load has none, since devices report them")
        with self._lock:
            self._tick()
            roster = self._roster(state.cell)
            plan = roster.plan(state, self._controller.decide, self._real_s)
            self._drop_lapsed(roster)
        self._announce()
        return plan

    def upload(
        self,
        *,
        cell: Name,
        ue: Name,
        content: Name,
        remaining_bytes: float,
        deadline_s: float,
        link_bps: float | None = None,
        time_s: float | None = None,
        abandoned: bool = False,
        owner: str | None = None,
    ) -> Grant:
        """Report one upload, and learn how fast it may go. Report 0 bytes when it is done.

        Args:
            cell: The cell that the device is in now.
            ue: The device. Its uploads share its link.
            content: Tells this upload from the device's others.
            remaining_bytes: What is left to send.
            deadline_s: When it is due, from now. Zero or less is overdue.
            link_bps: What the device could send. None: estimate it from the upload's progress.
            time_s: When the report was made, on the clock of the cell's loads. By default, now.
            abandoned: The device has given the upload up.
            owner: Who vouches for the report, such as a device's key. It touches only that owner's uploads.
        """
        cell = checks.name("cell", cell)
        key = (owner, checks.name("ue", ue)), checks.name("content", content)
        report = checked_report(remaining_bytes, deadline_s, link_bps)
        time_s = None if time_s is None else checks.number("time_s", time_s)
        if not isinstance(abandoned, bool):
            raise StateError(f"abandoned is {checks.shown(abandoned)}; it must be true or false")
        with self._lock:
            self._tick()
            if report.remaining_bytes and not abandoned:
                grant = self._report(cell, key, report, time_s)
            else:
                grant = NO_GRANT
                self._finish(cell, key, report, time_s, abandoned)
        self._announce()
        return grant

    def waiting(self) -> list[WaitingUpload]:
        """The uploads of every cell, but for those that have fallen silent."""
        with self._lock:
            return [upload for roster in self._rosters.values() for upload in roster.waiting(self._clock())]

    def expire(self) -> None:
        """Give up the uploads that have been silent for too long. `load` and `upload` do so too."""
        with self._lock:
            self._tick()
        self._announce()

    def resume(self, unfinished: Iterable[EndedUpload]) -> None:
        """Learn the sizes and starts of the uploads that waited before a restart, which no report repeats."""
        self._earlier = {(upload.cell, upload.device, upload.content): upload for upload in unfinished}

    def _report(self, cell: Name, key: Key, report: Report, time_s: float | None) -> Grant:
        (owner, _), _ = key
        moved = None
        if new := not self._known(cell, key):
            moved = self._left_behind(key, report)
            self._make_room(cell, None if moved else owner)
        roster = self._roster(cell, evict=owner is None)
        self._uploads += new
        if time_s is not None and owner is None:
            roster.clock.set_once(time_s, self._real_s)
        upload = roster.report(key, report, time_s, self._real_s)
        if moved and key in self._newest:
            self._remove(moved)
            upload.size_bytes, upload.late_bytes = moved.size_bytes, moved.late_bytes
            upload.start_s = upload.due_s - (moved.due_s - moved.start_s)
        elif self._earlier:  # not only at its first report, which may have waited for the server to start
            self._recall(upload, roster.clock.time_s(upload.due_s, self._real_s))
        self._newest[key] = upload
        if owner is not None:
            owned = self._owned.setdefault(owner, {})
            owned[upload] = owned.pop(upload, None)
        if roster.clock.stale(upload.at_s):  # its feed has stopped, or spells the cell's name otherwise
            self._throttle.warning("cell_unfed", cell=cell, effect="its uploads are paced evenly")
        return roster.grant(upload, self._uploads / REPORTS_PER_S)

    def _recall(self, upload: Upload, due_time_s: float) -> None:
        earlier = self._earlier.get((upload.cell, upload.ue, upload.content))
        if earlier and abs(due_time_s - earlier.due_s) < SAME_DUE_S:
            upload.size_bytes = max(upload.size_bytes, earlier.size_bytes)
            upload.start_s = min(upload.start_s, upload.due_s - (earlier.due_s - earlier.start_s))

    def _finish(self, cell: Name, key: Key, report: Report, time_s: float | None, abandoned: bool) -> None:
        if not (upload := self._known(cell, key) or self._left_behind(key, report)):
            return
        roster = self._rosters[upload.cell]
        claimed_s = roster.clock.reading(time_s if upload.cell == cell else None, self._real_s)
        end_s = max(upload.at_s, roster.clock.believed(claimed_s, self._real_s))
        # It may have been aiming early. A last report that only repeats the first one's deadline is not believed.
        due_s = end_s + report.deadline_s
        aimed_early = 0 < due_s - upload.due_s < upload.due_s - upload.start_s
        late_bytes = upload.left_when_due(0.0, end_s)
        if aimed_early and report.deadline_s:  # a count that stops at 0 says nothing
            overdue = -report.deadline_s / (end_s - upload.due_s) if report.deadline_s < 0 else 0.0
            late_bytes *= overdue
            upload.late_bytes *= overdue
            upload.due_s = due_s
        if abandoned:
            self._abandon(upload, end_s)
        else:
            roster.book(upload, 0.0, end_s)
            self._end(upload, end_s, round(late_bytes), "late" if round(late_bytes) else "in_time")

    def _known(self, cell: Name, key: Key) -> Upload | None:
        return self._rosters[cell].uploads.get(key) if cell in self._rosters else None

    def _left_behind(self, key: Key, report: Report) -> Upload | None:
        """The upload in another cell that `report` carries on from.

        Two cells may each have a "camera-1", so besides the name, its bytes and its deadline must follow on.
        """
        if (last := self._newest.get(key)) is None:
            return None
        clock, countdown_s = self._rosters[last.cell].clock, last.report.deadline_s - report.deadline_s
        most_s = clock.now(self._real_s) - last.heard_s + max(SILENT_S, 3 * clock.slot_s)
        follows = report.remaining_bytes <= last.report.remaining_bytes and 0 <= countdown_s <= most_s
        twin = report == last.report and last.heard_s >= clock.start_s
        return last if follows and not twin else None

    def _make_room(self, cell: Name, owner: str | None) -> None:
        """Refuse a new upload that would pass a limit, unless a silent one can be given up for it."""
        if owner is not None and len(owned := self._owned.get(owner, {})) >= MAX_OWNED_UPLOADS:
            self._give_way(next(iter(owned)), f"this key has {MAX_OWNED_UPLOADS:,} uploads")
        if cell in self._rosters and len(uploads := self._rosters[cell].uploads) >= MAX_ROWS:
            self._give_way(
                next(iter(uploads.values())), f"cell {checks.shown(cell)} has {MAX_ROWS:,} uploads"
            )

    def _give_way(self, upload: Upload, full: str) -> None:
        clock = self._rosters[upload.cell].clock
        if not upload.silent(clock.now(self._real_s), clock.slot_s):
            raise LimitError(f"{full}, which is the limit")
        self._abandon(upload, upload.at_s)

    def _roster(self, cell: Name, *, evict: bool = True) -> Roster:
        if cell not in self._rosters:
            if len(self._rosters) >= MAX_REMEMBERED:
                if not evict:
                    raise LimitError(f"the server has {MAX_REMEMBERED:,} cells, which is the limit")
                oldest = next(iter(self._rosters.values()))
                for upload in list(oldest.uploads.values()):
                    self._abandon(upload, upload.at_s)
                self._rosters.pop(oldest.cell, None)
            self._rosters[cell] = Roster(cell, self._real_s)
        self._rosters.move_to_end(cell)
        return self._rosters[cell]

    def _tick(self) -> None:
        self._real_s = self._clock()
        if self._real_s - self._swept_s >= SWEEP_S:
            self._swept_s = self._real_s
            for roster in list(self._rosters.values()):
                self._drop_lapsed(roster)
                if not roster.uploads and roster.clock.stale(roster.clock.now(self._real_s) - IDLE_CELL_S):
                    self._rosters.pop(roster.cell, None)

    def _drop_lapsed(self, roster: Roster) -> None:
        now_s, slot_s = roster.clock.now(self._real_s), roster.clock.slot_s
        for upload in [upload for upload in roster.uploads.values() if upload.lapsed(now_s, slot_s)]:
            self._abandon(upload, upload.at_s)

    def _abandon(self, upload: Upload, end_s: float) -> None:
        self._end(upload, end_s, max(upload.late_bytes, upload.report.remaining_bytes), "abandoned")

    def _end(self, upload: Upload, end_s: float, late_bytes: float, outcome: Outcome) -> None:
        if self._on_ended:
            clock, link_bps = (
                self._rosters[upload.cell].clock,
                upload.report.link_bps or upload.link.proven_bps,
            )
            start_s, due_s, end_s = (
                clock.time_s(at_s, self._real_s) for at_s in (upload.start_s, upload.due_s, end_s)
            )
            figures = start_s, upload.size_bytes, due_s, end_s, late_bytes, outcome, link_bps or None
            self._ended.append(EndedUpload(upload.cell, upload.ue, upload.content, *figures))
        self._remove(upload)

    def _remove(self, upload: Upload) -> None:
        roster = self._rosters[upload.cell]
        roster.remove(upload)
        self._uploads -= 1
        if self._newest.get(upload.key) is upload:
            del self._newest[upload.key]
        if upload.owner is not None:
            del self._owned[upload.owner][upload]
            if not self._owned[upload.owner]:
                del self._owned[upload.owner]
        if not roster.uploads and not roster.clock.fed:
            del self._rosters[roster.cell]

    def _announce(self) -> None:
        """Call `on_ended` with the lock released, so that it may call back."""
        if self._ended and self._on_ended:
            with self._lock:
                ended, self._ended = self._ended, []
            for upload in ended:
                self._on_ended(upload)
