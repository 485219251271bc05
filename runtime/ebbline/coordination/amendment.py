"""New rates for the rest of a slot, when a link or the cell is too tight to wait for the next plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ebbline.cell.allocator import FORCED
from ebbline.cell.guard import guard
from ebbline.cell.history import NO_HISTORY, observe
from ebbline.cell.profile import NO_PROFILE
from ebbline.coordination.grants import even_pace
from ebbline.coordination.rows import as_slot, links_bps, planned_devices
from ebbline.coordination.uploads import NO_GRANT, Upload

NEAR_SLOTS = 4
"""An upload that is due within this many slots has few plans left in which to make up for a surprise."""


@dataclass(slots=True)
class Amended:
    """One upload's part of an amendment.

    Attributes:
        floor_bps: What the guard would have it send.
        forced: A deadline, and not the policy, asked for `rate_bps`.
        deaf: Its grant was still running, so it was taken to go on as it was.
    """

    floor_bps: float
    at_risk: bool
    rate_bps: float = 0.0
    forced: bool = False
    deaf: bool = False


def amend(
    planned_bps: Mapping[Upload, float],
    asking: Upload,
    hold_s: float,
    slot_s: float,
    cell_bps: float,
    target_bps: float,
) -> dict[Upload, Amended]:
    """Share out the `cell_bps` that the background leaves, when `asking` reports, at rates that hold for `hold_s`."""
    parts = _guarded(list(planned_bps), asking.at_s, hold_s, cell_bps, target_bps)
    now_s, left_bps = asking.at_s, links_bps(list(parts), target_bps)

    def give(upload: Upload, wish_bps: float, *, forced: bool = True) -> None:
        nonlocal cell_bps
        part, device = parts[upload], upload.device
        extra_bps = min(wish_bps - part.rate_bps, left_bps[device], cell_bps)
        if extra_bps >= 1:
            part.rate_bps, part.forced = part.rate_bps + extra_bps, part.forced or forced
            left_bps[device] -= extra_bps
            cell_bps -= extra_bps

    deaf, timely, lost = list[Upload](), list[Upload](), list[Upload]()
    for upload in sorted(parts, key=lambda upload: upload.due_s):
        if (
            upload is not asking
            and not upload.eager
            and upload.at_s + upload.grant.valid_s > now_s + slot_s / 1e6
        ):
            parts[upload].deaf = True
            deaf.append(upload)
        elif parts[upload].at_risk:
            lost.append(upload)
        else:
            timely.append(upload)

    # Claims are met in this order. Floors may crowd out the deaf only if none of them is forced.
    for upload in deaf if any(upload.grant.qos == FORCED for upload in deaf) else ():
        give(upload, upload.grant.rate_bps)
    for upload in timely:
        give(upload, parts[upload].floor_bps)
    for upload in deaf:
        give(upload, upload.grant.rate_bps, forced=False)
    behind = any(parts[upload].floor_bps > upload.grant.rate_bps + 1 for upload in deaf)
    for upload in timely:
        if upload.grant is NO_GRANT:  # more may be about to join
            give(upload, even_pace(upload.report.remaining_bytes, upload.report.deadline_s))
        elif behind or upload.due_s - now_s < NEAR_SLOTS * slot_s:
            give(upload, math.inf)
    for upload in timely:
        give(upload, planned_bps[upload], forced=False)
    for upload in lost:
        give(upload, math.inf)
    return parts


def _guarded(
    uploads: list[Upload], now_s: float, hold_s: float, cell_bps: float, target_bps: float
) -> dict[Upload, Amended]:
    """What the guard makes of a slot that begins now, in a cell with no background."""
    slot = as_slot(uploads, *planned_devices(uploads, now_s, cell_bps, target_bps), now_s)
    slot.slot_s, slot.capacity_bps, slot.target_bps = hold_s, cell_bps, min(target_bps, cell_bps)
    slot.history, slot.profile = observe(NO_HISTORY, slot, 0.0, 0.0, 0.0), NO_PROFILE
    guard(slot, True)
    if any(row.at_risk for row in slot.rows):  # told that uploads keep coming, it protects the modest devices
        span_s = max(hold_s, now_s - min(upload.start_s for upload in uploads))
        slot.history.offered = sum(row.first_bits for row in slot.rows) / span_s
        guard(slot, True)
    rows = sorted(slot.rows, key=lambda row: row.given)
    return {uploads[row.given]: Amended(min(row.floor_bps, row.finish_bps), row.at_risk) for row in rows}
