"""A plan, handed out to devices as they ask. Its total holds whoever asks first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ebbline.cell.allocator import FORCED, HOLD
from ebbline.cell.state import LARGEST, MIN_SLOT_S, CellPlan, CellState
from ebbline.coordination.amendment import NEAR_SLOTS, Amended, amend
from ebbline.coordination.grants import even_pace
from ebbline.coordination.uploads import Device, Upload

JOINERS_SHARE = 0.5
"""The share of a plan's unused room that mid-slot joiners may have. The policy has not seen them."""

TIGHT_SHARE = 0.7
"""A link or a cell is tight once its uploads' paces add up to this share of it. Below that, any of them can
be held until the next plan, and all can still be in time."""


@dataclass(slots=True)
class Share:
    """One upload's part of a budget.

    Attributes:
        open_ended: It may want more than `rate_bps`: it joined since the plan, or was meant to finish.
        pace_bps: The steady rate that it would need if it were held until the next plan.
        taken_bps: What it is sending now.
    """

    qos: int = HOLD
    rate_bps: float = 0.0
    floor_bps: float = 0.0
    at_risk: bool = False
    open_ended: bool = True
    pace_bps: float = 0.0
    taken_bps: float = 0.0


class Budget:
    """Gives each of `uploads` its row of the `plan` that was made from `state` at `start_s`."""

    def __init__(
        self, state: CellState, plan: CellPlan, uploads: Sequence[Upload], start_s: float, free_bps: float
    ) -> None:
        self._slot_s, self._target_bps = state.slot_s, min(state.target_bps, LARGEST)
        self._capacity_bps, self._free_bps, self._yields = state.capacity_bps, free_bps, state.yields
        self._shares: dict[Upload, Share] = {}
        self._lenders: dict[Device, Upload] = {}  # each device's longest silent upload that was given a rate
        self._device_bps: defaultdict[Device, float] = defaultdict(float)
        self._device_pace_bps: defaultdict[Device, float] = defaultdict(float)
        self._pace_bps, self._end_s = 0.0, start_s + state.slot_s
        self._amended: dict[Upload, Amended] = {}
        self._untaken_bps = planned_bps = float(plan.rate_bps.sum())
        columns = (
            plan.qos,
            plan.rate_bps,
            plan.floor_bps,
            plan.at_risk,
            state.remaining_bytes,
            state.deadline_s,
        )
        rows = zip(uploads, *(column.tolist() for column in columns), strict=True)
        for upload, qos, rate_bps, floor_bps, at_risk, left_bytes, deadline_s in rows:
            finishing = rate_bps * state.slot_s / 8 >= left_bytes - 1
            share = self._shares[upload] = Share(qos, rate_bps, floor_bps, at_risk, finishing)
            self._count(upload, share, left_bytes, deadline_s - max(state.slot_s, upload.hold_s))
            if rate_bps:
                self._device_bps[upload.device] += rate_bps
                self._lenders.setdefault(upload.device, upload)
            going_on = upload.likely_bps and left_bytes and upload.until_s > start_s + state.slot_s / 2
            if going_on and upload.slow(state.slot_s):
                self._take(share, upload.likely_bps)
        holds_some = any(
            not self._device_bps[upload.device] and not share.open_ended and upload.report.link_bps != 0
            for upload, share in self._shares.items()
        )
        background_bps = max(0.0, state.load_bps - (state.managed_bps or 0.0))
        room_bps = min(self._target_bps, state.capacity_bps) - background_bps
        self._spare_bps = 0.0 if holds_some else JOINERS_SHARE * max(0.0, room_bps - planned_bps)

    def precarious(self) -> bool:
        """Whether rates that change within the slot could keep a deadline that the plan misses, or barely keeps."""
        for upload, share in self._shares.items():
            near = upload.report.deadline_s < NEAR_SLOTS * self._slot_s
            ending = upload.due_s < self._end_s and len(self._shares) > 1 and self._tight(upload)
            if ((share.at_risk and near) or ending) and not upload.hopeless():
                return True
        return False

    def covers(self, upload: Upload) -> bool:
        """Take note of a report. False if it is news that the plan leaves too little time for."""
        news, device = upload.changed or upload not in self._shares, upload.device
        share = self._shares.setdefault(upload, Share())
        if share.open_ended:
            wanted_bps = 8 * upload.report.remaining_bytes / self._slot_s - share.rate_bps
            unused_bps = upload.link_bps(self._target_bps) - self._device_bps[device]
            self._top_up(device, share, min(wanted_bps, unused_bps))
        if not news:
            return not (upload in self._amended and self._amended[upload].deaf)
        self._count(upload, share, upload.report.remaining_bytes, upload.report.deadline_s - upload.hold_s)
        return not (share.at_risk or self._tight(upload))

    def amend(self, uploads: Sequence[Upload], asking: Upload, hold_s: float) -> None:
        """Share the cell out anew, at rates that devices will keep to for `hold_s`."""
        shares = {upload: self._shares.setdefault(upload, Share()) for upload in uploads}
        rates_bps = {upload: share.rate_bps for upload, share in shares.items()}
        hold_s, free_bps = max(hold_s, MIN_SLOT_S), min(self._free_bps, LARGEST)
        self._amended = amend(rates_bps, asking, hold_s, self._slot_s, free_bps, self._target_bps)
        for upload, share in shares.items():
            share.at_risk = self._amended[upload].at_risk

    def give(self, upload: Upload, *, first: bool) -> tuple[int, float, float]:
        """The level, rate and promised rate for an upload that has just reported, maybe for the `first` time."""
        share, device = self._shares[upload], upload.device
        remaining_bytes, deadline_s, reported_bps = upload.report
        link_bps = upload.link_bps(self._target_bps)
        self._take(share, 0.0)
        qos, rate_bps = share.qos, share.rate_bps
        if amended := self._amended.get(upload):
            qos, rate_bps = FORCED if amended.forced else qos, amended.rate_bps
        if self._yields:  # the enforcer gives out the room, so the sender is not to hold itself back
            rate_bps = link_bps
        elif qos != FORCED and rate_bps > self._untaken_bps + 1:
            rate_bps = max(0.0, self._untaken_bps)

        needed_bps = upload.needed_bps(self._device_pace_bps[device] - share.pace_bps)
        if share.at_risk and reported_bps is not None:  # the plan decides among those that will be late
            needed_bps = rate_bps + self._loan_bps(upload)
        elif amended and reported_bps is not None and not upload.slow(self._slot_s):
            needed_bps = 0.0  # the amendment has weighed its needs against the others'
        elif first and deadline_s > 0 and (deadline_s < NEAR_SLOTS * self._slot_s or self._tight(upload)):
            needed_bps = max(needed_bps, even_pace(remaining_bytes, deadline_s))
        elif upload.slow(self._slot_s) and share.pace_bps and self._tight(upload):
            needed_bps = max(needed_bps, even_pace(remaining_bytes, deadline_s))
            rate_bps = 0.0 if qos == FORCED else rate_bps  # it would miss its turns, or outstay them
        needed_bps = min(needed_bps, link_bps, self._capacity_bps)
        if needed_bps > rate_bps + 1e-3:
            qos, rate_bps = FORCED, needed_bps
        if reported_bps is not None:
            rate_bps = min(rate_bps, reported_bps)
        self._take(share, rate_bps)
        promised_bps = min(share.floor_bps, rate_bps) if self._yields else rate_bps
        return (min(qos, HOLD - 1) if rate_bps else HOLD), rate_bps, promised_bps

    def at_risk(self, upload: Upload) -> bool:
        return upload in self._shares and self._shares[upload].at_risk

    def release(self, upload: Upload) -> None:
        """Take back what an upload that has gone was given."""
        if share := self._shares.pop(upload, None):
            self._take(share, 0.0)
            self._count(upload, share, 0.0, 0.0)
            self._device_bps[upload.device] -= share.rate_bps
        if len(self._device_bps) > 2 * len(self._shares):  # a long slot may see any number of names
            for device in self._device_bps.keys() - {other.device for other in self._shares}:
                del self._device_bps[device]
                self._device_pace_bps.pop(device, None)

    def _take(self, share: Share, rate_bps: float) -> None:
        self._untaken_bps += share.taken_bps - rate_bps
        share.taken_bps = rate_bps

    def _count(self, upload: Upload, share: Share, left_bytes: float, within_s: float) -> None:
        pace_bps = 0.0
        if not share.at_risk:
            pace_bps = min(upload.link_bps(self._target_bps), 8 * left_bytes / max(within_s, 1e-6))
        self._device_pace_bps[upload.device] += pace_bps - share.pace_bps
        self._pace_bps += pace_bps - share.pace_bps
        share.pace_bps = pace_bps

    def _tight(self, upload: Upload) -> bool:
        link_bps = upload.report.link_bps
        if link_bps is not None and self._device_pace_bps[upload.device] > TIGHT_SHARE * link_bps:
            return True
        return self._pace_bps > TIGHT_SHARE * self._free_bps

    def _top_up(self, device: Device, share: Share, wanted_bps: float) -> None:
        extra_bps = max(0.0, min(wanted_bps, self._spare_bps))
        share.rate_bps += extra_bps
        self._spare_bps -= extra_bps
        self._untaken_bps += extra_bps
        self._device_bps[device] += extra_bps

    def _loan_bps(self, upload: Upload) -> float:
        """The rate of an upload of the same device that has been silent since before this one began.

        That is how a sender looks that was killed and has started again under a new name. One that reports
        several times a slot is taken to be alive until its next report is overdue.
        """
        lender, moment_s = self._lenders.get(upload.device), self._slot_s / 100
        if lender not in self._shares or lender.at_s >= upload.start_s - moment_s:
            return 0.0
        overdue = upload.at_s > lender.at_s + lender.grant.valid_s + moment_s
        if lender.rechecks(self._slot_s) and not overdue:
            return 0.0
        return self._amended.get(lender, self._shares[lender]).rate_bps
