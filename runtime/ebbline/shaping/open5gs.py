"""Which cell each address is in, from the JSON that Open5GS 2.7.7 and later serve on their metrics ports."""

import json
import threading
import urllib.request
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from ipaddress import ip_network
from typing import Any

from ebbline.log import Logger
from ebbline.shaping.layout import Cell
from ebbline.shaping.packets import Network
from ebbline.throttle import Throttle
from ebbline.urls import Url

POLL_S = 2.0
MAX_REPLY_BYTES = 64 * 2**20
"""An AMF writes about 1 kB for each device."""

_UNREADABLE = (OSError, HTTPException, ValueError, KeyError, TypeError, AttributeError, RecursionError)


class Open5gs:
    """Asks on a thread of its own, so that a slow core delays no plan. If it cannot, `places` stays as it was."""

    def __init__(self, smf: Url, trackers: Sequence[Url], cells: Sequence[Cell], logger: Logger) -> None:
        """`trackers` are the AMF and the MME, whichever there are."""
        self.places: dict[Network, int] = {}
        self._smf, self._trackers, self._throttle = smf, trackers, Throttle(logger, quiet_s=60.0)
        self._cells = {number: at for at, cell in enumerate(cells) for number in cell.ids}
        self._closing = threading.Event()
        threading.Thread(target=self._follow, name="ebbline-open5gs", daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def _follow(self) -> None:
        while True:
            try:
                ues = [ue for tracker in self._trackers for ue in _items(tracker, "ue-info")]
                found, unknown = places(_items(self._smf, "pdu-info"), ues, self._cells)
            except _UNREADABLE as error:
                self._throttle.warning("open5gs_unread", cause=f"{type(error).__name__}: {error}"[:200])
            else:
                if found != self.places:
                    self.places = found
                if unknown:
                    self._throttle.warning("open5gs_cells_not_listed", ids=sorted(unknown)[:20])
            if self._closing.wait(POLL_S):
                return


def places(
    sessions: list[Any], ues: list[Any], cells: Mapping[int, int]
) -> tuple[dict[Network, int], set[int]]:
    """The cell of each session's addresses, joined on the subscriber; and the cell ids that `cells` lacks."""
    ids = {}
    # A device may be idle in the other core, so where it is connected comes last, and wins.
    for ue in sorted(ues, key=lambda ue: ue.get("cm_state") == "connected"):
        number = ue.get("location", {}).get("nr_cgi", {}).get("nci", ue.get("enb", {}).get("cell_id"))
        if number is not None and "supi" in ue:
            ids[ue["supi"].removeprefix("imsi-")] = number
    found = {}
    for session in sessions:
        cell = cells.get(ids.get(session.get("supi", "").removeprefix("imsi-"), -1))
        for pdu in session.get("pdu", ()):
            for key, length in (("ipv4", 32), ("ipv6", 64)):  # a device may use any address in its /64
                if cell is not None and pdu.get(key):
                    found[ip_network((pdu[key], length), strict=False)] = cell
    return found, set(ids.values()) - cells.keys()


def _items(url: Url, name: str) -> list[Any]:
    request = urllib.request.Request(f"{url.origin}{url.path.rstrip('/')}/{name}?page=-1")
    for header, value in url.login.items():
        request.add_unredirected_header(header, value)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=5.0) as reply:
        body = reply.read(MAX_REPLY_BYTES + 1)
    if len(body) > MAX_REPLY_BYTES:
        raise ValueError(f"{name} is over the limit of 64 MiB")
    return list(json.loads(body)["items"])
