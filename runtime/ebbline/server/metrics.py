"""Prometheus metrics. A plan is summed after its reply has left, and the rest is done on a scrape."""

import time
from bisect import bisect_left
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ebbline.cell.state import LARGEST, CellPlan, CellState
from ebbline.limits import MAX_REMEMBERED
from ebbline.server.deciders import Deciders, Observer
from ebbline.server.shadow import Shadow
from ebbline.server.stream import Stream
from ebbline.wire.errors import CODES, SetupError
from ebbline.wire.messages import Decision, State

MAX_LABELLED = 200
"""Cells with a label of their own. Peers choose names, so any more are summed under `cell=""`."""

SILENT_S = 300.0
"""A cell leaves the gauges after this long without a state, or three slots if that is longer."""

_BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
_GAUGES = {
    "load_bps": "The load in the cell's newest state.",
    "target_bps": "Its target.",
    "granted_bps": "The sum of the rates in its newest plan.",
    "backlog_bytes": "What its rows have left to send.",
    "at_risk_bytes": "The part of that in rows that will be late.",
}


class _Cell(NamedTuple):
    until_s: float
    values: tuple[float, ...]


class Metrics(Observer, Collector):
    def __init__(self, deciders: Deciders, shadow: Shadow | None, stream: Stream | None) -> None:
        self._deciders, self._shadow, self._stream = deciders, shadow, stream
        self._replies = Counter(dict.fromkeys(("plan", "action", "grant"), 0))
        self._refusals = Counter(dict.fromkeys(CODES, 0))
        self._fallbacks = 0
        self._buckets, self._took_s = [0] * (len(_BUCKETS_S) + 1), 0.0
        self._cells: OrderedDict[str | int, _Cell] = OrderedDict()  # the longest silent first
        self._labelled: set[str] = set()
        self._unsummed: list[tuple[State, Decision]] = []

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

    def decided(self, states: Sequence[State], decisions: Sequence[Decision]) -> None:
        self._unsummed += zip(states, decisions, strict=True)

    def replied(self, kind: str, code: str | None) -> None:
        if code:
            self._refusals[code] += 1
        elif kind in self._replies:
            self._replies[kind] += 1

    def settle(self, requests: int, took_s: float) -> None:
        decided, self._unsummed = self._unsummed, []
        for state, plan in decided:
            if isinstance(state, CellState) and isinstance(plan, CellPlan):
                self._note(state, plan)
        self._buckets[bisect_left(_BUCKETS_S, took_s)] += requests
        self._took_s += requests * took_s

    def collect(self) -> Iterator[Metric]:
        yield _counter("decisions", "Decisions made, by the reply's type.", "type", self._replies)
        yield _counter("refusals", "Error replies, by code.", "code", self._refusals)
        yield CounterMetricFamily("ebbline_fallbacks", "Plans made after the model failed.", self._fallbacks)
        yield HistogramMetricFamily(
            "ebbline_request_seconds",
            "From a request's batch being read to its replies being queued.",
            list(zip([*map(str, _BUCKETS_S), "+Inf"], accumulate(self._buckets), strict=True)),
            self._took_s,
        )
        policies = GaugeMetricFamily("ebbline_policy_info", "The policies in use.", labels=["kind", "sha256"])
        for kind, digest in self._deciders.digests().items():
            policies.add_metric([kind, digest], 1)
        yield policies
        yield from self._cell_gauges()
        if self._stream:
            text = "Streamed states that a newer one replaced."
            yield CounterMetricFamily("ebbline_superseded", text, self._stream.superseded)
        if self._shadow:
            for name, count in vars(self._shadow.differences).items():
                yield CounterMetricFamily(
                    f"ebbline_shadow_{name}", "The candidate against the live one.", count
                )

    def _note(self, state: CellState, plan: CellPlan) -> None:
        self._fallbacks += plan.source == "fallback"
        remaining = np.minimum(state.remaining_bytes, LARGEST)
        sums = plan.rate_bps.sum(), remaining.sum(), remaining.dot(plan.at_risk)
        until_s = time.monotonic() + max(SILENT_S, 3 * state.slot_s)
        self._cells[state.cell] = _Cell(until_s, (state.load_bps, state.target_bps, *map(float, sums)))
        self._cells.move_to_end(state.cell)
        if len(self._cells) > MAX_REMEMBERED:
            self._cells.popitem(last=False)

    def _cell_gauges(self) -> Iterator[Metric]:
        now_s = time.monotonic()
        live = [
            (str(name), cell.values) for name, cell in list(dict.items(self._cells)) if cell.until_s > now_s
        ]
        labelled = self._labelled.intersection(name for name, _ in live)  # a label stays while its cell lives
        sums: dict[str, list[float]] = {}
        for name, values in live:
            if len(labelled) < MAX_LABELLED:
                labelled.add(name)
            label = name if name in labelled else ""
            sums[label] = [a + b for a, b in zip(sums.get(label, [0.0] * len(values)), values, strict=True)]
        self._labelled = labelled
        yield GaugeMetricFamily("ebbline_cells", "Cells heard from lately.", len(live))
        over = sum(load_bps > target_bps for _, (load_bps, target_bps, *_) in live)
        yield GaugeMetricFamily("ebbline_cells_over_target", "Those whose load is over their target.", over)
        for index, (name, text) in enumerate(_GAUGES.items()):
            gauge = GaugeMetricFamily(f"ebbline_{name}", text, labels=["cell"])
            for label, totals in sums.items():
                gauge.add_metric([label], totals[index])
            yield gauge


def _counter(name: str, text: str, label: str, counts: dict[str, int]) -> Metric:
    counter = CounterMetricFamily(f"ebbline_{name}", text, labels=[label])
    for value, count in counts.items():
        counter.add_metric([value], count)
    return counter
