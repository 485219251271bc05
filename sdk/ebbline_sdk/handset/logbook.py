"""Reading the log of links and files that `ebbline spool` writes."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ebbline.arrays import Floats
from ebbline.handset.agent import HandsetAgent
from ebbline.handset.logbook import ALIVE_EVERY_S, HEADER
from ebbline.handset.routine import DATED_FROM_S
from ebbline.units import format_duration
from ebbline_sdk.schema import ScenarioError
from ebbline_sdk.traces.trace import Trace

OFF_S = 7200.0
"""A device that logs nothing for this long was switched off, and had no link."""

MAX_SLOTS = 5_000_000


@dataclass(frozen=True)
class Log:
    """Rows in order of time.

    Attributes:
        links: [row, time or cellular rate or Wi-Fi rate]. A rate that was not measured is NaN.
        files: [row, time or size or deadline or priority].
    """

    links: Floats
    files: Floats

    def traces(self, slot_s: float) -> tuple[Trace, Trace]:
        """Each link's mean rate in each slot. One that is not measured has the rate that it last had."""
        time_s = self.links[:, 0]
        slots = max(int((time_s[-1] - time_s[0]) / slot_s), 1)
        if slots > MAX_SLOTS:
            length = format_duration(time_s[-1] - time_s[0])
            raise ScenarioError(
                f"the log spans {length}, which is {slots:,} slots; the limit is {MAX_SLOTS:,}"
            )
        gaps_s = np.diff(time_s, append=time_s[-1] + slot_s)
        held_s = np.where(gaps_s > OFF_S, ALIVE_EVERY_S, gaps_s)
        edges_s = time_s[0] + slot_s * np.arange(slots + 1)
        row = np.searchsorted(time_s, edges_s, side="right") - 1
        usual, traces = HandsetAgent().policy.margins, []
        for column, usual_bps in ((1, usual.cellular_bps), (2, usual.wifi_bps)):
            rates_bps = _filled(self.links[:, column], usual_bps)
            bits = np.cumsum(np.append(0.0, rates_bps * held_s))[row]
            bits += rates_bps[row] * np.minimum(edges_s - time_s[row], held_s[row])
            traces.append(Trace(edges_s[:-1], np.rint(np.diff(bits) / slot_s), slot_s))
        return traces[0], traces[1]


def is_log(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.readline(200).removeprefix(b"\xef\xbb\xbf").strip() == HEADER.encode()
    except OSError:
        return False


def read_log(path: Path) -> Log:
    if not is_log(path):
        raise ScenarioError(f"{path} is missing, or is not a device's log, whose first line is {HEADER}")
    *lines, _torn = path.read_text("utf-8", errors="replace").split("\n")
    links: list[list[float]] = []
    files: list[list[float]] = []
    for number, line in enumerate(lines[1:], 2):
        if line.strip(", \0"):
            try:
                event, values = _row(line)
            except (ValueError, csv.Error):
                raise ScenarioError(f"{path}, line {number}: expected a row of {HEADER}") from None
            (links if event == "links" else files).append(values)
    if any(row[0] >= DATED_FROM_S for row in links):  # a device with no clock starts in 1970 at each boot
        links, files = ([row for row in rows if row[0] >= DATED_FROM_S] for rows in (links, files))
    if len(links) < 2:
        raise ScenarioError(f"{path} has too few rows of links yet")
    tables = (np.array(links), np.array(files).reshape(-1, 4))
    return Log(*(table[np.argsort(table[:, 0], kind="stable")] for table in tables))


def _row(line: str) -> tuple[str, list[float]]:
    [(time_s, event, cellular, wifi, size, within, priority)] = csv.reader([line])
    if event == "links":
        values = [float(time_s), *(float(rate or "nan") for rate in (cellular, wifi))]
        sound = values[0] >= 0 and not any(value < 0 or value > 1e15 for value in values)
    else:
        values = [float(time_s), float(size), float(within), int(priority or 0)]
        sound = event == "file" and all(0 <= value <= 1e15 for value in values[:3]) and abs(values[3]) < 2**31
    if not sound:
        raise ValueError(line)
    return event, values


def _filled(rates_bps: Floats, usual_bps: float) -> Floats:
    last_bps = next((rate for rate in rates_bps.tolist() if rate > 0), usual_bps)
    filled = []
    for rate_bps in rates_bps.tolist():
        last_bps = rate_bps if rate_bps > 0 else last_bps
        filled.append(last_bps if math.isnan(rate_bps) else rate_bps)
    return np.array(filled)
