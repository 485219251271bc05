"""The load from a Prometheus query.

An answer is stamped with the time of the question, however old its samples are, and `rate()` sinks towards
zero when the newest of them are missing. So the raw samples behind the query are read first. If they are
still on their way, the query is asked for a time that they do cover, and the figure carries that age.
"""

import http.client
import math
import statistics
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ebbline.feeds.metrics_store import MetricsStore, WrongQuery
from ebbline.feeds.promql import Selector, selectors
from ebbline.feeds.reading import FeedError, Figures, NoReading, Reading

LOOKBACK_S = 600.0
"""How far back to look for the scrape interval of a series that the query reads without a range."""

GAP_SCRAPES = 1.1
"""`rate()` bridges this many scrape intervals at either end of its range, and past that it runs low."""

FIRST_DELAY_S, MOST_DELAY_S = 10.0, 60.0
"""Samples take a while to reach a store: a slow exporter's seconds, and remote write's batches. The first
figure is allowed for until that has been measured."""


class Series(NamedTuple):
    """One series' raw samples, as (time, value) on the store's clock."""

    selector: Selector
    samples: list[tuple[float, str]]
    scrape_s: float

    @property
    def newest_s(self) -> float:
        return self.samples[-1][0]


class Delay:
    """How old one cell's newest sample has lately grown before the next one came."""

    def __init__(self) -> None:
        self._newest_s: float | None = None
        self._ages_s: deque[float] = deque(maxlen=8)

    def usual_s(self, newest_s: float, now_s: float) -> float:
        if self._newest_s is not None and newest_s > self._newest_s:
            self._ages_s.append(now_s - self._newest_s)
        self._newest_s = newest_s
        return min(max(self._ages_s), MOST_DELAY_S) if len(self._ages_s) > 1 else FIRST_DELAY_S


class Prometheus:
    """`unit_bps` is how many bits per second 1 of the query's value stands for.

    With a `cell_label`, the query gives a series for each cell, and that label names it. Without, it gives one.
    """

    def __init__(
        self,
        url: str,
        query: str,
        unit_bps: float,
        *,
        cell_label: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._store = MetricsStore(url, headers or {})
        self._query, self._unit_bps, self._label = query, unit_bps, cell_label
        self._selectors = selectors(query)
        self._delays: dict[str, Delay] = {}
        self._has_worked = False

    def read(self, wait_s: float) -> Reading | Figures:
        time.sleep(wait_s)
        try:
            figures = self._figures(max(wait_s, 1e-3))
        except WrongQuery as error:
            if self._has_worked:
                raise
            raise FeedError(str(error)) from None
        except (http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError):
            raise NoReading(f"{self._store.host} does not answer as Prometheus does") from None
        self._has_worked |= any(isinstance(figure, Reading) for figure in figures.values())
        if self._label:
            return figures
        if isinstance(figures[""], NoReading):
            raise figures[""]
        return figures[""]

    def close(self) -> None:
        pass

    def _figures(self, wait_s: float) -> Figures:
        kind, result = self._store.ask("time()")  # a store may answer for an earlier time than it says
        now_s, at_s = map(float, result if kind == "scalar" else result[0]["value"])
        values = self._values(at_s)
        raw = [(selector, self._raw(selector, at_s)) for selector in self._selectors]
        # Delayed samples can leave a range empty just now, so the raw series name cells too.
        cells = {*values, *(cell for _, found in raw for cell in found if cell is not None)}
        if not cells:
            raise NoReading("the query gives nothing")
        self._delays = {cell: self._delays.get(cell) or Delay() for cell in cells}
        figures: Figures = {}
        prompt: dict[str, list[Series]] = {}
        delayed: dict[str, list[Series]] = {}
        for cell in cells:
            try:
                series = [
                    one for selector, found in raw for one in _live(selector, found[cell] + found[None])
                ]
                (delayed if self._is_delayed(cell, series, at_s) else prompt)[cell] = series
            except NoReading as missing:
                figures[cell] = missing
        if prompt:  # asked again: a scrape may have landed since, and been counted
            figures |= self._readings(prompt, at_s, now_s, wait_s)
        if delayed:
            covered_s = min(one.newest_s + one.scrape_s / 2 for series in delayed.values() for one in series)
            figures |= self._readings(delayed, covered_s, now_s, wait_s)
        return dict(sorted(figures.items()))

    def _readings(self, cells: dict[str, list[Series]], at_s: float, now_s: float, wait_s: float) -> Figures:
        figures: Figures = {}
        values = self._values(at_s)
        for cell, series in cells.items():
            try:
                spans = [_span(one, at_s) for one in series] or [(wait_s, at_s)]
                if not 0 <= (load_bps := float(values.get(cell, "nan")) * self._unit_bps) < math.inf:
                    raise NoReading(f"the query gives {values.get(cell, 'nothing')}")
                age_s = max(0.0, now_s - min(end_s for _, end_s in spans))
                figures[cell] = Reading(load_bps, max(window_s for window_s, _ in spans), age_s)
            except NoReading as missing:
                figures[cell] = missing
        return figures

    def _values(self, time_s: float) -> dict[str, str]:
        """The query's value for each cell."""
        kind, result = self._store.ask(self._query, time_s)
        if kind not in ("vector", "scalar"):
            raise FeedError(f"the query gives a {kind}; it must give one value, as rate() does")
        result = result if kind == "vector" else [{"metric": {}, "value": result}]
        values: dict[str, str] = {}
        for entry in result:
            if (cell := self._cell(entry)) is None:
                raise WrongQuery(f"the query gives a series with no label {self._label!r}")
            if cell in values and self._label:  # for a while, a relabelled series overlaps its old self
                raise WrongQuery(f"the query gives cell {cell!r} twice; put sum by ({self._label}) around it")
            if cell in values:
                mend = "put sum() around it, pick one, or name each one's cell with --cell-label"
                raise WrongQuery(f"the query gives {len(result)} series; {mend}")
            values[cell] = entry["value"][1]
        return values

    def _cell(self, entry: dict[str, Any]) -> str | None:
        return entry["metric"].get(self._label) if self._label else ""

    def _raw(self, selector: Selector, at_s: float) -> defaultdict[str | None, list[Any]]:
        """Each cell's lists of samples. Those of series without the cell's label count for every cell."""
        back_s = 2 * selector.range_s + MOST_DELAY_S if selector.range_s else LOOKBACK_S
        entries = self._store.ask(f"{selector.text}[{round(1000 * back_s)}ms]", at_s)[1]
        if (
            not selector.range_s
        ):  # a series that has ended adds nothing to a gauge, but stays in the look-back
            present = {_labels(entry) for entry in self._store.ask(selector.text, at_s)[1]}
            entries = [entry for entry in entries if _labels(entry) in present]
        found = defaultdict(list)
        for entry in entries:
            # VictoriaMetrics shows the mark that ends a series as a sample.
            if samples := [sample for sample in entry.get("values", ()) if sample[1] != "NaN"]:
                found[self._cell(entry)].append(samples)
        return found

    def _is_delayed(self, cell: str, series: list[Series], now_s: float) -> bool:
        """Whether a sample is overdue. If it is later than samples have been, the source has stalled."""
        if not series:
            return False
        oldest = min(series, key=lambda one: one.newest_s + one.scrape_s)
        age_s = now_s - oldest.newest_s
        if age_s > 2 * oldest.scrape_s + self._delays[cell].usual_s(oldest.newest_s, now_s):
            raise NoReading(f"{oldest.selector.text} has stalled: its newest sample is {age_s:.3g} s old")
        return age_s > oldest.scrape_s


def _labels(entry: dict[str, Any]) -> frozenset[tuple[str, str]]:
    return frozenset(entry["metric"].items())


def _live(selector: Selector, found: list[Any]) -> list[Series]:
    """The series that add to the figure. One that ended a range before the others no longer does."""
    newest_s = max((samples[-1][0] for samples in found), default=0.0)
    live = [samples for samples in found if samples[-1][0] >= newest_s - (selector.range_s or math.inf)]
    if not live or min(map(len, live)) < 2:
        raise NoReading(f"{selector.text} has too few samples")
    return [
        Series(selector, samples, statistics.median(new[0] - old[0] for old, new in pairwise(samples)))
        for samples in live
    ]


def _span(series: Series, at_s: float) -> tuple[float, float]:
    """The length and the end of the window that a series adds to the figure at `at_s`."""
    name, range_s, function = series.selector
    samples = [sample for sample in series.samples if at_s - (range_s or math.inf) <= sample[0] <= at_s]
    if len(samples) < (2 if range_s else 1):
        raise NoReading(f"{name} has too few samples in its range")
    if not range_s:
        return series.scrape_s, samples[-1][0]
    if function == "irate":
        samples = samples[-2:]
    elif samples[0][0] - (at_s - range_s) > GAP_SCRAPES * series.scrape_s:
        raise NoReading(f"the samples of {name} do not fill its range yet")
    if function in ("rate", "irate", "increase") and _was_reset(samples):
        raise NoReading(f"the counter {name} was reset")
    return samples[-1][0] - samples[0][0], samples[-1][0]


def _was_reset(samples: list[Any]) -> bool:
    """Whether a counter falls, or is so near zero that it fell just before: `rate()` runs low then too."""
    counts = [float(count) for _, count in samples]
    return any(new < old for old, new in pairwise(counts)) or 0 <= counts[0] < counts[1] - counts[0]
