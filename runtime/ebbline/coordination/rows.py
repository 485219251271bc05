"""Uploads as the rows of a state, for a plan, and as the guard's own rows, for an amendment."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ebbline.cell.fairness import find_claims
from ebbline.cell.slot import Slot, arrange, new_link, new_row, new_slot
from ebbline.cell.state import LARGEST, CellState
from ebbline.coordination.grants import even_pace
from ebbline.coordination.uploads import Device, Upload


def with_rows(load: CellState, managed_bps: float, uploads: Sequence[Upload], start_s: float) -> CellState:
    """`load` with a row for each upload, as it will stand when its device hears of a plan made at `start_s`."""
    free_bps = load.capacity_bps - load.load_bps + managed_bps
    devices, links = planned_devices(uploads, start_s, free_bps, min(load.target_bps, LARGEST))
    names = [ue for _, ue in devices]
    if len(set(names)) < len(links):  # two owners use one name
        users = Counter(ue for _, ue in links)
        names = [device[1] if users[device[1]] == 1 else hash(device) for device in devices]
    rows = [_when_heard(upload, start_s, load.slot_s) for upload in uploads]
    columns: dict[str, Any] = {
        "remaining_bytes": [left_bytes for left_bytes, _ in rows],
        "deadline_s": [deadline_s for _, deadline_s in rows],
        "link_bps": [links[device] for device in devices],
    }
    return replace(load, managed_bps=managed_bps, ue=names, **columns)


def as_slot(
    uploads: Sequence[Upload], devices: Sequence[Device], links_bps: Mapping[Device, float], now_s: float
) -> Slot:
    """A slot, as yet without limits, whose rows know what their uploads first asked for."""
    links = {device: new_link(number, bps) for number, (device, bps) in enumerate(links_bps.items())}
    rows = []
    for place, upload in enumerate(uploads):
        row = new_row(place, links[devices[place]], upload.left_bytes(now_s), upload.due_s - now_s)
        row.first_bits, row.tolerance_s = 8 * upload.size_bytes, upload.due_s - upload.start_s
        row.at_risk = False
        rows.append(row)
    arrange(rows)
    return new_slot(now_s, 0.0, 0.0, 0.0, rows)


def links_bps(uploads: Sequence[Upload], target_bps: float) -> dict[Device, float]:
    """Each device's link: the newest that it has reported, or else its uploads' estimated parts together."""
    estimated: defaultdict[Device, float] = defaultdict(float)
    reported = {}
    for upload in uploads:
        if upload.report.link_bps is None:
            estimated[upload.device] += upload.link_bps(target_bps)
        else:
            reported[upload.device] = upload.report.link_bps
    return estimated | reported


def planned_devices(
    uploads: Sequence[Upload], now_s: float, free_bps: float, target_bps: float
) -> tuple[list[Device], dict[Device, float]]:
    """The device as which each upload is planned, and those devices' links.

    The guard shares a cell that may not serve all among its devices. So an owner that claims over an equal share
    of such a cell is planned as one device, whatever names it uses.
    """
    devices, links = [upload.device for upload in uploads], links_bps(uploads, target_bps)
    if (
        len({owner for owner, _ in links}) < 2
        or sum(even_pace(*one.report[:2]) for one in uploads) <= free_bps
    ):
        return devices, links
    owners = [(owner, ue if owner is None else "") for owner, ue in devices]
    claims = find_claims(as_slot(uploads, owners, dict.fromkeys(owners, 0.0), now_s))
    greedy = {owners[row.given] for row in claims if row.link.claim_bps * len(claims) > free_bps}
    planned = {
        device: joint if joint in greedy else device for device, joint in zip(devices, owners, strict=True)
    }
    joined: defaultdict[Device, float] = defaultdict(float)
    for device, link_bps in links.items():
        joined[planned[device]] += link_bps
    return [planned[device] for device in devices], joined


def _when_heard(upload: Upload, start_s: float, slot_s: float) -> tuple[float, float]:
    if upload.at_s >= start_s:
        return upload.report.remaining_bytes, upload.report.deadline_s
    wait_s = max(upload.grant.valid_s, upload.period_s) if upload.tardy else upload.grant.valid_s
    if wait_s < 1.5 * slot_s:
        hears_s = max(start_s, upload.at_s + wait_s)
        return upload.left_bytes(hears_s), upload.due_s - hears_s
    # It may never hear. It starts sooner instead, by at most half its slack, so that it does not look lost.
    left_bytes, deadline_s = upload.left_bytes(start_s), upload.due_s - start_s
    link_bps = upload.report.link_bps or upload.link.proven_bps
    slack_s = deadline_s - 8 * left_bytes / link_bps if link_bps else 0.0
    return left_bytes, deadline_s - min(wait_s - slot_s, slack_s / 2) if slack_s > 0 else deadline_s
