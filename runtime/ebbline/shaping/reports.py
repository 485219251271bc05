"""Ebbline's own senders behind the shaper. Their reports count as declarations, and the kernel does the pacing."""

from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any

from ebbline import checks
from ebbline.coordination.grants import Grant
from ebbline.coordination.uploads import Report, checked_report
from ebbline.errors import StateError
from ebbline.limits import MAX_SHAPED_UPLOADS
from ebbline.progress import WaitingUpload
from ebbline.server.router import Sender
from ebbline.shaping.shaper import Shaper

VALID_S = 5.0
"""The counters follow an upload between its reports, so those may be few."""


class Reports:
    """The device is the sender's address, and its cell is the shaper's to say, whatever the report names."""

    def __init__(self, shaper: Shaper) -> None:
        self._shaper = shaper
        self._ids: dict[tuple[object, ...], str] = {}

    def waiting(self) -> Iterable[WaitingUpload]:
        return self._shaper.waiting()

    def report(self, report: dict[str, Any], sender: Sender) -> Grant:
        if sender.address is None:
            raise StateError("a shaper knows a device by its address, so reports must come over tcp://")
        shaper, address = self._shaper, ip_address(sender.address)
        key = sender.owner, address, *(checks.name(field, report[field]) for field in ("ue", "content"))
        remaining_bytes, deadline_s, link_bps = checked_report(*map(report.get, Report._fields))
        link_bps = link_bps or None
        upload = shaper.uploads.get(self._ids.get(key, ""))
        if report.get("abandoned") is True:
            if upload:
                shaper.withdraw(upload)
        elif upload:
            upload.link_bps = link_bps
            shaper.correct(upload, remaining_bytes, deadline_s)
        elif remaining_bytes:
            upload = shaper.declare(address, remaining_bytes, deadline_s, link_bps, reported=True)
            if len(self._ids) >= 2 * MAX_SHAPED_UPLOADS:
                self._ids = {each: name for each, name in self._ids.items() if name in shaper.uploads}
            self._ids[key] = upload.id
        capacity_bps = shaper.cell_of(address).cell.capacity_bps
        return Grant(
            min(upload.qos, 3) if upload else 3, capacity_bps, bool(upload and upload.at_risk), VALID_S
        )
