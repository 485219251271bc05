"""New rates for the rest of a slot, when a link or the cell is too tight to wait for the next plan."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ebbline.cell.allocator import FORCED
from ebbline.cell.controller import CellController
from ebbline.cell.state import CellState
from ebbline.coordination.grants import even_pace
from ebbline.coordination.rows import links_bps, modest, with_rows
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
    rest: CellState,
    planned_bps: Mapping[Upload, float],
    floors_bps: Mapping[Upload, float],
    asking: Upload,
    slot_s: float,
) -> dict[Upload, Amended]:
    """Share out `rest`, an idle cell with the capacity that the background leaves, when `asking` reports."""
    now_s = asking.at_s
    parts, protected = _guarded(rest, list(planned_bps), now_s), {}
    if any(part.at_risk for part in parts.values()):
        protected = _guarded(rest, modest(list(planned_bps), rest.capacity_bps), now_s)
        parts |= protected
    left_bps, cell_bps = defaultdict(float, links_bps(list(parts), rest.target_bps)), rest.capacity_bps

    def give(upload: Upload, wish_bps: float, *, forced: bool = True) -> None:
        nonlocal cell_bps
        part, device = parts[upload], upload.key.device
        extra_bps = min(wish_bps - part.rate_bps, left_bps[device], cell_bps)
        if extra_bps >= 1:
            part.rate_bps, part.forced = part.rate_bps + extra_bps, part.forced or forced
            left_bps[device] -= extra_bps
            cell_bps -= extra_bps

    deaf, timely, lost = list[Upload](), list[Upload](), list[Upload]()
    for upload in sorted(parts, key=lambda upload: upload.due_s):
        if upload is not asking and not upload.eager and upload.back_s > now_s + slot_s / 1e6:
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
        if upload in protected:
            give(upload, parts[upload].floor_bps)
    for upload in timely:
        if upload in protected:  # the plan's guard remembers how long they have been kept waiting
            give(upload, floors_bps[upload])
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


def _guarded(rest: CellState, uploads: Sequence[Upload], now_s: float) -> dict[Upload, Amended]:
    rows = [(upload.left_bytes(now_s), upload.due_s - now_s) for upload in uploads]
    plan = CellController("laxity").decide(with_rows(rest, uploads, rows))
    return dict(zip(uploads, map(Amended, plan.floor_bps.tolist(), plan.at_risk.tolist()), strict=True))
