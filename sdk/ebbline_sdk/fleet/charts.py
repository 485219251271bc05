"""The fleet's part of a report."""

import numpy as np

from ebbline_sdk.fleet.ranking import Ranking
from ebbline_sdk.report import Chart, Section, Table, colours, drawing, size_unit

_MOST_ROWS = 5_000  # about a megabyte of table


def fleet_section(ranking: Ranking) -> Section:
    content: list[Table | Chart] = [ranking.totals(), ranking.records(), _gain(ranking), _ratios(ranking)]
    content += [ranking.gains(_MOST_ROWS), *ranking.skips(_MOST_ROWS)]
    return Section(f"Fleet: {ranking.scenario}", ranking.answer, content, ranking.notes)


def _gain(ranking: Ranking) -> Chart:
    names = [name for name in ranking.named("policy", "baseline", "bound") if name != ranking.uncontrolled]
    colour = colours(ranking.named("policy", "baseline", "bound"))
    order = np.argsort(-ranking.gain_bytes, kind="stable")
    before = ranking.daily(ranking.uncontrolled)
    gains = {name: np.cumsum([0, *(before - ranking.daily(name))[order]]) for name in names}
    scale, unit = size_unit(max(float(np.abs(gain).max()) for gain in gains.values()))
    caption = f"Cost saved against no control, with cells in order of gain under {ranking.policy}."
    with drawing("Where to start", caption) as chart:
        for name, gain in gains.items():
            chart.axes[0].plot(gain / scale, color=colour[name], label=name)
        chart.axes[0].set(xlabel="cells under control", ylabel=f"gain ({unit} a day)")
        chart.legend()
    return chart


def _ratios(ranking: Ranking) -> Chart:
    colour = colours(ranking.named("policy", "baseline", "bound"))
    ours = ranking.daily(ranking.policy)
    caption = f"Left of 1, {ranking.policy} is the cheaper. Ratios past 2 are drawn at 2."
    with drawing("Against each baseline, cell by cell", caption) as chart:
        for name in ranking.named("baseline"):
            ratios = ((ours + 1) / (ranking.daily(name) + 1)).clip(
                max=2
            )  # a byte more, so that 0 ÷ 0 is a tie
            shares = 100 * np.arange(len(ours) + 1) / len(ours)
            chart.axes[0].step([0, *np.sort(ratios)], shares, where="post", color=colour[name], label=name)
        chart.axes[0].axvline(1, color="black", linewidth=0.8)
        chart.axes[0].set(xlabel=f"cost of {ranking.policy} ÷ the baseline's", ylabel="cells at or below (%)")
        chart.legend()
    return chart
