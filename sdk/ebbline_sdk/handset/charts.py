"""The handset's charts: what cellular buys, one journey, and the policy's map."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from ebbline.handset.state import ACTIONS, HandsetState
from ebbline.units import format_rate
from ebbline_sdk.comparison import Comparison
from ebbline_sdk.handset.baselines import usual_rates
from ebbline_sdk.handset.evaluation import Detail
from ebbline_sdk.handset.harness import ask, timeline
from ebbline_sdk.report import Chart, colours, drawing, rate_unit, size_unit, time_unit
from ebbline_sdk.report.drawing import short

LABELS = ("idle", "cellular", "Wi-Fi")
SHADES = ("#e4e4e4", "#444444", "#88ccee")
"""For each action. They differ in lightness, and none is a policy's colour."""

_MAP_STEPS = 40


def charts(comparison: Comparison) -> Iterator[Chart]:
    name = comparison.best("policy") or comparison.reference
    yield _trade_off(comparison)
    if not comparison.detail.scenario.lives:
        yield _journey(comparison, name)
    yield _policy_map(comparison.detail, name)


def draw_actions(axes: Axes, times: Any, sizes: Any, actions: Any) -> None:
    """A map of `actions`, which is [size, time], with a legend entry for each action."""
    axes.pcolormesh(times, sizes, actions, cmap=ListedColormap(SHADES), vmin=0, vmax=2, shading="nearest")
    for label, shade in zip(LABELS, SHADES, strict=True):
        axes.fill([], [], color=shade, label=label)


def _trade_off(comparison: Comparison) -> Chart:
    colour = colours(comparison.results)
    points = {
        name: (comparison.mean(name, "cellular_bytes"), comparison.mean(name, "in_time_share"))
        for name in comparison.results
    }
    scale, unit = size_unit(max(sent.mean for sent, _ in points.values()))
    lowest = points[comparison.reference][1].mean - 0.06
    caption = (
        "Up and to the left is better. Bars are 95% intervals. The right panel magnifies the top of the left."
    )
    with drawing("Cellular bytes against deadlines met", caption, columns=2, height_in=4) as chart:
        for name, (sent, met) in points.items():
            marker = {"policy": "o", "baseline": "s", "bound": "*"}[comparison.results[name].role]
            for axes in chart.axes if met.mean >= lowest else chart.axes[:1]:
                errors = 100 * (met.high - met.mean), (sent.high - sent.mean) / scale
                axes.errorbar(sent.mean / scale, 100 * met.mean, *errors, fmt="none", color=colour[name])
                axes.plot(sent.mean / scale, 100 * met.mean, marker, ms=8, color=colour[name], label=name)
        for axes in chart.axes:
            axes.set(xlabel=f"over cellular ({unit} per transfer)", ylabel="finished in time (%)")
        chart.legend()
    return chart


def _journey(comparison: Comparison, name: str) -> Chart:
    detail: Detail = comparison.detail
    ours, theirs = (
        comparison.results[each].episodes["cellular_bytes"] for each in (name, comparison.reference)
    )
    mixed = np.flatnonzero((ours > 0) & (ours < 0.99 * theirs))
    among = mixed if len(mixed) else np.arange(len(ours))
    trip = detail.trips[among[np.argsort((theirs - ours)[among])[len(among) // 2]]]
    slots = np.arange(max(transfer.due for transfer in trip.transfers))
    cellular, wifi = (
        rates[(trip.start + slots) % len(detail.links)]
        for rates in (detail.links.cellular_bps, detail.links.wifi_bps)
    )
    time_scale, time_name = time_unit(len(slots) * detail.scenario.slot_s)
    rate_scale, rate_name = rate_unit(max(cellular.max(), wifi.max()))
    size_scale, size_name = size_unit(max(transfer.size_bytes for transfer in trip.transfers))
    edges = np.arange(len(slots) + 1) * detail.scenario.slot_s / time_scale
    names, colour = list(dict.fromkeys((name, comparison.reference))), colours(comparison.results)

    kind = "journeys on which it saved some cellular bytes but not all" if len(mixed) else "journeys"
    caption = f"The median saving of {name}, among the {kind}. A dotted line is a deadline."
    with drawing(
        "One journey", caption, rows=3, height_in=5.4, sharex=True, height_ratios=[3, 1, 3]
    ) as chart:
        rates, choices, left = chart.axes
        rates.stairs(wifi / rate_scale, edges, fill=True, color=SHADES[2], label=LABELS[2])
        rates.stairs(cellular / rate_scale, edges, baseline=None, color=SHADES[1], label=LABELS[1])
        taken = np.full((len(names), len(slots)), np.nan)
        for row, each in enumerate(names):
            steps = timeline(detail.scenario, detail.links, trip, detail.policies[each])
            taken[row, list(steps)] = [ACTIONS.index(action) for action, _ in steps.values()]
            sizes = [trip.transfers[0].size_bytes, *(size for _, size in steps.values())]
            times = edges[[0, *(slot + 1 for slot in steps)]]
            left.plot(times, np.array(sizes) / size_scale, color=colour[each], label=each)
        draw_actions(choices, (edges[1:] + edges[:-1]) / 2, range(len(names)), taken)
        choices.set_yticks(range(len(names)), [short(each) for each in names])
        for transfer in trip.transfers:
            left.axvline(edges[transfer.due], color="black", linestyle=":")
        rates.set_ylabel(f"link rate ({rate_name})")
        left.set(xlabel=f"time ({time_name})", ylabel=f"left to send ({size_name})")
        chart.legend()
    return chart


def _policy_map(detail: Detail, name: str) -> Chart:
    scenario, policy = detail.scenario, detail.policies[name]
    cellular_bps, wifi_bps = usual_rates(detail.links)
    situations: Sequence[tuple[float, float]] = [
        (cellular_bps / 2, 0.0),
        (cellular_bps, 0.0),
        (cellular_bps, min(wifi_bps, cellular_bps / 2)),
    ]
    slots = np.unique(np.linspace(1, scenario.slots(max(scenario.deadlines_s)), _MAP_STEPS).round())
    deadlines_s = slots * scenario.slot_s
    sizes_bytes = np.arange(1, _MAP_STEPS + 1) * max(scenario.sizes_bytes) / _MAP_STEPS
    (time_scale, time_name), (size_scale, size_name) = time_unit(deadlines_s[-1]), size_unit(sizes_bytes[-1])

    def action(size: float, deadline: float, cellular: float, wifi: float) -> int:
        state = HandsetState(remaining_bytes=size, deadline_s=deadline, cellular_bps=cellular, wifi_bps=wifi)
        return ACTIONS.index(ask(policy, state)[0])

    caption = "Its choice for one transfer, with nothing remembered of the device."
    with drawing(
        f"What {name} chooses", caption, columns=len(situations), sharey=True, height_in=3.6
    ) as chart:
        for axes, (cellular, wifi) in zip(chart.axes, situations, strict=True):
            actions = [[action(size, due, cellular, wifi) for size in sizes_bytes] for due in deadlines_s]
            draw_actions(axes, deadlines_s / time_scale, sizes_bytes / size_scale, np.transpose(actions))
            title = f"cellular {format_rate(float(f'{cellular:.2g}'))}, "
            title += f"Wi-Fi {format_rate(float(f'{wifi:.2g}'))}" if wifi else "no Wi-Fi"
            axes.set(title=title, xlabel=f"time left ({time_name})")
        chart.axes[0].set_ylabel(f"left to send ({size_name})")
        chart.legend()
    return chart
