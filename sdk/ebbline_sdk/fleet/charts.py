"""The fleet's part of a report."""

import numpy as np

from ebbline_sdk.fleet.ranking import Ranking
from ebbline_sdk.report import Chart, Section, Table, colours, drawing, size_unit

_MOST_ROWS = 5_000  # about a megabyte of table


def fleet_section(ranking: Ranking) -> Section:
    content: list[Table | Chart] = [ranking.totals(), _gain(ranking), ranking.records(), _ratios(ranking)]
    content += [ranking.gains(_MOST_ROWS), *ranking.skips(_MOST_ROWS)]
    return Section(f"Fleet: {ranking.scenario}", ranking.answer, content, ranking.notes)


def _gain(ranking: Ranking) -> Chart:
    colour = colours(ranking.named("policy", "baseline", "bound"))
    before = ranking.daily(ranking.uncontrolled)
    gains = {name: np.cumsum([0, *(before - ranking.daily(name))[ranking.order]]) for name in colour}
    del gains[ranking.uncontrolled]
    losers = [name for name in ranking.named("baseline") if name in gains and gains[name][-1] < 0]
    gains = {name: gain for name, gain in gains.items() if name not in losers}  # they would flatten the rest
    scale, unit = size_unit(max(float(np.abs(gain).max()) for gain in gains.values()))
    caption = f"Cost saved against no control, with cells in order of gain under {ranking.policy}."
    if losers:
        caption += f" Left out for costing more than no control: {', '.join(losers)}."
    with drawing("Where to start", caption) as chart:
        (axes,) = chart.axes
        for name, gain in gains.items():
            axes.plot(gain / scale, color=colour[name], label=name)
        axes.set(xlabel="cells under control", ylabel=f"gain ({unit} a day)")
        axes.locator_params("x", integer=True)
        chart.legend()
    return chart


def _ratios(ranking: Ranking) -> Chart:
    colour = colours(ranking.named("policy", "baseline", "bound"))
    ours = ranking.daily(ranking.policy)
    caption = f"Left of 1, {ranking.policy} is the cheaper. Ratios past 2 are drawn at 2."
    with drawing("Against each baseline, cell by cell", caption) as chart:
        for name in ranking.named("baseline"):
            ratios = np.sort((ours + 1) / (ranking.daily(name) + 1)).clip(max=2)  # so that 0 ÷ 0 is a tie
            shares = 100 * np.arange(len(ours) + 1) / len(ours)
            chart.axes[0].step([ratios[0], *ratios], shares, where="post", color=colour[name], label=name)
        chart.axes[0].axvline(1, color="black", linewidth=0.8)
        chart.axes[0].set(xlabel=f"cost of {ranking.policy} ÷ the baseline's", ylabel="cells at or below (%)")
        chart.legend()
    return chart
