"""The cell paper's experiments, with what it printed beside what Ebbline obtains."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.policy import load_policy
from ebbline_sdk.cell.charts import load_chart, queue_chart
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.harness import unguarded
from ebbline_sdk.cell.simulator import Queue
from ebbline_sdk.comparison import Comparison
from ebbline_sdk.evaluation import evaluate
from ebbline_sdk.report import Chart, Section, Table, colours, drawing
from ebbline_trainer.runs import train

BARE, GUARDED = "paper", "paper, guarded"
"""The preset as the paper has it, and as Ebbline serves it."""

ROWS = ("no control", "MDOP", BARE, GUARDED, "laxity", "bundled")

QUICK_EFFORT = 0.24
"""Six rounds of the usual 25."""

Printed = Mapping[str, Sequence[float]]
TABLE_4: Printed = {"no control": (24.7, 21.4), BARE: (5.4, 40.6)}
TABLE_6: Printed = {"no control": (33.9, 1769.2), "MDOP": (4.2, 1795.0), BARE: (2.7, 1797.0)}
TABLE_7: Printed = {"MDOP": (0.7, 4, 15), BARE: (0.4, 2, 16)}
TABLE_8: Printed = {"MDOP": (0.95, 0.89, 1.0), BARE: (0.95, 0.91, 1.0)}

_VOLUMES = {"excess, MB": ",.1f", "within target, MB": ",.1f", "late, MB": ",.1f"}
_TOLERANCES = {"30 s": ["A"], "60 s": ["B", "C"], "120 s": ["D"]}
_KEY = f"'{BARE}' is the preset without the deadline guard, as in the paper; '{GUARDED}' is as it is served."

_BASIC_CAVEATS = (
    "The printed 24.7 MB of excess cannot pass the stated cap of 625 kB/s, which allows 8 MB. With no cap it "
    "would be 25 MB.",
    "The paper's simulator is packet-level, with TCP, and its rows add up to 46 MB for 40 MB of content. "
    "This one is fluid, and counts content alone.",
)
_COMPARISON_CAVEATS = (
    "Table 5's UE counts (6, 4, 7, 3) offer 3,652 MB where the text says 1,920. Moved one column along, to "
    "(4, 7, 3, 6), they offer 1,912, and the scenario uses those.",
    "Content C, 38.5 MB in 60 s at 500 kB/s, can never be in time, and each one delays the next. Sent in "
    "order, at most 27% of the 60 s bytes are in time, not the printed 89 to 91%. The guard does better by "
    "putting a new content before an overdue one.",
    "In a fluid cell without background even MDOP has little or no excess, so the printed cut of 35% cannot "
    "be tested on this scenario.",
    "The reward looks only at the load. Where the load stays within the target, it gives the learner no "
    "reason to meet a deadline. Here even random levels earn all of it, so a full run trains for 200 "
    "episodes and not the paper's 800.",
)


def reproduce(
    folder: Path, *, seed: int, quick: bool, say: Callable[[str], object], progress: bool
) -> Iterator[Section]:
    """Train the preset on each scenario, leave its policy in `folder`, and give a section for each."""
    experiments = {"paper-basic": basic, "paper-comparison": comparison, "demo-cell": with_background}
    for scenario, section in experiments.items():
        say(f"Training the cell paper's method on {scenario}")
        path, effort = folder / f"{scenario}.onnx", QUICK_EFFORT if quick else 1.0
        train(scenario, path, seed=seed, preset="paper", effort=effort, progress=progress)
        yield section(load_policy(path))


def basic(policy: CellPolicy) -> Section:
    """The paper's Section 3.2."""
    found = _judged("paper-basic", policy, 1)
    table = _beside("Table 4", _VOLUMES, TABLE_4, lambda name: _volumes(found, name))
    ours, theirs = (_volumes(found, name)[0] for name in (BARE, "no control"))
    content = (
        replace(table, caption=_KEY),
        _curves("Figure 5", policy),
        _levels("Figure 6", found.detail[BARE].episodes, policy),
        replace(load_chart(found, ["no control", BARE, GUARDED]), caption=""),
    )
    answer = (
        f"The paper's method has {ours:.1f} MB of excess and no control {theirs:.1f} MB; the paper printed "
        f"{TABLE_4[BARE][0]} and {TABLE_4['no control'][0]}."
    )
    return Section("Cell: two uploads (paper-basic)", answer, content, _BASIC_CAVEATS)


def comparison(policy: CellPolicy) -> Section:
    """The paper's Section 3.3."""
    found = _judged("paper-comparison", policy, 1)

    def excesses(name: str) -> list[float]:
        largest, *rest = _means(found, name, "largest_excess_bytes", "longest_excess_s", "excesses")
        return [largest / 1e6, *rest]

    def in_time(name: str) -> list[float]:
        return [_in_time(found.detail[name], classes) for classes in _TOLERANCES.values()]

    peaks = {"largest excess, MB": ".1f", "longest, s": ".0f", "excesses": ".0f"}
    shares = {f"in time, {tolerance}": ".2f" for tolerance in _TOLERANCES}
    content = (
        replace(_beside("Table 6", _VOLUMES, TABLE_6, lambda name: _volumes(found, name)), caption=_KEY),
        _beside("Table 7", peaks, TABLE_7, excesses),
        _beside("Table 8", shares, TABLE_8, in_time),
        _curves("Figure 8", policy),
        replace(load_chart(found, ROWS[:4]), title="Figure 9: load against the target", caption=""),
        queue_chart(found, ["MDOP", BARE, GUARDED]),
    )
    ours, theirs = (_volumes(found, name)[0] for name in (BARE, "MDOP"))
    answer = (
        f"The paper's method has {ours:.1f} MB of excess and MDOP {theirs:.1f} MB; the paper printed "
        f"{TABLE_6[BARE][0]} and {TABLE_6['MDOP'][0]}."
    )
    return Section("Cell: twenty UEs (paper-comparison)", answer, content, _COMPARISON_CAVEATS)


def with_background(policy: CellPolicy) -> Section:
    """The paper's claim, on a cell in which MDOP has an excess to cut."""
    found = _judged("demo-cell", policy, 10)
    excess, late = (found.ratio(BARE, "MDOP", key).mean for key in ("excess_bytes", "late_bytes"))
    answer = (
        f"The paper's method has {excess:.2f} times MDOP's excess, where the paper claims 0.65, and "
        f"{late:.2f} times its late bytes."
    )
    content = (found.tables()[0], _curves("Training", policy), load_chart(found, ["MDOP", BARE, "bundled"]))
    notes = ("This scenario is not the paper's. Its background is synthetic.", *found.notes)
    return Section("Cell: the same method under background load (demo-cell)", answer, content, notes)


def _judged(scenario: str, policy: CellPolicy, seeds: int) -> Comparison:
    """The paper's own scenarios draw nothing at random, so one episode says all."""
    policies = {BARE: unguarded(policy), GUARDED: policy, "bundled": None}
    return evaluate(scenario, policies, seeds=seeds, bound=False)


def _means(found: Comparison, name: str, *figures: str) -> list[float]:
    return [found.mean(name, figure).mean for figure in figures]


def _volumes(found: Comparison, name: str) -> list[float]:
    return [size / 1e6 for size in _means(found, name, "excess_bytes", "within_target_bytes", "late_bytes")]


def _in_time(outcome: Outcome, classes: Sequence[str]) -> float:
    """The share of those classes' bytes that were sent in time."""
    own = np.isin(outcome.episodes.classes, classes)[outcome.traffic]
    return float(1 - outcome.late_bytes[own].sum() / outcome.size_bytes[own].sum())


def _beside(
    title: str, columns: Mapping[str, str], printed: Printed, obtained: Callable[[str], Sequence[float]]
) -> Table:
    """Each obtained column, and after it the paper's, if it has one. `columns` gives each one's format."""
    known = len(printed[BARE])
    heads = [""]
    rows = [[name] for name in ROWS]
    for place, (label, form) in enumerate(columns.items()):
        heads += [label, "printed"] if place < known else [label]
        for name, row in zip(ROWS, rows, strict=True):
            row.append(format(obtained(name)[place], form))
            if place < known:
                row.append(format(printed[name][place], form) if name in printed else "-")
    return Table(title, heads, rows)


def _curves(title: str, policy: CellPolicy) -> Chart:
    labels = {"total_reward": "total reward of an episode", "mean_q": "mean Q-value"}
    caption = "Exploration is included: ε falls from 1 in the first round to 0.01 in the last."
    with drawing(f"{title}: learning curves", caption, columns=2) as chart:
        for axes, (metric, label) in zip(chart.axes, labels.items(), strict=True):
            axes.plot(*zip(*policy.info["curves"][metric], strict=True))
            axes.set(xlabel="round", ylabel=label)
    return chart


def _levels(title: str, trials: Episodes, policy: CellPolicy) -> Chart:
    """Each content's level and what it has left, in one episode without the guard."""
    episode = trials.each[0]
    queue, bare, load = Queue(trials, episode), unguarded(policy), episode.workload
    levels = np.full((len(load.ue), trials.slots), np.nan)
    left_mb = np.zeros_like(levels)
    for now in range(trials.slots):
        plan([queue.slot], bare)
        for row in queue.slot.rows:
            levels[row.given, now], left_mb[row.given, now] = row.qos, row.bits / 8e6
        queue.step()
    caption = "Without the guard. Level 0 is overdue, and 4 gets no rate. Dotted lines are the deadlines."
    with drawing(f"{title}: each UE's QoS level", caption, rows=2, sharex=True) as chart:
        upper, lower = chart.axes
        for content, (name, colour) in enumerate(colours(trials.classes).items()):
            apart = 0.1 * content - 0.05  # so that two UEs at one level both show
            upper.stairs(levels[content] + apart, baseline=None, color=colour, linewidth=1.5, label=name)
            lower.plot(left_mb[content], color=colour)
            lower.axvline(load.tolerance_s[content], color=colour, linestyle=":")
        upper.set(ylabel="QoS level", yticks=range(5), ylim=(4.4, -0.4))
        lower.set(ylabel="left to send (MB)", xlabel="time (s)", xlim=(0, trials.slots))
        chart.legend()
    return chart
