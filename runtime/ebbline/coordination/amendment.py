"""New rates for the rest of a slot, when a joiner leaves its link or its cell no time to wait for the next plan."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ebbline.cell.allocator import FORCED
from ebbline.cell.controller import CellController
from ebbline.cell.state import LARGEST, CellState
from ebbline.coordination.grants import even_pace
from ebbline.coordination.rows import links_bps, modest, with_rows
from ebbline.coordination.uploads import NO_GRANT, Upload

HURRY_SLOTS = 4
"""An upload that is due within this many slots takes whatever is unused. It has few plans left to make up for
another joiner, and little chance of room under the target."""


@dataclass(slots=True)
class Amended:
    """`forced` says that the rate is a deadline's, and not the policy's."""

    rate_bps: float = 0.0
    forced: bool = False
    at_risk: bool = False


def amend(
    rest: CellState, planned_bps: Mapping[Upload, float], asking: Upload, slot_s: float
) -> dict[Upload, Amended]:
    """Share out `rest`, an idle cell with the capacity and the time that are left, when `asking` reports."""
    uploads, now_s = sorted(planned_bps, key=lambda upload: upload.due_s), asking.at_s
    floors = _floors(rest, list(planned_bps), now_s)
    protected = {}
    if any(at_risk for _, at_risk in floors.values()):  # those within an equal share come first
        protected = _floors(rest, modest(list(planned_bps), rest.capacity_bps), now_s)
        floors |= protected
    amended = {upload: Amended(at_risk=floors[upload][1]) for upload in uploads}
    left_bps, cell_bps = (
        defaultdict(float, links_bps(uploads, min(rest.target_bps, LARGEST))),
        rest.capacity_bps,
    )

    def give(upload: Upload, wish_bps: float, *, forced: bool = True) -> None:
        nonlocal cell_bps
        part, device = amended[upload], upload.key.device
        extra_bps = min(wish_bps - part.rate_bps, left_bps[device], cell_bps)
        if extra_bps >= 1:
            part.rate_bps, part.forced = part.rate_bps + extra_bps, part.forced or forced
            left_bps[device] -= extra_bps
            cell_bps -= extra_bps

    listening: list[Upload] = []
    deaf: list[Upload] = []  # they go on as they are until they ask
    for upload in uploads:
        asks = upload is asking or upload.at_s + upload.grant.valid_s <= now_s + slot_s / 100
        (listening if asks else deaf).append(upload)
    timely = [upload for upload in listening if not amended[upload].at_risk]
    pressed = any(upload.grant.qos == FORCED for upload in deaf)
    for upload in deaf if pressed else ():
        give(upload, upload.grant.rate_bps)
    for upload in sorted(timely, key=lambda upload: upload not in protected):
        give(upload, floors[upload][0])
    for upload in deaf:
        give(upload, upload.grant.rate_bps, forced=False)
    for upload in timely:
        if upload.grant is NO_GRANT:
            give(upload, even_pace(*upload.report[:2]))
        elif upload.due_s - now_s < HURRY_SLOTS * slot_s:
            give(upload, math.inf)
    for upload in timely:
        give(upload, planned_bps[upload], forced=False)
    for upload in listening:
        give(upload, floors[upload][0])
    return amended


def _floors(rest: CellState, uploads: Sequence[Upload], now_s: float) -> dict[Upload, tuple[float, bool]]:
    """What the guard forces each upload to send, and whether it will be late even so."""
    plan = CellController("laxity").decide(replace(with_rows(rest, uploads, now_s), target_bps=0.0))
    return dict(zip(uploads, zip(plan.floor_bps.tolist(), plan.at_risk.tolist(), strict=True), strict=True))
