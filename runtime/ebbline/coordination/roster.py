"""One cell's uploads, from their reports to their grants. Times are readings of the cell's clock."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ebbline.cell.allocator import FORCED, HOLD
from ebbline.cell.state import LARGEST, CellPlan, CellState
from ebbline.coordination.budget import Budget
from ebbline.coordination.clock import CellClock
from ebbline.coordination.grants import Grant, even_pace
from ebbline.coordination.rows import with_rows
from ebbline.coordination.traffic import Traffic
from ebbline.coordination.uploads import NO_GRANT, Key, Report, Upload
from ebbline.progress import Name, WaitingUpload

RECHECK_SLOTS, RECHECK_S = 0.1, 1.0
"""Devices ask this often within a slot, so that they can make way for an urgent joiner. While the plan is not
being amended, they ask at most once a second."""

JOINER_SLOTS = 0.01
"""A joiner that a deadline presses asks again after this long."""

FREE_ROWS, ROWS_PER_REPORT = 20, 3
"""An amendment of more than a few rows waits until reports have paid for it. A flood then costs linear time."""


class Roster:
    def __init__(self, cell: Name, real_s: float) -> None:
        self.cell = cell
        self.clock = CellClock(real_s)
        self.uploads: OrderedDict[Key, Upload] = OrderedDict()  # the longest silent first
        self._traffic = Traffic()
        self._budget: Budget | None = None
        self._usual_bps = LARGEST  # the background's moving mean
        self._amend_s = math.inf  # when the plan is next to be amended
        self._reports = 0  # since it last was

    def present(self, now_s: float) -> list[Upload]:
        """The uploads to plan for: not the silent, nor those that missed a report while their device spoke."""
        uploads, slot_s = self.uploads.values(), self.clock.slot_s
        spoke_s = {upload.device: upload.at_s for upload in uploads}
        return [one for one in uploads if not (one.silent(now_s, slot_s) or one.missed(spoke_s[one.device]))]

    def waiting(self, real_s: float) -> Iterator[WaitingUpload]:
        now_s = self.clock.now(real_s)
        for upload in self.present(now_s):
            at_s, (qos, rate_bps, at_risk, _) = max(now_s, upload.at_s), upload.grant
            at_risk = at_risk or bool(self._budget and self._budget.at_risk(upload))
            left = upload.size_bytes, upload.report.remaining_bytes, upload.due_s - at_s
            yield WaitingUpload(
                self.cell, upload.ue, upload.content, *left, qos, rate_bps, at_risk, at_s - upload.start_s
            )

    def plan(self, load: CellState, decide: Callable[[CellState], CellPlan], real_s: float) -> CellPlan:
        """End the running slot, and plan the one that `load` begins."""
        current = self.clock.begin_slot(load.time_s, load.slot_s, real_s)
        start_s, prompt = self.clock.start_s, True
        for upload in self.uploads.values():
            if upload.likely_bps and (sent_bytes := upload.sent_bytes(upload.likely_bps, start_s)):
                self._traffic.running_bytes += sent_bytes - upload.booked_bytes
                upload.booked_bytes = sent_bytes  # its next report corrects this
                if prompt and not upload.silent(start_s, load.slot_s):
                    prompt = max(upload.period_s, start_s - upload.at_s) < 1.5 * load.slot_s
        managed_bps = self._traffic.managed_bps(load, start_s, prompt=prompt)
        background_bps = max(0.0, load.load_bps - managed_bps)
        uploads = self.present(start_s)
        state = with_rows(load, managed_bps, uploads, start_s)
        plan = replace(decide(state), ue=[upload.ue for upload in uploads])
        if load.yields:  # a row's link errs high if it is an estimate, so its floor would come too late
            needed_bps = [upload.needed_bps(0.0) * (upload.report.link_bps is None) for upload in uploads]
            plan.floor_bps = np.maximum(plan.floor_bps, np.minimum(needed_bps, plan.rate_bps))
            plan.qos = np.where(plan.floor_bps > 0, np.uint8(FORCED), plan.qos)
        if current:
            usual_bps = self._usual_bps if self._budget else background_bps
            self._usual_bps = usual_bps + 0.3 * (background_bps - usual_bps)
            free_bps = max(0.0, load.capacity_bps - min(background_bps, self._usual_bps))
            self._budget = Budget(state, plan, uploads, start_s, free_bps)
            self._amend_s = start_s if self._budget.precarious() else math.inf
        return plan

    def report(self, key: Key, report: Report, time_s: float | None, real_s: float) -> Upload:
        """Take in a device's report, and book what it shows was sent."""
        now_s, at_s = self.clock.now(real_s), self.clock.reading(time_s, real_s)
        upload = self.uploads.get(key)
        if upload and time_s is None and self.clock.fed and upload.heard_s >= self.clock.start_s:
            # A deadline counts down, so it too tells how much of the slot has passed.
            at_s = max(at_s, min(upload.due_s - report.deadline_s, self.clock.end_s))
        at_s = self.clock.believed(at_s, real_s)
        if upload is None:
            upload = self.uploads[key] = Upload(self.cell, key, report, at_s)
        else:
            self.book(upload, report.remaining_bytes, at_s)
            upload.update(report, at_s, self.clock.slot_s)
            self.uploads.move_to_end(key)
        upload.heard_s = now_s
        return upload

    def book(self, upload: Upload, remaining_bytes: float, at_s: float) -> None:
        """Share what an upload has sent since its last report between the running slot and the one before."""
        sent_bytes, start_s = upload.report.remaining_bytes - remaining_bytes, self.clock.start_s
        if sent_bytes < 0:  # it has started over, so what was assumed stands
            return
        earlier = (start_s - upload.at_s) / (max(at_s, start_s) - upload.at_s) if upload.at_s < start_s else 0
        self._traffic.running_bytes += (1 - earlier) * sent_bytes
        self._traffic.last_bytes += earlier * sent_bytes - upload.booked_bytes

    def remove(self, upload: Upload) -> None:
        del self.uploads[upload.key]
        if self._budget:
            self._budget.release(upload)

    def grant(self, upload: Upload, least_valid_s: float) -> Grant:
        """What the upload that has just reported may do."""
        if self._budget and not self.clock.stale(upload.at_s):
            return self._planned(self._budget, upload, least_valid_s)
        remaining_bytes, deadline_s, link_bps = upload.report
        rate_bps = min(even_pace(remaining_bytes, deadline_s), LARGEST if link_bps is None else link_bps)
        upload.expect(valid_s := max(NO_GRANT.valid_s, least_valid_s))
        return upload.take(
            Grant(FORCED if rate_bps else HOLD, rate_bps, upload.hopeless(), valid_s), rate_bps
        )

    def _planned(self, budget: Budget, upload: Upload, least_valid_s: float) -> Grant:
        at_s, slot_s, first = upload.at_s, self.clock.slot_s, upload.grant is NO_GRANT
        upload.expect(left_s := max(self.clock.until_plan_s(at_s), least_valid_s))
        if not budget.covers(upload):
            self._amend_s = at_s
        amending = self._amend_s < math.inf
        # Rechecks count back from the next plan, so that all make way for each other at the same moments.
        recheck_s = max(RECHECK_SLOTS * slot_s, 0.0 if amending else RECHECK_S, least_valid_s)
        too_near = 0.01 if amending else 0.25  # a recheck that is near is skipped, unless others may need it
        valid_s = left_s - recheck_s * max(0, math.floor(left_s / recheck_s - too_near))
        self._reports += 1
        if at_s >= self._amend_s and FREE_ROWS + self._reports * ROWS_PER_REPORT >= len(self.uploads):
            uploads = self.present(upload.heard_s)
            rechecking = upload.period_s > 0 and all(other.rechecks(slot_s) for other in uploads)
            budget.amend(uploads, upload, min(left_s, recheck_s if rechecking else slot_s))
            self._amend_s, self._reports = at_s + valid_s - slot_s / 1e6, 0
        qos, rate_bps, promised_bps = budget.give(upload, first=first)
        if first and (amending or qos == FORCED):  # those that join together soon hear of each other
            valid_s = min(valid_s, max(JOINER_SLOTS * slot_s, least_valid_s))
        at_risk = budget.at_risk(upload) or upload.hopeless()
        return upload.take(Grant(qos, rate_bps, at_risk, valid_s), promised_bps)
