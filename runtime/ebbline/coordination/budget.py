"""One slot's plan, handed out to devices as they ask. The plan's total holds whoever asks first."""

from collections import defaultdict
from collections.abc import Mapping

from ebbline.cell.allocator import FORCED, HOLD
from ebbline.cell.state import LARGEST, CellPlan, CellState
from ebbline.coordination.grants import even_pace
from ebbline.coordination.uploads import Key, Name, Upload

JOINERS_SHARE = 0.5
"""The share of a plan's unused room that mid-slot joiners may have. The policy has not seen them."""

CROWDED_SHARE = 0.7
"""Once the uploads' paces add up to this share of the free capacity, a plan soon has them take turns, slot by
slot. A device that is slow to ask would miss its turns, so it is paced evenly from then on."""


class Budget:
    """Gives each of `uploads` its row of the `plan` that was made from `state` at `start_s`."""

    def __init__(
        self, state: CellState, plan: CellPlan, uploads: Mapping[Key, Upload], start_s: float
    ) -> None:
        self._state = state
        self._ue_bps: defaultdict[Name, float] = defaultdict(float)
        self._ue_pace_bps: defaultdict[Name, float] = defaultdict(float)
        self._free_bps = total_bps = float(plan.rate_bps.sum())
        target_bps = min(state.target_bps, LARGEST)
        rows = zip(
            uploads.items(), plan.qos.tolist(), plan.rate_bps.tolist(), plan.at_risk.tolist(), strict=True
        )
        for ((ue, _), upload), qos, rate_bps, at_risk in rows:
            upload.qos, upload.planned_bps, upload.at_risk = qos, rate_bps, at_risk
            upload.finishing = rate_bps * state.slot_s / 8 >= upload.left_bytes - 1
            # A device that will be slow to ask goes on at its old rate, whatever the plan says.
            deaf = upload.slow(state.slot_s) and upload.until_s > start_s + state.slot_s / 2
            upload.charged_bps = (
                upload.link.uptake * upload.granted_bps if deaf and upload.left_bytes else 0.0
            )
            self._free_bps -= upload.charged_bps
            self._ue_bps[ue] += rate_bps
            upload.counted_bps = upload.pace_bps(upload.link_bps(target_bps), state.slot_s)
            self._ue_pace_bps[ue] += upload.counted_bps
        holds_some = any(
            not self._ue_bps[ue] and not upload.finishing and upload.report.link_bps != 0
            for (ue, _), upload in uploads.items()
        )
        background_bps = max(0.0, state.load_bps - (state.managed_bps or 0.0))
        self._crowded = sum(self._ue_pace_bps.values()) > CROWDED_SHARE * (
            state.capacity_bps - background_bps
        )
        room_bps = min(target_bps, state.capacity_bps) - background_bps
        self._spare_bps = 0.0 if holds_some else JOINERS_SHARE * max(0.0, room_bps - total_bps)

    def share(self, ue: Name, upload: Upload, hold_s: float) -> tuple[int, float]:
        """The QoS level and rate for an upload that has just reported, and will keep to them for `hold_s`."""
        link_bps = upload.link_bps(min(self._state.target_bps, LARGEST))
        qos, rate_bps = upload.qos, upload.planned_bps
        if rate_bps is None:
            rate_bps = self._top_up(ue, upload, upload.charged_bps, link_bps)
        elif upload.finishing:
            rate_bps = upload.planned_bps = self._top_up(ue, upload, rate_bps, link_bps)
        self.release(upload)
        if qos != FORCED and rate_bps > self._free_bps + 1:
            rate_bps = max(0.0, self._free_bps)
        needed_bps = upload.needed_bps(hold_s, self._ue_pace_bps.get(ue, 0.0) - upload.counted_bps)
        if self._crowded and upload.slow(self._state.slot_s) and upload.counted_bps:
            needed_bps = max(needed_bps, even_pace(upload.report.remaining_bytes, upload.report.deadline_s))
            rate_bps = 0.0 if qos == FORCED else rate_bps  # a turn would last until it next asks
        needed_bps = min(needed_bps, link_bps, self._state.capacity_bps)
        if needed_bps > rate_bps + 1e-3:
            qos, rate_bps = FORCED, needed_bps
        if upload.report.link_bps is not None:
            rate_bps = min(rate_bps, link_bps)
        upload.charged_bps = rate_bps
        self._free_bps -= rate_bps
        return (min(qos, HOLD - 1) if rate_bps else HOLD), rate_bps

    def release(self, upload: Upload) -> None:
        self._free_bps += upload.charged_bps

    def _top_up(self, ue: Name, upload: Upload, rate_bps: float, link_bps: float) -> float:
        """Find room for bytes that the plan did not know of: the upload is new, or is behind."""
        wanted_bps = 8 * upload.report.remaining_bytes / self._state.slot_s - rate_bps
        extra_bps = max(0.0, min(wanted_bps, link_bps - self._ue_bps.get(ue, 0.0), self._spare_bps))
        if extra_bps:
            self._spare_bps -= extra_bps
            self._free_bps += extra_bps
            self._ue_bps[ue] += extra_bps
        return rate_bps + extra_bps
