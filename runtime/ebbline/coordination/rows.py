"""Uploads as the rows of a state."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ebbline.cell.state import LARGEST, CellState
from ebbline.coordination.uploads import Device, Upload
from ebbline.progress import Name


def with_rows(load: CellState, uploads: Sequence[Upload], start_s: float) -> CellState:
    """`load` with a row for each upload, as it should stand when its device hears of a plan made at `start_s`."""
    links_bps = _links_bps(uploads, min(load.target_bps, LARGEST))
    remaining_bytes, deadline_s = [], []
    for upload in uploads:
        hears_s = start_s
        if upload.at_s < start_s:
            back_s = upload.at_s + upload.grant.valid_s
            hears_s = max(start_s, upload.until_s if upload.tardy else back_s)
            hears_s = min(hears_s, start_s + load.slot_s)
        remaining_bytes.append(upload.report.remaining_bytes - upload.sent_bytes(hears_s))
        deadline_s.append(upload.due_s - max(hears_s, upload.at_s))
    names = _names(links_bps)
    devices = [upload.key.device for upload in uploads]
    return replace(
        load,
        ue=[names[device] for device in devices],
        remaining_bytes=np.array(remaining_bytes),
        deadline_s=np.array(deadline_s),
        link_bps=np.array([links_bps[device] for device in devices]),
    )


def _links_bps(uploads: Sequence[Upload], target_bps: float) -> dict[Device, float]:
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
