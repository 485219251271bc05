"""The load from a Prometheus query.

An answer is stamped with the time of the question, however old its samples are, and `rate()` sinks towards
zero as a dead exporter's samples leave its range. So the raw samples behind the query are read as well.
"""

import http.client
import json
import math
import re
import statistics
import time
from itertools import pairwise
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from ebbline.feeds.reading import FeedError, NoReading, Reading
from ebbline.urls import split_url

TIMEOUT_S = 5.0

LOOKBACK_S = 600.0
"""How far back to look for the scrape interval of a series that the query reads without a range."""

GAP_SCRAPES, LATE_SCRAPES = 1.1, 2.0
"""`rate()` bridges this many scrape intervals at either end of its range, and past that it runs low.
A gauge has stalled when its newest sample is the second number of intervals old."""

_UNIT_S = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`)"""
_LABELS = rf"""\{{(?:{_STRING}|[^}}"'`])*\}}"""
_TOKEN = re.compile(
    rf"""{_STRING} | \#.* | \[[^]]*\] | \d[\w.]*
    | (?i:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)
    | (?P<shift>@|(?i:offset)\b)
    | (?i:and|or|unless|bool|group_left|group_right|inf|nan)(?![\w:])
    | (?P<function>\w+)(?=\s*\(|\s+(?i:by|without)\b)
    | (?P<selector>[A-Za-z_:][\w:]*(?:\s*{_LABELS})?|{_LABELS})(?:\s*\[(?P<range>[\w\s]+)\])?""",
    re.VERBOSE,
)


class Prometheus:
    """`query` must give one series. `unit_bps` is how many bits per second 1 of it stands for."""

    def __init__(self, url: str, query: str, unit_bps: float) -> None:
        self._server = split_url(url)
        self._query, self._unit_bps = query, unit_bps
        self._selectors: list[tuple[str, float, str]] = []  # each with its range, and the function around it
        self._has_worked = False
        function = ""
        for token in _TOKEN.finditer(query):
            if token["shift"]:
                raise FeedError("the query has `offset` or `@`, so it does not give the present load")
            function = token["function"] or function
            if token["selector"]:
                spans = re.findall(r"(\d+)(ms|[smhdwy]?)", token["range"] or "")
                range_s = sum(int(count) * _UNIT_S[unit or "s"] for count, unit in spans)
                self._selectors.append((token["selector"], range_s, function))

    def read(self, wait_s: float) -> Reading:
        time.sleep(wait_s)
        try:
            now_s, _ = self._value()
            spans = [self._span(*each, now_s) for each in self._selectors] or [(max(wait_s, 1e-3), 0.0)]
            _, load_bps = self._value(time=now_s)  # again: a scrape may have landed since, and been counted
        except (http.client.HTTPException, ValueError, LookupError, TypeError):
            raise NoReading(f"{self._server.host} does not answer as Prometheus does") from None
        self._has_worked = True
        return Reading(load_bps, max(window_s for window_s, _ in spans), max(age_s for _, age_s in spans))

    def close(self) -> None:
        pass

    def _value(self, **more: float) -> tuple[float, float]:
        kind, result = self._ask(self._query, **more)
        if kind == "vector" and len(result) > 1:
            fault = NoReading if self._has_worked else FeedError  # a relabelled series overlaps its old self
            raise fault(f"the query gives {len(result)} series; pick one cell's, or put sum() around it")
        if kind not in ("vector", "scalar"):
            raise FeedError(f"the query gives a {kind}; it must give one value, as rate() does")
        if not result:
            raise NoReading("the query gives nothing")
        now_s, value = result[0]["value"] if kind == "vector" else result
        if not 0 <= (load_bps := float(value) * self._unit_bps) < math.inf:
            raise NoReading(f"the query gives {value}")
        return now_s, load_bps

    def _span(self, selector: str, range_s: float, function: str, now_s: float) -> tuple[float, float]:
        """The window and age of what `selector` adds to the figure, on the Prometheus server's clock."""
        _, result = self._ask(f"{selector}[{round(1000 * (range_s or LOOKBACK_S))}ms]", time=now_s)
        series = [entry["values"] for entry in result if "values" in entry]
        if not range_s:  # a series that has ended adds nothing to a gauge, but stays in the look-back
            series = sorted(series, key=lambda samples: samples[-1][0])[-1:]
        if not series or min(map(len, series)) < 2:
            raise NoReading(f"{selector} has too few samples")
        window_s = age_s = 0.0
        for samples in series:
            scrape_s = statistics.median(new[0] - old[0] for old, new in pairwise(samples))
            age_s = max(age_s, now_s - samples[-1][0])
            if now_s - samples[-1][0] > (GAP_SCRAPES if range_s else LATE_SCRAPES) * scrape_s:
                raise NoReading(f"{selector} has stalled: its newest sample is {age_s:.3g} s old")
            if function == "irate":
                samples = samples[-2:]
            elif range_s and samples[0][0] - (now_s - range_s) > GAP_SCRAPES * scrape_s:
                raise NoReading(f"the samples of {selector} do not fill its range yet")
            if function in ("rate", "irate", "increase") and range_s and _was_reset(samples):
                raise NoReading(f"the counter {selector} was reset")
            window_s = max(window_s, samples[-1][0] - samples[0][0] if range_s else scrape_s)
        return window_s, age_s

    def _ask(self, query: str, **more: float) -> tuple[str, Any]:
        server = self._server
        form = urlencode({"query": query, **more})
        request = Request(f"{server.scheme}://{server.host}{server.path.rstrip('/')}/api/v1/query?{form}")
        for name, value in server.login.items():
            request.add_unredirected_header(name, value)
        try:
            with urlopen(request, timeout=TIMEOUT_S) as response:
                data = json.load(response)["data"]
            return data["resultType"], data["result"]
        except HTTPError as error:
            with error:
                if error.code == 400 and error.headers.get_content_type() == "application/json":
                    raise FeedError(f"Prometheus refuses the query: {json.load(error)['error']}") from None
            raise NoReading(f"{server.host} answers HTTP {error.code}") from None
        except OSError as error:
            raise NoReading(f"{server.host} does not answer: {getattr(error, 'reason', error)}") from None


def _was_reset(samples: list[Any]) -> bool:
    """Whether a counter falls, or is so near zero that it fell just before: `rate()` runs low then too."""
    counts = [float(count) for _, count in samples]
    return any(new < old for old, new in pairwise(counts)) or 0 <= counts[0] < counts[1] - counts[0]
