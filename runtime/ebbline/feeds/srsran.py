"""The uplink load from an srsRAN Project gNB: JSON over UDP in 24.10 and 25.04, over a WebSocket in 25.10
and its successor, OCUDU.

Written from those releases' source. It has not met a live radio.
"""

import json
import socket
import statistics
import time
from collections import deque
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ebbline import checks
from ebbline.feeds.reading import FeedError, NoReading, Reading
from ebbline.terminal import plain

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

LATE_PERIODS = 2.5
"""The gNB has stalled when its newest report is this many periods old."""

UNMEASURED = (
    "its reports show a cell in use, but no rate for its UEs: OCUDU needs metrics.layers.enable_sched_ue"
)


class Srsran:
    """`address` is `udp://HOST:PORT` to listen on, or `ws://HOST:PORT` to connect to.

    `period_s` is the gNB's report period, until its reports show it. `pci` picks a cell, and may be None if
    there is only one.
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
        self._stamps_s: deque[float] = deque(maxlen=6)  # the gNB's own times of its last reports
        self._hint = self._link.hint  # why reports may be missing

    def read(self, wait_s: float) -> Reading:
        end_s, loads = time.monotonic() + wait_s, []
        while (left_s := end_s - time.monotonic()) > 0:
            message = self._link.receive(left_s)
            if message and (load_bps := self._load_bps(message)) is not None:
                loads.append(load_bps)
                self._newest = time.monotonic(), load_bps
        if self._newest is None:
            raise NoReading(f"the gNB has not reported the cell's load; {self._hint}")
        gaps_s = [new - old for old, new in pairwise(self._stamps_s) if new > old]
        period_s = statistics.median_low(gaps_s) if gaps_s else self._period_s
        age_s = time.monotonic() - self._newest[0]
        if age_s > LATE_PERIODS * max(period_s, self._period_s):
            raise NoReading(f"the gNB's last load for the cell is {age_s:.3g} s old; {self._hint}")
        loads = loads or [self._newest[1]]
        window_s = len(loads) * period_s if gaps_s else max(wait_s, period_s)
        return Reading(statistics.fmean(loads), window_s, age_s)

    def close(self) -> None:
        self._link.close()

    def _load_bps(self, message: str | bytes) -> float | None:
        """None for another layer's report or another cell's, and for one with a rate unmeasured."""
        try:
            report = json.loads(message)
        except (ValueError, RecursionError):
            return None
        if isinstance(report, dict) and "error" in report:
            if isinstance(self._link, _WebSocket):
                self._link.close()  # so that the next slot subscribes again
            raise NoReading(f"the gNB refuses to send its metrics: {plain(report['error'], 200)}")
        ours = [load_bps for pci, load_bps in cell_loads(report) if self._is_ours(pci)]
        if not ours:
            return None
        self._hint = self._link.hint if ours[0] is not None else UNMEASURED
        if (stamp_s := report_time_s(report)) is not None:
            self._stamps_s.append(stamp_s)
        return ours[0]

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


def cell_loads(report: Any) -> list[tuple[int | None, float | None]]:
    """Each cell's PCI and uplink bit/s in one decoded report, or None where that is not told.

    Anything but a scheduler's report has no cells.
    """
    try:
        if "cells" in report:
            cells = [(cell["cell_metrics"], cell.get("ue_list", [])) for cell in report["cells"]]
        else:
            ues = [entry["ue_container"] for entry in report["ue_list"]]
            cells = [({}, ues)] if ues or "cell_metrics" in report else []
        return [(_pci(metrics, ues), _uplink_bps(metrics, ues)) for metrics, ues in cells]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        return []


def report_time_s(report: Any) -> float | None:
    """A report's Unix time. From 25.10 it is written as UTC with no zone."""
    try:
        stamp = report["timestamp"]
        if isinstance(stamp, str):
            return datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()
        return checks.number("timestamp", stamp)
    except (ValueError, LookupError, TypeError):
        return None


def _pci(metrics: dict[str, Any], ues: list[Any]) -> int | None:
    pci = metrics.get("pci", ues[0].get("pci") if ues else None)
    return None if pci is None else int(pci)


def _uplink_bps(metrics: dict[str, Any], ues: list[Any]) -> float | None:
    if not ues:  # OCUDU can be told to list none, but its cell still counts the resource blocks in use
        used = metrics.get("pucch_tot_rb_usage_avg") or any(
            metrics.get("pusch_prbs_used_per_tdd_slot_idx", ())
        )
        return None if used else 0.0
    try:
        return checks.number("load", sum(checks.number("rate", ue.get("ul_brate")) for ue in ues))
    except ValueError:
        return None


class _Datagrams:
    hint = (
        "if its JSON metrics are on, it may have more UEs than fit a datagram (about 56 in 25.04), "
        "and then needs `feed interface`, or 25.10"
    )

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

    hint = "it needs metrics.enable_json and metrics.layers.enable_sched"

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
