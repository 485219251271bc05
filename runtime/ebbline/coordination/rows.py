"""Uploads as the rows of a state."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ebbline.cell.state import LARGEST, CellState
from ebbline.coordination.grants import even_pace
from ebbline.coordination.uploads import Device, Upload
from ebbline.progress import Name


def with_rows(load: CellState, uploads: Sequence[Upload], rows: Sequence[tuple[float, float]]) -> CellState:
    """`load` with a row for each upload. `rows` has their bytes and deadlines."""
    links = links_bps(uploads, min(load.target_bps, LARGEST))
    devices = [upload.key.device for upload in uploads]
    if greedy := _greedy(uploads, load.capacity_bps - load.load_bps + (load.managed_bps or 0.0)):
        joint = {device: Device(device.owner, "") if device.owner in greedy else device for device in links}
        apart, links = links, defaultdict(float)
        for device, link_bps in apart.items():
            links[joint[device]] += link_bps
        devices = [joint[device] for device in devices]
    names = _names(links)
    return replace(
        load,
        ue=[names[device] for device in devices],
        remaining_bytes=np.array([left_bytes for left_bytes, _ in rows]),
        deadline_s=np.array([deadline_s for _, deadline_s in rows]),
        link_bps=np.array([links[device] for device in devices]),
    )


def when_heard(upload: Upload, start_s: float, slot_s: float) -> tuple[float, float]:
    """An upload's bytes and deadline when its device will hear of a plan that is made at `start_s`."""
    if upload.at_s >= start_s:
        return upload.report.remaining_bytes, upload.report.deadline_s
    wait_s = max(upload.grant.valid_s, upload.period_s if upload.tardy else 0.0)
    if wait_s < 1.5 * slot_s:
        hears_s = max(start_s, upload.at_s + wait_s)
        return upload.left_bytes(hears_s), upload.due_s - hears_s
    # It may never hear. It starts sooner instead, by at most half its slack, so that it does not look lost.
    left_bytes, deadline_s = upload.left_bytes(start_s), upload.due_s - start_s
    link_bps = upload.report.link_bps or upload.link.proven_bps
    slack_s = deadline_s - 8 * left_bytes / link_bps if link_bps else 0.0
    return left_bytes, deadline_s - max(0.0, min(wait_s - slot_s, slack_s / 2))


def modest(uploads: Sequence[Upload], free_bps: float) -> list[Upload]:
    """The uploads of those who have claimed no more than an equal share. An owner's devices count as one."""
    claims_bps: defaultdict[str | Device, float] = defaultdict(float)
    for upload in uploads:
        device = upload.key.device
        claims_bps[device.owner or device] += 8 * upload.size_bytes / max(upload.due_s - upload.start_s, 1e-6)
    devices = ((upload, upload.key.device) for upload in uploads)
    return [
        upload
        for upload, device in devices
        if claims_bps[device.owner or device] * len(claims_bps) <= free_bps
    ]


def _greedy(uploads: Sequence[Upload], free_bps: float) -> set[str | None]:
    """The owners that claim over an equal share of a cell that may not serve all.

    The guard shares such a cell among devices, so each of these is planned as one, whatever names it uses.
    """
    owners = {upload.key.device.owner for upload in uploads}
    if len(owners) < 2 or sum(even_pace(*upload.report[:2]) for upload in uploads) <= free_bps:
        return set()
    return owners - {None, *(upload.key.device.owner for upload in modest(uploads, free_bps))}


def links_bps(uploads: Sequence[Upload], target_bps: float) -> dict[Device, float]:
    """Each device's link: the newest that it has reported, or else its uploads' estimated parts together."""
    estimated: defaultdict[Device, float] = defaultdict(float)
    reported = {}
    for upload in uploads:
        if upload.report.link_bps is None:
            estimated[upload.key.device] += upload.link_bps(target_bps)
        else:
            reported[upload.key.device] = upload.report.link_bps
    return estimated | reported


def _names(devices: dict[Device, float]) -> dict[Device, Name]:
    """A name for each device: its own, unless another owner uses that too."""
    users = Counter(device.ue for device in devices)
    return {device: device.ue if users[device.ue] == 1 else hash(device) for device in devices}
