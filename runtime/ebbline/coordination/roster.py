"""One cell's uploads, from their reports to their grants. Times are readings of the cell's clock."""

import math
from collections import OrderedDict
from collections.abc import Callable
from copy import copy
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
from ebbline.progress import Name

RECHECK_SLOTS, RECHECK_S = 0.1, 1.0
"""Devices ask this often within a long slot, so that they can make way for an urgent joiner."""

ROWS_PER_REPORT = 20
"""Each report pays for amending this many rows, so a flood of joiners costs time in proportion."""


class Roster:
    def __init__(self, cell: Name, real_s: float) -> None:
        self.cell = cell
        self.clock = CellClock(real_s)
        self.uploads: OrderedDict[Key, Upload] = OrderedDict()  # the longest silent first
        self._traffic = Traffic()
        self._budget: Budget | None = None
        self._usual_bps = LARGEST  # the background's moving mean
        self._amend_s: float | None = None  # when the plan is next to be amended, if it has to be
        self._reports = 0  # since it last was

    def present(self, now_s: float) -> list[Upload]:
        """The uploads to plan for: not the silent, nor those that missed a report while their device spoke."""
        spoke_s = {key.device: upload.at_s for key, upload in self.uploads.items()}
        return [
            upload
            for key, upload in self.uploads.items()
            if not upload.silent(now_s, self.clock.slot_s) and not upload.missed(spoke_s[key.device])
        ]

    def at_risk(self, upload: Upload) -> bool:
        return upload.grant.at_risk or bool(self._budget and self._budget.at_risk(upload))

    def plan(self, load: CellState, decide: Callable[[CellState], CellPlan], real_s: float) -> CellPlan:
        """End the running slot, and plan the one that `load` begins."""
        current = self.clock.begin_slot(load.time_s, load.slot_s, real_s)
        start_s = self.clock.start_s
        for upload in self.uploads.values():  # its next report corrects this
            sent_bytes = upload.sent_bytes(start_s)
            self._traffic.running_bytes += sent_bytes - upload.booked_bytes
            upload.booked_bytes = sent_bytes
        sending = [
            upload
            for upload in self.uploads.values()
            if upload.booked_bytes and not upload.silent(start_s, load.slot_s)
        ]
        prompt = all(max(upload.period_s, start_s - upload.at_s) < 1.5 * load.slot_s for upload in sending)
        managed_bps = self._traffic.managed_bps(load, start_s, prompt=prompt)
        load, background_bps = replace(load, managed_bps=managed_bps), max(0.0, load.load_bps - managed_bps)
        uploads = self.present(start_s)
        state = with_rows(load, uploads, start_s)
        plan = copy(decide(state))
        plan.ue = [upload.key.device.ue for upload in uploads]
        if load.yields:  # a row's link errs high if it is an estimate, so its floor would come too late
            needed_bps = [upload.needed_bps(0.0) * (upload.report.link_bps is None) for upload in uploads]
            plan.floor_bps = np.maximum(plan.floor_bps, np.minimum(needed_bps, plan.rate_bps))
            plan.qos = np.where(plan.floor_bps > 0, np.uint8(FORCED), plan.qos)
        if current:
            usual_bps = self._usual_bps if self._budget else background_bps
            self._usual_bps = usual_bps + 0.3 * (background_bps - usual_bps)
            free_bps = max(0.0, load.capacity_bps - min(background_bps, self._usual_bps))
            self._budget, self._amend_s = Budget(state, plan, uploads, start_s, free_bps), None
        return plan

    def report(self, key: Key, report: Report, time_s: float | None, real_s: float) -> Upload:
        """Take in a device's report, and book what it shows was sent."""
        now_s, at_s = self.clock.now(real_s), self.clock.reading(time_s, real_s)
        upload = self.uploads.get(key)
        if upload is None:
            upload = self.uploads[key] = Upload(key, report, at_s, now_s, at_s, report.remaining_bytes)
            upload.late_bytes = report.remaining_bytes if report.deadline_s <= 0 else 0.0
            return upload
        if time_s is None and self.clock.fed and upload.heard_s >= self.clock.start_s:
            # A deadline counts down, so it too tells how much of the slot has passed.
            at_s = max(at_s, min(upload.due_s - report.deadline_s, self.clock.end_s))
        self.book(upload, report.remaining_bytes, at_s)
        upload.update(report, at_s, self.clock.slot_s)
        upload.heard_s = now_s
        self.uploads.move_to_end(key)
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
        clock, at_s = self.clock, upload.at_s
        if self._budget is None or clock.stale(at_s):
            remaining_bytes, deadline_s, link_bps = upload.report
            rate_bps = min(even_pace(remaining_bytes, deadline_s), LARGEST if link_bps is None else link_bps)
            valid_s = max(NO_GRANT.valid_s, least_valid_s)
            upload.replan_s = at_s + valid_s
            upload.promised_bps = rate_bps
            upload.grant = Grant(FORCED if rate_bps else HOLD, rate_bps, upload.hopeless(), valid_s)
            return upload.grant

        # Have the device back just after the next load. While that is overdue, each wait is longer.
        left_s = clock.end_s - at_s
        valid_s = left_s if left_s > 0 else min(-left_s, clock.slot_s / 4)
        valid_s = max(valid_s + min(clock.slot_s / 20, 1.0), least_valid_s)
        upload.replan_s = at_s + valid_s
        self._reports += 1
        if not self._budget.covers(upload):
            self._amend_s = at_s
        recheck_s = max(
            RECHECK_SLOTS * clock.slot_s, RECHECK_S if self._amend_s is None else 0.0, least_valid_s
        )
        # Rechecks count back from the next plan, so that all make way for each other at the same moments.
        next_s = valid_s - recheck_s * max(0, math.floor(valid_s / recheck_s - 0.25))
        if (
            self._amend_s is not None
            and at_s >= self._amend_s
            and self._reports * ROWS_PER_REPORT >= len(self.uploads)
        ):
            self._budget.amend(self.present(upload.heard_s), upload, min(valid_s, clock.slot_s))
            self._amend_s, self._reports = at_s + next_s - clock.slot_s / 100, 0
        qos, rate_bps, upload.promised_bps = self._budget.give(upload, first=upload.grant is NO_GRANT)
        upload.grant = Grant(qos, rate_bps, self._budget.at_risk(upload) or upload.hopeless(), next_s)
        return upload.grant
