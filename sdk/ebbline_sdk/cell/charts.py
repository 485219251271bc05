"""A cell's charts: load against the target, the backlog and QoS levels, lateness by class, and costs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ebbline.arrays import Floats
from ebbline_sdk.cell.days import class_key
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.comparison import Comparison
from ebbline_sdk.report.drawing import Chart, colours, drawing, rate_unit, short, size_unit, time_unit

MOST_POINTS = 1_500
"""A longer timeline is shown as means of several slots."""

MOST_POLICIES = 4
MOST_CLASSES = 12

_LEVELS = {
    "QoS 0, forced": "#000000",
    "QoS 1": "#414487",
    "QoS 2": "#2a9d8e",
    "QoS 3": "#bddf26",
    "QoS 4, held": "#e2e2e2",
}
_BACKGROUND, _EXCESS = "#c9ced6", "#1a1a1a"


def charts(comparison: Comparison) -> Iterator[Chart]:
    judged = [name for name, result in comparison.results.items() if result.role == "policy"]
    judged.sort(key=lambda name: comparison.mean(name).mean)
    best = judged[:MOST_POLICIES] or [comparison.reference]
    yield load_chart(comparison, [comparison.uncontrolled, *best])
    yield _costs(comparison)
    yield queue_chart(comparison, best)
    yield _lateness(comparison)


def load_chart(comparison: Comparison, names: Sequence[str]) -> Chart:
    """One episode's load under each of `names`, one above the other."""
    shown, colour = comparison.detail, colours(comparison.results)
    time = _Timeline(shown[names[0]])
    target_bps = shown[names[0]].episodes.target_bps
    scale, unit = rate_unit(target_bps)
    caption = (
        f"One episode, or the busiest day of a trace. Uploads lie on top of the background.{time.remark}"
    )
    with drawing("Load against the target", caption, rows=len(names), sharex=True, sharey=True) as chart:
        for axes, name in zip(chart.axes, names, strict=True):
            outcome = shown[name]
            background = time.means(outcome.background_bps[0]) / scale
            load = background + time.means(outcome.managed_bps[0]) / scale
            within = np.minimum(load, np.maximum(background, target_bps / scale))
            layers = (
                (background, np.zeros_like(load), _BACKGROUND, "background"),
                (within, background, colour[name], f"uploads, {short(name)}"),
                (load, within, _EXCESS, "excess"),
            )
            for top, bottom, fill, label in layers:
                time.fill(axes, bottom, top, fill, label)
            axes.axhline(target_bps / scale, color="#d62728", linestyle="--", linewidth=1, label="target")
            figures = outcome.figures()
            text = comparison.figures[0].text
            excess, late = (text(figures[key][0]) for key in ("excess_bytes", "late_bytes"))
            title = f"{short(name)}: {excess} excess, {late} late"
            axes.set(title=title, ylabel=f"load ({unit})", xlim=time.span)
        chart.axes[-1].set(xlabel=time.label, ylim=(0, None))
        chart.legend()
    return chart


def queue_chart(comparison: Comparison, names: Sequence[str]) -> Chart:
    """One episode's backlog, and the QoS levels that each of `names` gave."""
    shown, colour = comparison.detail, colours(comparison.results)
    time = _Timeline(shown[names[0]])
    waiting = {name: shown[name].backlog_bytes[0] for name in (comparison.uncontrolled, *names)}
    scale, unit = size_unit(max(backlog.max() for backlog in waiting.values()))
    caption = f"The same episode. A deadline forces level 0; 1 to 3 go in order; 4 holds.{time.remark}"
    with drawing("Backlog and QoS levels", caption, rows=1 + len(names), sharex=True) as chart:
        for name, backlog in waiting.items():
            steps = _closed(time.means(backlog) / scale)
            chart.axes[0].step(time.edges, steps, where="post", color=colour[name], label=name)
        chart.axes[0].set(title="Bytes waiting", ylabel=f"backlog ({unit})", ylim=(0, None))
        for axes, name in zip(chart.axes[1:], names, strict=True):
            below = np.zeros(len(time.edges) - 1)
            for rows, (label, fill) in zip(shown[name].qos_rows[0].T, _LEVELS.items(), strict=True):
                top = below + time.means(rows)
                time.fill(axes, below, top, fill, label)
                below = top
            axes.set(title=f"Levels under {short(name)}", ylabel="uploads waiting", ylim=(0, None))
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        chart.axes[-1].set(xlabel=time.label, xlim=time.span)
        chart.legend()
    return chart


def _costs(comparison: Comparison) -> Chart:
    costs, colour = {name: comparison.mean(name) for name in comparison.results}, colours(comparison.results)
    scale, unit = size_unit(max(cost.mean for cost in costs.values()))
    caption = "All episodes, with 95% intervals. The hatched part is the price of late bytes."
    with drawing("Cost", caption, height_in=0.8 + 0.3 * len(costs)) as chart:
        (axes,) = chart.axes
        for place, (name, cost) in enumerate(costs.items()):
            error = (cost.high - cost.mean) / scale
            axes.barh(place, cost.mean / scale, color=colour[name], xerr=None if math.isnan(error) else error)
            if "excess_bytes" in comparison.results[name].episodes:
                excess = comparison.mean(name, "excess_bytes").mean
                hatch: dict[str, Any] = {"fill": False, "hatch": "////", "edgecolor": "white", "linewidth": 0}
                axes.barh(place, (cost.mean - excess) / scale, left=excess / scale, **hatch)
        axes.set_yticks(range(len(costs)), map(short, costs))
        axes.set(xlabel=f"cost ({unit} {comparison.episode})", xlim=(0, None), ylim=(len(costs) - 0.4, -0.6))
        axes.grid(False, axis="y")
    return chart


def _lateness(comparison: Comparison) -> Chart:
    shown, colour = comparison.detail, colours(comparison.results)
    late = {
        traffic: [1 - comparison.mean(name, class_key(traffic)).mean for name in shown]
        for traffic in shown[comparison.reference].episodes.classes
    }
    worst = sorted(late, key=lambda traffic: -max(late[traffic]))[:MOST_CLASSES]
    classes = [traffic for traffic in late if traffic in worst]
    caption = "All episodes: the share of each class's bytes that were unsent at their deadline."
    if len(classes) < len(late):
        caption += f" These are the {len(classes)} latest of {len(late)} classes."
    with drawing("Lateness by class", caption) as chart:
        (axes,) = chart.axes
        width = 0.8 / len(shown)
        for place, name in enumerate(shown):
            shares = [late[traffic][place] for traffic in classes]
            centres = np.arange(len(classes)) - 0.4 + (place + 0.5) * width
            bars = axes.bar(centres, shares, width, color=colour[name], label=name)
            if len(classes) * len(shown) <= 30:
                labels = [f"{100 * share:.2g}" if share < 0.995 else "100" for share in shares]
                axes.bar_label(bars, labels, size=8)
        axes.set_xticks(range(len(classes)), map(short, classes), rotation=20 * (len(classes) > 5))
        axes.set(
            ylabel="late bytes (% of the class)", ylim=(0, max(0.01, 1.12 * max(map(max, late.values()))))
        )
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}")
        axes.grid(False, axis="x")
        chart.legend()
    return chart


class _Timeline:
    """An episode's time axis, in at most `MOST_POINTS` steps."""

    def __init__(self, outcome: Outcome) -> None:
        slots, slot_s = outcome.managed_bps.shape[1], outcome.episodes.slot_s
        stride = math.ceil(slots / MOST_POINTS)
        scale, unit = time_unit(slots * slot_s)
        self._slots = np.append(np.arange(0, slots, stride), slots)
        self.edges = self._slots * slot_s / scale
        self.span, self.label = (0, self.edges[-1]), f"time ({unit})"
        self.remark = f" Each step is the mean of {stride} slots." if stride > 1 else ""

    def means(self, series: NDArray[Any]) -> Floats:
        means: Floats = np.add.reduceat(series, self._slots[:-1], dtype=float) / np.diff(self._slots)
        return means

    def fill(self, axes: Axes, bottom: Floats, top: Floats, colour: str, label: str) -> None:
        """Shade between two series of means. `axes.stairs` would take a Python call for each step."""
        bounds = _closed(bottom), _closed(top)
        axes.fill_between(self.edges, *bounds, step="post", color=colour, linewidth=0, label=label)


def _closed(steps: Floats) -> Floats:
    """With a value for the last edge too."""
    return np.append(steps, steps[-1])
