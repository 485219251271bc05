"""Learning curves, as a policy's file keeps them."""

import math
from collections.abc import Iterator, Mapping

from ebbline_sdk.comparison import Comparison
from ebbline_sdk.report.drawing import Chart, colours, drawing, short

MOST_CURVES = 6


def learning_curves(comparison: Comparison) -> Iterator[Chart]:
    """A chart for each policy whose file has curves."""
    colour = colours(comparison.results)
    for name, result in comparison.results.items():
        curves: Mapping[str, list[list[float]]] = result.info.get("curves") or {}
        metrics = [metric for metric, points in curves.items() if len(points) > 1][:MOST_CURVES]
        if not metrics:
            continue
        caption = f"From its training on {result.info.get('scenario')}. {result.info.get('verdict', '')}"
        columns = 2 if len(metrics) == 4 else min(len(metrics), 3)
        rows = math.ceil(len(metrics) / columns)
        with drawing(f"Learning curves: {name}", caption, rows=rows, columns=columns) as chart:
            for axes, metric in zip(chart.axes, metrics, strict=False):
                axes.plot(*zip(*curves[metric], strict=True), color=colour[name])
                axes.set(xlabel="training step", ylabel=short(metric.replace("_", " ")))
                axes.locator_params(nbins=5)
            for axes in chart.axes[len(metrics) :]:
                axes.set_visible(False)
        yield chart
