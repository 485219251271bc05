"""Prometheus metrics. Replies are counted after they have left, and the rest is done on a scrape."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from itertools import accumulate
from typing import Any, get_args

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ebbline.arrays import Floats
from ebbline.cell.state import LARGEST, CellPlan
from ebbline.events import Activity
from ebbline.progress import Outcome
from ebbline.server.board import Cell, is_over
from ebbline.server.shadow import Shadow
from ebbline.server.site import Site
from ebbline.server.stream import Stream
from ebbline.wire.errors import CODES, SetupError

MAX_LABELLED = 200
"""Cells with a label of their own. Peers choose names, so any more are summed under `cell=""`."""

SILENT_S = 300.0
"""What a cell's newest state shows is dropped after this long, or three slots if that is longer."""

_BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)

_Figures = dict[str, tuple[str, Callable[[Cell], Any]]]
_OF_STATE: _Figures = {
    "load_bps": ("The load in the cell's newest state.", lambda cell: cell.state.load_bps),
    "target_bps": ("Its target.", lambda cell: cell.state.target_bps),
    "granted_bps": ("The sum of the rates in its newest plan.", lambda cell: cell.plan.rate_bps.sum()),
    "uploads_waiting": ("Its rows.", lambda cell: np.count_nonzero(cell.state.remaining_bytes)),
    "uploads_at_risk": ("Those that will be late.", lambda cell: cell.plan.at_risk.sum()),
    "backlog_bytes": ("What its rows have left to send.", lambda cell: _left(cell).sum()),
    "at_risk_bytes": ("The part in rows that will be late.", lambda cell: _left(cell) @ cell.plan.at_risk),
}
_OF_FEED: _Figures = {
    "load_age_seconds": ("How old the cell's newest load is.", Cell.load_age_s),
    "slot_seconds": ("How often a load should come.", lambda cell: cell.state.slot_s),
}
_COUNTS: _Figures = {
    "over_target_bytes": ("What the cell carried above its target.", lambda cell: cell.over_target_bytes),
    "over_target_seconds": ("How long it was above its target.", lambda cell: cell.over_target_s),
}


class Metrics(Collector):
    def __init__(self, site: Site, shadow: Shadow | None, stream: Stream | None) -> None:
        self._site, self._shadow, self._stream = site, shadow, stream
        self._decisions = Counter(dict.fromkeys(("plan", "action", "grant"), 0))
        self._refusals = Counter(dict.fromkeys(CODES, 0))
        self._fallbacks = 0
        self._buckets, self._took_s = [0] * (len(_BUCKETS_S) + 1), 0.0
        self._labelled: set[str] = set()

    def start(self, port: int, cleanup: ExitStack) -> int:
        """Serve `/metrics` to this machine, and return the port."""
        if type(port) is not int or not 0 <= port < 2**16:
            raise SetupError(f"cannot serve metrics on port {port!r}: a port is from 0 to 65535")
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            server, _ = start_http_server(port, "127.0.0.1", registry)
        except OSError as error:
            raise SetupError(f"cannot serve metrics on port {port}: {error.strerror}") from None
        cleanup.callback(server.server_close)
        cleanup.callback(server.shutdown)
        return server.server_port

    def observe(self, activity: Activity) -> None:
        for _, decision, *_ in activity.decided:
            is_plan = isinstance(decision, CellPlan)
            self._decisions["plan" if is_plan else "action"] += 1
            self._fallbacks += getattr(decision, "source" if is_plan else "reason") == "fallback"
        for reply in activity.replies:
            if reply == "grant":
                self._decisions[reply] += 1
            elif reply in self._refusals:
                self._refusals[reply] += 1
        self._buckets[bisect_left(_BUCKETS_S, activity.took_s)] += len(activity.replies)
        self._took_s += len(activity.replies) * activity.took_s

    def collect(self) -> Iterator[Metric]:
        yield _counter("decisions", "Decisions made, by the reply's type.", "type", self._decisions)
        yield _counter("refusals", "Error replies, by code.", "code", self._refusals)
        yield CounterMetricFamily(
            "ebbline_fallbacks", "Decisions made after a policy failed.", self._fallbacks
        )
        yield HistogramMetricFamily(
            "ebbline_request_seconds",
            "From a request's batch being read to its replies being queued.",
            list(zip([*map(str, _BUCKETS_S), "+Inf"], accumulate(self._buckets), strict=True)),
            self._took_s,
        )
        policies = GaugeMetricFamily("ebbline_policy_info", "The policies in use.", labels=["kind", "sha256"])
        for kind, digest in self._site.deciders.digests().items():
            policies.add_metric([kind, digest], 1)
        yield policies
        yield from self._cell_metrics()
        if self._stream:
            text = "Streamed states that a newer one replaced."
            yield CounterMetricFamily("ebbline_superseded", text, self._stream.superseded)
        if self._shadow:
            for name, count in vars(self._shadow.differences).items():
                yield CounterMetricFamily(
                    f"ebbline_shadow_{name}", "The candidate against the live one.", count
                )

    def _cell_metrics(self) -> Iterator[Metric]:
        cells = self._site.board.cells()
        groups = self._labelled_groups(cells)
        live = {label: kept for label, group in groups.items() if (kept := list(filter(_is_live, group)))}
        states = [cell.state for group in live.values() for cell in group]
        yield GaugeMetricFamily("ebbline_cells", "Cells heard from lately.", len(states))
        over = sum(map(is_over, states))
        yield GaugeMetricFamily("ebbline_cells_over_target", "Those whose load is over their target.", over)
        fed = {name for name, cell in cells.items() if cell.fed()}
        unfed = sum(upload.cell not in fed for upload in self._site.coordinator.waiting())
        yield GaugeMetricFamily("ebbline_uploads_unfed", "Uploads in cells that have no fresh load.", unfed)

        for kind, figures, shown, join in (
            (GaugeMetricFamily, _OF_STATE, live, sum),
            (GaugeMetricFamily, _OF_FEED, groups, max),
            (CounterMetricFamily, _COUNTS, groups, sum),
        ):
            for name, (text, figure) in figures.items():
                metric = kind(f"ebbline_{name}", text, labels=["cell"])
                for label, group in shown.items():
                    metric.add_metric([label], float(join(map(figure, group))))
                yield metric

        ended = CounterMetricFamily(
            "ebbline_uploads_ended", "Uploads, by outcome.", labels=["cell", "outcome"]
        )
        for label in dict.fromkeys([*groups, ""]):
            counts = [cell.ended for cell in groups.get(label, ())]
            counts += [] if label else [self._site.board.ended_unfed]
            for outcome in get_args(Outcome):
                ended.add_metric([label, outcome], sum(count[outcome] for count in counts))
        yield ended

    def _labelled_groups(self, cells: Mapping[str | int, Cell]) -> dict[str, list[Cell]]:
        """A label stays with its cell, but a silent cell gives way to one that lives."""
        live = [str(name) for name, cell in cells.items() if _is_live(cell)]
        known = [str(name) for name in cells if str(name) in self._labelled]
        claims = dict.fromkeys([*filter(self._labelled.__contains__, live), *live, *known, *map(str, cells)])
        self._labelled = labelled = set(list(claims)[:MAX_LABELLED])
        groups: dict[str, list[Cell]] = {}
        for name, cell in cells.items():
            groups.setdefault(str(name) if str(name) in labelled else "", []).append(cell)
        return groups


def _is_live(cell: Cell) -> bool:
    return cell.silent_s() < max(SILENT_S, 3 * cell.state.slot_s)


def _left(cell: Cell) -> Floats:
    return np.minimum(cell.state.remaining_bytes, LARGEST)


def _counter(name: str, text: str, label: str, counts: Mapping[str, float]) -> Metric:
    counter = CounterMetricFamily(f"ebbline_{name}", text, labels=[label])
    for value, count in counts.items():
        counter.add_metric([value], count)
    return counter
