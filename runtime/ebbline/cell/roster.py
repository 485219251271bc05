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
from ebbline.cell.grants import Grant, even_pace
from ebbline.cell.ledger import Ledger
from ebbline.cell.state import LARGEST, MIN_SLOT_S, CellPlan, CellState
from ebbline.cell.uploads import Name, Report, Upload

Key = tuple[Name, Name]
"""An upload's UE and content."""

FRESH_SLOTS = 3
"""A plan is followed for this many slots, so that one or two lost loads change nothing."""

SILENT_S, SILENT_REPORTS = 15.0, 3
"""An upload is forgotten after this long, or this many missed reports, whichever is longer."""

SET_BACK_LOADS = 3
"""This many loads in a row from the past are a clock that was set back, and not stragglers."""

UNPLANNED_VALID_S = 1.0
"""How soon a device asks again while there is no plan."""

JOINERS_SHARE = 0.5
"""The share of a plan's unused room that mid-slot joiners may have. The policy has not seen them."""


class Roster:
    def __init__(self, real_s: float) -> None:
        self.uploads: OrderedDict[Key, Upload] = OrderedDict()  # the longest silent first
        self.heard_s = real_s
        self._load: CellState | None = None
        self._start_s = 0.0  # when the running slot began, on the cell's clock
        self._real_start_s = real_s
        self._slot_s = UNPLANNED_VALID_S
        self._stragglers = 0
        self._simulated = True  # until two loads show that `time_s` keeps to real time
        self._reports_first = True  # a simulator reports as the slot ends, and then applies the plan
        self._ledger = Ledger()
        self._budget_bps = 0.0  # what the plan allows and no device has been told
        self._spare_bps = 0.0  # what joiners may have
        self._ue_bps: dict[Name, float] = {}

    def now(self, real_s: float) -> float:
        return self._start_s + real_s - self._real_start_s

    def silence_s(self, period_s: float = 0.0) -> float:
        return max(SILENT_S, SILENT_REPORTS * max(self._slot_s, period_s))

    def silent(self, real_s: float) -> list[Key]:
        """The uploads that are to be forgotten."""
        now_s, keys = self.now(real_s), []
        for key, upload in self.uploads.items():
            if now_s - upload.at_s <= self.silence_s(upload.until_s - upload.at_s):
                break
            keys.append(key)
        return keys

    def remove(self, key: Key) -> None:
        self._budget_bps += self.uploads.pop(key).charged_bps

    def advance(self, load: CellState, real_s: float) -> bool:
        """Set the clock by `load`, and end the running slot. False for a straggler, which changes nothing."""
        step_s = load.time_s - self._load.time_s if self._load else -1.0
        if step_s < 0 and self._load and self._stragglers + 1 < SET_BACK_LOADS:
            self._stragglers += 1
            return False
        real_step_s = real_s - self._real_start_s
        if step_s > 0:
            self._simulated = step_s - real_step_s > self._slot_s / 4
        start_s = self._start_s + (real_step_s if step_s < 0 else min(step_s, LARGEST))
        plan_applied = step_s > 0 and self._plan_applied
        for upload in self.uploads.values():
            if plan_applied and upload.planned_bps is None:
                upload.at_s = self._start_s + self._slot_s
            upload.at_s = min(upload.at_s, start_s)
            if step_s:
                self._assume_progress(upload, start_s, plan_applied)
        if start_s > self._start_s:
            reach_s = (load.load_window_s or load.slot_s) + (load.load_age_s or 0.0)
            self._ledger.close(self._start_s, start_s, keep_s=2 * reach_s)
        self._load, self._slot_s, self._stragglers = load, load.slot_s, 0
        self._start_s, self._real_start_s = start_s, real_s
        return True

    def plan(self, load: CellState, decide: Callable[[CellState], CellPlan], *, keep: bool) -> CellPlan:
        """Plan for the uploads as they should stand at the start of the slot."""
        uploads = self.uploads.values()
        remaining = [upload.report.remaining_bytes - upload.booked_bytes for upload in uploads]
        managed_bps = load.managed_bps
        if managed_bps is None:
            end_s = self._start_s - (load.load_age_s or 0.0)
            managed_bps = min(load.load_bps, self._ledger.mean_bps(end_s, load.load_window_s or load.slot_s))
        plan = decide(
            replace(
                load,
                managed_bps=managed_bps,
                ue=[ue for ue, _ in self.uploads],
                remaining_bytes=np.array(remaining),
                deadline_s=np.array(
                    [
                        upload.report.deadline_s - (self._start_s - upload.at_s) - self._lag_s(upload)
                        for upload in uploads
                    ]
                ),
                link_bps=np.array(self._links_bps(load)),
            )
        )
        if keep:
            self._adopt(
                plan, remaining, min(load.target_bps, load.capacity_bps) - load.load_bps + managed_bps
            )
        return plan

    def report(self, key: Key, report: Report, real_s: float) -> Upload:
        """Take in a device's report, and book what it shows was sent."""
        now_s = self.now(real_s)
        upload = self.uploads.get(key)
        if upload is None:
            upload = self.uploads[key] = Upload(report, now_s)
            return upload
        self.uploads.move_to_end(key)
        sent_bytes = upload.report.remaining_bytes - report.remaining_bytes
        if self._simulated and self._load:
            now_s = self._place(upload, sent_bytes, upload.report.deadline_s - report.deadline_s, now_s)
        elapsed_s = now_s - upload.at_s
        if sent_bytes >= 0:  # otherwise the device has started over
            if self._plan_applied and upload.plans:
                self._ledger.book(sent_bytes - upload.booked_bytes)
                allowed_bytes = upload.planned_bytes + self._planned_bytes(upload, now_s)
            else:
                share = (now_s - self._start_s) / elapsed_s if upload.plans and elapsed_s > 0 else 1.0
                self._ledger.book(share * sent_bytes)
                self._ledger.correct((1 - share) * sent_bytes - upload.booked_bytes)
                allowed_bytes = upload.granted_bytes(now_s)
            if elapsed_s > self._slot_s / 100:
                upload.learn(sent_bytes, allowed_bytes, elapsed_s)
        if elapsed_s > self._slot_s / 4:
            upload.period_s = elapsed_s
        upload.report, upload.at_s = report, now_s
        upload.plans, upload.planned_bytes, upload.booked_bytes = 0, 0.0, 0.0
        return upload

    def grant(self, ue: Name, upload: Upload, least_valid_s: float) -> Grant:
        """What the upload that has just reported may do."""
        remaining_bytes, deadline_s, link_bps = upload.report
        left_s = self._start_s + self._slot_s - upload.at_s
        if self._load is None or left_s < (1 - FRESH_SLOTS) * self._slot_s:
            rate_bps = min(even_pace(remaining_bytes, deadline_s), LARGEST if link_bps is None else link_bps)
            valid_s = hold_s = max(UNPLANNED_VALID_S, least_valid_s)
            grant = Grant(FORCED if rate_bps else HOLD, rate_bps, upload.hopeless(), valid_s)
        else:
            # Have the device back just after the next load, or soon if that load is overdue.
            valid_s = left_s if left_s > 0 else self._slot_s / 4
            if not self._simulated:
                valid_s = max(valid_s + self._slot_s / 20, least_valid_s)
            hold_s = max(valid_s, upload.period_s if self._lag_s(upload) else 0.0)
            qos, rate_bps = self._share(ue, upload, self._load, hold_s)
            grant = Grant(qos, rate_bps, upload.at_risk or upload.hopeless(), valid_s)
        upload.granted_bps, upload.until_s = rate_bps, upload.at_s + max(hold_s, upload.period_s)
        return grant

    @property
    def _plan_applied(self) -> bool:
        return self._simulated and self._reports_first

    def _links_bps(self, load: CellState) -> list[float]:
        """An estimate is of one upload's part of a link, so a UE's estimates add up."""
        estimates: defaultdict[Name, float] = defaultdict(float)
        for (ue, _), upload in self.uploads.items():
            if upload.report.link_bps is None:
                estimates[ue] += upload.link_bps(load.target_bps)
        return [
            estimates[ue] if upload.report.link_bps is None else upload.report.link_bps
            for (ue, _), upload in self.uploads.items()
        ]

    def _lag_s(self, upload: Upload) -> float:
        """How long a device that does not report in every slot may take to hear of a plan."""
        return upload.period_s - self._slot_s if upload.period_s > 1.5 * self._slot_s else 0.0

    def _planned_bytes(self, upload: Upload, time_s: float) -> float:
        """What the running slot's plan has allowed, from the upload's report up to `time_s`."""
        span_s = min(time_s, self._start_s + self._slot_s) - max(upload.at_s, self._start_s)
        return (upload.planned_bps or 0.0) * max(0.0, span_s) / 8

    def _assume_progress(self, upload: Upload, time_s: float, plan_applied: bool) -> None:
        upload.plans += 1
        upload.planned_bytes += self._planned_bytes(upload, time_s)
        allowed_bytes = upload.planned_bytes if plan_applied else upload.granted_bytes(time_s)
        sent_bytes = min(upload.uptake * allowed_bytes, upload.report.remaining_bytes)
        self._ledger.book(sent_bytes - upload.booked_bytes)
        upload.booked_bytes = sent_bytes

    def _place(self, upload: Upload, sent_bytes: float, countdown_s: float, now_s: float) -> float:
        """When, in simulated time, a known upload made its report."""
        time_s = upload.at_s + countdown_s
        if upload.plans and countdown_s < self._slot_s / 100:
            self._reports_first = True  # it reported on both sides of a load, with no time between
        elif upload.plans:
            most_bytes = upload.report.remaining_bytes
            by_plan = min(most_bytes, upload.planned_bytes + self._planned_bytes(upload, time_s))
            by_grant = min(most_bytes, upload.granted_bps * countdown_s / 8)
            follows_plan = math.isclose(sent_bytes, by_plan, rel_tol=0.02)
            if follows_plan != math.isclose(sent_bytes, by_grant, rel_tol=0.02):
                self._reports_first = follows_plan
            if not self._reports_first and time_s <= now_s + self._slot_s:
                upload.at_s, time_s = now_s - countdown_s, now_s
        return max(now_s, time_s)

    def _adopt(self, plan: CellPlan, remaining: list[float], room_bps: float) -> None:
        self._ue_bps = {}
        self._budget_bps = total_bps = float(plan.rate_bps.sum())
        held = False
        rows = zip(plan.qos.tolist(), plan.rate_bps.tolist(), plan.at_risk.tolist(), remaining, strict=True)
        for ((ue, _), upload), (qos, rate_bps, at_risk, left) in zip(self.uploads.items(), rows, strict=True):
            upload.qos, upload.planned_bps, upload.at_risk = qos, rate_bps, at_risk
            upload.finishing = rate_bps * self._slot_s / 8 >= left - 1
            self._ue_bps[ue] = self._ue_bps.get(ue, 0.0) + rate_bps
            # A device that will not ask in this slot goes on at its old rate, whatever the plan says.
            deaf = self._lag_s(upload) and left > 0 and upload.until_s > self._start_s + self._slot_s / 2
            upload.charged_bps = upload.uptake * upload.granted_bps if deaf else 0.0
            self._budget_bps -= upload.charged_bps
        for (ue, _), upload in self.uploads.items():
            held |= not self._ue_bps[ue] and not upload.finishing and upload.report.link_bps != 0
        self._spare_bps = 0.0 if held else JOINERS_SHARE * max(0.0, room_bps - total_bps)

    def _share(self, ue: Name, upload: Upload, load: CellState, hold_s: float) -> tuple[int, float]:
        """The upload's row of the plan, mended for what has happened since the plan was made."""
        link_bps = upload.link_bps(load.target_bps)
        qos, rate_bps = upload.qos, upload.planned_bps or 0.0
        if upload.planned_bps is None or upload.finishing:
            # The plan did not know of these bytes: the upload is new, or is further behind than assumed.
            wanted_bps = 8 * upload.report.remaining_bytes / self._slot_s
            if upload.planned_bps is None:
                rate_bps = upload.granted_bps
            ue_bps = self._ue_bps.get(ue, 0.0)
            extra_bps = max(0.0, min(wanted_bps - rate_bps, link_bps - ue_bps, self._spare_bps))
            self._spare_bps -= extra_bps
            self._budget_bps += extra_bps
            self._ue_bps[ue] = ue_bps + extra_bps
            rate_bps += extra_bps
            if upload.planned_bps is not None:
                upload.planned_bps = rate_bps
        self._budget_bps += upload.charged_bps
        if qos != FORCED and rate_bps > self._budget_bps + 1:
            rate_bps = max(0.0, self._budget_bps)
        needed_bps = (
            0.0 if upload.at_risk else min(upload.needed_bps(max(hold_s, MIN_SLOT_S)), load.capacity_bps)
        )
        if needed_bps > rate_bps + 1:
            qos, rate_bps = FORCED, needed_bps
        upload.charged_bps = rate_bps = (
            rate_bps if upload.report.link_bps is None else min(rate_bps, link_bps)
        )
        self._budget_bps -= rate_bps
        return (min(qos, HOLD - 1) if rate_bps else HOLD), rate_bps
