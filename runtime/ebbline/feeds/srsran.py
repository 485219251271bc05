"""The uplink load from an srsRAN Project gNB: JSON over UDP in 24.10 and 25.04, over a WebSocket in 25.10.

Written from those releases' source. It has not met a live radio.
"""

import json
import socket
import statistics
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ebbline import checks
from ebbline.feeds.reading import FeedError, NoReading, Reading

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

LATE_PERIODS = 2.5
"""The gNB has stalled when its newest report is this many periods old."""


class Srsran:
    """`address` is `udp://HOST:PORT` to listen on, or `ws://HOST:PORT` to connect to.

    `period_s` is the gNB's report period. `pci` picks a cell, and may be None if there is only one.
    """

    def __init__(self, address: str, period_s: float, pci: int | None = None) -> None:
        try:
            parts = urlsplit(address)
            host, port = parts.hostname, parts.port
        except ValueError:
            host = port = None
        if not host or not port or parts.scheme not in ("udp", "ws"):
            raise FeedError(f"expected udp://HOST:PORT or ws://HOST:PORT, not {address!r}")
        self._link = _Datagrams(host, port) if parts.scheme == "udp" else _WebSocket(address)
        self._period_s, self._pci = period_s, pci
        self._named: tuple[float, int] | None = None  # when a report last named its cell, and which
        self._newest: tuple[float, float] | None = None  # when the last sound report came, and its load

    def read(self, wait_s: float) -> Reading:
        end_s, loads = time.monotonic() + wait_s, []
        while (left_s := end_s - time.monotonic()) > 0:
            message = self._link.receive(left_s)
            if message and (load_bps := self._load_bps(message)) is not None:
                loads.append(load_bps)
                self._newest = time.monotonic(), load_bps
        if self._newest is None:
            raise NoReading("the gNB has not reported on the cell")
        age_s = time.monotonic() - self._newest[0]
        if age_s > LATE_PERIODS * self._period_s:
            raise NoReading(f"the gNB's last report on the cell is {age_s:.3g} s old")
        loads = loads or [self._newest[1]]
        return Reading(statistics.fmean(loads), len(loads) * self._period_s, age_s)

    def close(self) -> None:
        self._link.close()

    def _load_bps(self, message: str | bytes) -> float | None:
        """None for another layer's report or another cell's, and for one with a rate unmeasured."""
        try:
            ours = [ues for pci, ues in _cells(json.loads(message)) if self._is_ours(pci)]
            return checks.number("load", sum(checks.number("rate", ue["ul_brate"]) for ue in ours[0]))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            return None

    def _is_ours(self, pci: int | None) -> bool:
        if self._pci is not None:
            return pci == self._pci
        now_s = time.monotonic()
        recent = self._named is not None and now_s - self._named[0] < LATE_PERIODS * self._period_s
        if pci is None:
            return not recent  # an empty cell is not named, and may be the neighbour of a busy one
        if recent and self._named and self._named[1] != pci:
            raise FeedError(f"the gNB reports on PCI {self._named[1]} and PCI {pci}; pick one with --pci")
        self._named = now_s, pci
        return True


def _cells(report: Any) -> list[tuple[int | None, list[Any]]]:
    """Each cell's PCI and UE records."""
    if "cells" in report:
        return [(int(cell["cell_metrics"]["pci"]), cell.get("ue_list", [])) for cell in report["cells"]]
    if "cell_metrics" not in report:
        return []
    ues = [entry["ue_container"] for entry in report["ue_list"]]
    return [(int(ues[0]["pci"]) if ues else None, ues)]


class _Datagrams:
    def __init__(self, host: str, port: int) -> None:
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind((host, port))
        except OSError as error:
            self._socket.close()
            raise FeedError(f"cannot listen on {host}:{port}: {error.strerror}") from None

    def receive(self, timeout_s: float) -> bytes | None:
        self._socket.settimeout(timeout_s)
        try:
            return self._socket.recv(65535)
        except TimeoutError:
            return None

    def close(self) -> None:
        self._socket.close()


class _WebSocket:
    """Connects when it is first read, and again after any break."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._stack = ExitStack()
        self._connection: ClientConnection | None = None

    def receive(self, timeout_s: float) -> str | bytes | None:
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import connect

        try:
            if self._connection is None:
                opening = connect(self._address, proxy=None, open_timeout=2, close_timeout=0.5)
                self._connection = self._stack.enter_context(opening)
                self._connection.send('{"cmd": "metrics_subscribe"}')
                return None
            try:
                return self._connection.recv(timeout_s)
            except TimeoutError:
                return None
        except (OSError, WebSocketException) as error:
            self.close()
            raise NoReading(f"no connection to {self._address}: {error}") from None

    def close(self) -> None:
        self._stack.close()
        self._connection = None
