"""One cell's uploads, and the clock that ages them. There are no sockets here, and real time is passed in.

A `load` says what time it is and an `upload` does not. So the cell's clock is set by each load's `time_s`,
and runs on real time in between. Deadlines, silence and freshness are all measured on it.

Under a simulator, `time_s` outruns real time, and a report could come from anywhere in the slot. Two things
then place it. A known upload's `deadline_s` counts down, and so is a clock of its own. And its progress shows
whether the simulator reports as a slot ends and then applies the plan, or reports as a slot begins and
applies the grant.
"""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ebbline.cell.allocator import FORCED, HOLD
from ebbline.cell.memory import MAX_STALE_STATES
from ebbline.cell.state import LARGEST, CellPlan, CellState, Floats
from ebbline.coordination.bookings import Bookings
from ebbline.coordination.budget import Budget
from ebbline.coordination.grants import Grant, even_pace
from ebbline.coordination.uploads import Key, Name, Report, Upload

FRESH_SLOTS = 3
"""A plan is followed for this many slots, so that one or two lost loads change nothing."""

SILENT_S, SILENT_REPORTS = 15.0, 3
"""An upload is forgotten after this long, or this many missed reports, whichever is longer."""

LAPSED_S = 120.0
"""An upload that is back within this long was not gone, but reports seldom, and is planned for accordingly."""

UNPLANNED_VALID_S = 1.0
"""How soon a device asks again while there is no plan."""


class Roster:
    def __init__(self, real_s: float) -> None:
        self.uploads: OrderedDict[Key, Upload] = OrderedDict()  # the longest silent first
        self.heard_s = real_s
        self._time_s: float | None = None  # when the running slot began: by its load,
        self._start_s = 0.0  # on the cell's clock, which never goes back,
        self._real_start_s = real_s  # and in real time
        self._slot_s = UNPLANNED_VALID_S
        self._stragglers: list[float] = []  # the times of the last loads, if they ran forward in the past
        self._lapsed: OrderedDict[Key, float] = OrderedDict()  # when each silent upload last reported
        self._simulated = True  # until two loads show that `time_s` keeps to real time
        self._reports_first = True  # a simulator reports as the slot ends, and then applies the plan
        self._bookings = Bookings()
        self._budget: Budget | None = None

    def silence_s(self, period_s: float = 0.0) -> float:
        return max(SILENT_S, SILENT_REPORTS * max(self._slot_s, period_s))

    def stale(self, time_s: float) -> bool:
        """Whether `FRESH_SLOTS` have passed by `time_s` with no load."""
        return time_s - self._start_s > FRESH_SLOTS * self._slot_s

    def silent(self, real_s: float, *, thorough: bool) -> list[Key]:
        """The uploads that are to be forgotten. Unless `thorough`, it stops at the first that is not."""
        now_s, keys = self._now(real_s), []
        for key, upload in self.uploads.items():
            if now_s - upload.at_s > self.silence_s(max(upload.period_s, upload.valid_s)):
                keys.append(key)
                self._lapsed[key] = upload.at_s
            elif not thorough or now_s - upload.at_s <= SILENT_S:
                break
        while self._lapsed and now_s - next(iter(self._lapsed.values())) > LAPSED_S:
            self._lapsed.popitem(last=False)
        return keys

    def remove(self, key: Key) -> None:
        upload = self.uploads.pop(key)
        if self._budget:
            self._budget.release(upload)

    def advance(self, load: CellState, real_s: float) -> bool:
        """End the running slot, and set the clock by `load`. False for a straggler, which changes nothing."""
        step_s = None if self._time_s is None else load.time_s - self._time_s
        if step_s is not None and step_s < 0:
            self._stragglers = [*(time_s for time_s in self._stragglers if time_s < load.time_s), load.time_s]
            if len(self._stragglers) < MAX_STALE_STATES:
                return False
        if step_s != 0:
            start_s, plan_applied = self._now(real_s), False
            if step_s is not None and step_s > 0:
                self._simulated = step_s - (real_s - self._real_start_s) > self._slot_s / 4
                start_s, plan_applied = self._start_s + min(step_s, LARGEST), self._plan_applied
            for upload in self.uploads.values():
                self._assume_progress(upload, start_s, plan_applied)
            if start_s > self._start_s:
                reach_s = (load.load_window_s or load.slot_s) + (load.load_age_s or 0.0)
                self._bookings.close(self._start_s, start_s, keep_s=2 * reach_s)
            self._time_s, self._start_s, self._real_start_s = load.time_s, start_s, real_s
        self._slot_s, self._stragglers = min(load.slot_s, LARGEST), []
        return True

    def plan(self, load: CellState, decide: Callable[[CellState], CellPlan], *, keep: bool) -> CellPlan:
        """Plan for the uploads as they should stand at the start of the slot."""
        uploads, managed_bps = self.uploads.values(), load.managed_bps
        if managed_bps is None:
            end_s = self._start_s - (load.load_age_s or 0.0)
            managed_bps = min(
                load.load_bps, self._bookings.mean_bps(end_s, load.load_window_s or load.slot_s)
            )
        state = replace(
            load,
            managed_bps=managed_bps,
            ue=[ue for ue, _ in self.uploads],
            remaining_bytes=np.array([upload.left_bytes for upload in uploads]),
            deadline_s=np.array([upload.deadline_s(self._start_s, self._slot_s) for upload in uploads]),
            link_bps=self._links_bps(min(load.target_bps, LARGEST)),
        )
        plan = decide(state)
        if keep:
            self._budget = Budget(state, plan, self.uploads, self._start_s)
        return plan

    def report(self, key: Key, report: Report, real_s: float) -> Upload:
        """Take in a device's report, and book what it shows was sent."""
        now_s = self._now(real_s)
        upload = self.uploads.get(key)
        if upload is None:
            upload = self.uploads[key] = Upload(report, now_s)
            if key in self._lapsed:
                upload.period_s, upload.tardy = now_s - self._lapsed.pop(key), True
            return upload
        self.uploads.move_to_end(key)
        sent_bytes = upload.report.remaining_bytes - report.remaining_bytes
        if self._simulated and self._budget and report.remaining_bytes:
            now_s = self._place(upload, sent_bytes, upload.report.deadline_s - report.deadline_s, now_s)
        if sent_bytes >= 0:  # otherwise the device has started over
            self._book(upload, sent_bytes, now_s)
        if now_s - upload.at_s > self._slot_s / 4:
            upload.period_s = now_s - upload.at_s
            outstayed = (upload.period_s - upload.valid_s) / self._slot_s
            upload.tardy = outstayed > 0.25 or (upload.tardy and abs(outstayed) > 0.02)
        upload.report, upload.at_s = report, now_s
        upload.slots, upload.planned_bytes, upload.booked_bytes = 0, 0.0, 0.0
        return upload

    def grant(self, ue: Name, upload: Upload, least_valid_s: float) -> Grant:
        """What the upload that has just reported may do."""
        remaining_bytes, deadline_s, link_bps = upload.report
        if self._budget is None or self.stale(upload.at_s):
            rate_bps = min(even_pace(remaining_bytes, deadline_s), LARGEST if link_bps is None else link_bps)
            valid_s = max(UNPLANNED_VALID_S, least_valid_s)
            grant = Grant(FORCED if rate_bps else HOLD, rate_bps, upload.hopeless(), valid_s)
        else:
            # Have the device back just after the next load, or soon if that load is overdue.
            left_s = self._start_s + self._slot_s - upload.at_s
            valid_s = left_s if left_s > 0 else self._slot_s / 4
            if not self._simulated:
                valid_s = max(valid_s + self._slot_s / 20, least_valid_s)
            # A simulator keeps to a grant for a whole slot, however much real time it took to ask.
            hold_s = max(valid_s, self._simulated * self._slot_s, 1.5 * upload.tardy * upload.period_s)
            qos, rate_bps = self._budget.share(ue, upload, hold_s)
            grant = Grant(qos, rate_bps, upload.at_risk or upload.hopeless(), valid_s)
        upload.granted_bps, upload.valid_s = rate_bps, valid_s
        upload.until_s = upload.at_s + max(valid_s, upload.period_s)
        return grant

    @property
    def _plan_applied(self) -> bool:
        return self._simulated and self._reports_first

    def _now(self, real_s: float) -> float:
        return self._start_s + (real_s - self._real_start_s)

    def _links_bps(self, target_bps: float) -> Floats:
        """An estimate is of one upload's part of a link, so a UE's estimates add up."""
        estimates: defaultdict[Name, float] = defaultdict(float)
        for (ue, _), upload in self.uploads.items():
            if upload.report.link_bps is None:
                estimates[ue] += upload.link_bps(target_bps)
        links_bps = ((ue, upload.report.link_bps) for (ue, _), upload in self.uploads.items())
        return np.array([estimates[ue] if link_bps is None else link_bps for ue, link_bps in links_bps])

    def _planned_bytes(self, upload: Upload, time_s: float) -> float:
        """What plans have allowed an upload, from its report up to `time_s`."""
        span_s = min(time_s, self._start_s + self._slot_s) - max(upload.at_s, self._start_s)
        return upload.planned_bytes + (upload.planned_bps or 0.0) * max(0.0, span_s) / 8

    def _assume_progress(self, upload: Upload, time_s: float, plan_applied: bool) -> None:
        """Book what an upload should have sent by `time_s`, when a slot ends. Its next report corrects it."""
        if plan_applied and upload.planned_bps is None:
            upload.at_s = self._start_s + self._slot_s
        upload.at_s = min(upload.at_s, time_s)
        upload.slots += 1
        upload.planned_bytes = self._planned_bytes(upload, time_s)
        allowed_bytes = upload.planned_bytes if plan_applied else upload.granted_bytes(time_s)
        sent_bytes = min(upload.link.uptake * allowed_bytes, upload.report.remaining_bytes)
        self._bookings.book(sent_bytes - upload.booked_bytes)
        upload.booked_bytes = sent_bytes

    def _book(self, upload: Upload, sent_bytes: float, now_s: float) -> None:
        elapsed_s = now_s - upload.at_s
        if self._plan_applied and upload.slots:
            self._bookings.book(sent_bytes - upload.booked_bytes)
            allowed_bytes = self._planned_bytes(upload, now_s)
        else:
            share = (now_s - self._start_s) / elapsed_s if upload.slots and elapsed_s > 0 else 1.0
            self._bookings.book(share * sent_bytes)
            self._bookings.correct((1 - share) * sent_bytes - upload.booked_bytes)
            allowed_bytes = upload.granted_bytes(now_s)
        if elapsed_s > min(self._slot_s / 100, 1.0):  # less is a simulator asking twice at one moment
            upload.link.learn(sent_bytes, min(allowed_bytes, upload.report.remaining_bytes), elapsed_s)

    def _place(self, upload: Upload, sent_bytes: float, countdown_s: float, now_s: float) -> float:
        """When, in simulated time, a known upload made its report."""
        time_s = upload.at_s + countdown_s
        if upload.slots and countdown_s < self._slot_s / 100:
            self._reports_first = True  # it reported on both sides of a load, with no time between
        elif upload.slots:
            follows_plan, follows_grant = (
                math.isclose(sent_bytes, min(allowed_bytes, upload.report.remaining_bytes), rel_tol=0.02)
                for allowed_bytes in (
                    self._planned_bytes(upload, time_s),
                    upload.granted_bps * countdown_s / 8,
                )
            )
            if follows_plan != follows_grant:
                self._reports_first = follows_plan
            if not self._reports_first and time_s <= now_s + self._slot_s:
                upload.at_s, time_s = now_s - countdown_s, now_s
        return max(now_s, time_s)
