"""Cell policies, the baselines and the bound on the same held-out episodes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from tqdm import tqdm

from ebbline.cell.controller import CellController
from ebbline.cell.core import CellPolicy
from ebbline.cell.policy import load_policy
from ebbline.cell.state import Floats
from ebbline.terminal import printable
from ebbline.units import format_duration, format_rate, format_size
from ebbline_sdk.cell.baselines import baselines
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import Episodes, blocks, cut_slots, episodes, holds_back, judged_on_seen
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.growth import Growth
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.headline import DAY_S, UNAIDED, Headline, Side
from ebbline_sdk.cell.planning import Lowest, Planner, planning_table
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.comparison import Comparison, EvaluationError, Figure, Options, Result

QUICK_SLOTS = 3_000
"""A longer episode gets fewer draws by default, and planning only when it is asked for."""

PLANNING_EPISODES = 3
"""Planning runs every held-out block once, and at least this many episodes."""

_BATCH_SLOTS = 2_000_000
"""Episodes run side by side up to this many slots in all, which bounds the memory that timelines take."""

_SOURCE = (str, PathLike, type(None))
"""A policy that is loaded here, and is not a user's object."""

_MORE, _CLASSES = "Excesses and lateness", "Bytes sent in time, by class"
FIGURES = (
    Figure("cost_bytes", "cost", "bytes"),
    Figure("excess_bytes", "excess", "bytes"),
    Figure("late_bytes", "late", "bytes"),
    Figure("in_time_share", "in time", "share"),
    Figure("within_target_bytes", "within target", "bytes", _MORE),
    Figure("excesses", "excesses", "number", _MORE),
    Figure("largest_excess_bytes", "largest", "bytes", _MORE),
    Figure("longest_excess_s", "longest", "s", _MORE),
    Figure("mean_lateness_s", "mean lateness", "s", _MORE),
    Figure("max_lateness_s", "worst", "s", _MORE),
    Figure("undelivered_bytes", "never delivered", "bytes", _MORE),
)


def class_key(name: str) -> str:
    return f"in_time_share[{name}]"


def evaluate(scenario: CellScenario, policies: Mapping[str, Any], options: Options) -> Comparison:
    judged = {name: _loaded(policy, options.guard) for name, policy in policies.items()}
    infos = {name: _info(policy) for name, policy in judged.items()}
    _check_unseen(scenario, infos)
    held, quick = len(blocks(scenario, "evaluate")), scenario.slots <= QUICK_SLOTS
    seeds = options.seeds or (min(20, max(5, 40 // held)) if quick else 5)
    trials = episodes(scenario, "evaluate", seeds, options.seed)

    def own(name: str) -> str:
        """A baseline gives way to a judged policy of the same name."""
        return own(f"{name} (baseline)") if name in judged else name

    results, shown, notes = {}, {}, _notes(scenario, trials)
    for name, policy in judged.items():  # before the tuning, so that a faulty one fails at once
        figures, shown[name] = _run(trials, name, policy, options.progress)
        results[name] = Result("policy", figures, infos[name])
    rules = {own(name): rule for name, rule in baselines(scenario, options.progress).items()}
    for name, rule in rules.items():
        figures, shown[name] = _run(trials, name, rule, options.progress)
        results[name] = Result("baseline", figures)
    if options.bound:
        results[own("bound")], note = _bound(trials)
        notes.append(note)

    objects = [name for name, policy in policies.items() if not isinstance(policy, _SOURCE)]
    planned = judged | rules if options.planning else {}
    if options.planning is None:
        loaded = {name: policy for name, policy in judged.items() if name not in objects}
        if quick and (loaded or not objects):  # the baselines alone are not worth a user's wait
            planned = loaded | rules
        if slow := ", ".join(objects) if quick else "episodes this long":
            notes.append(f"Planning is slow for {slow}; --planning asks for it.")
    lowest = _lowest(scenario, planned, own("bound"), options) if planned else {}
    if bare := [
        name for name, policy in judged.items() if isinstance(policy, CellPolicy) and not policy.guarded
    ]:
        notes.append(f"The guards are off for {', '.join(bare)}.")

    duration_s = trials.slots * trials.slot_s
    quick_ones = {name: policy for name, policy in judged.items() if options.planning or name not in objects}
    unaided = {own(name): rules[own(name)] for name in UNAIDED if own(name) in rules}
    comparison = Comparison(
        kind="cell",
        scenario=scenario.name,
        episode="per day" if duration_s == 86400 else f"per episode of {format_duration(duration_s)}",
        figures=[*FIGURES, *(Figure(class_key(name), name, "share", _CLASSES) for name in trials.classes)],
        results=results,
        reference=own("MDOP"),
        uncontrolled=own("no control"),
        draws=np.array([episode.draw for episode in trials.each]),
        notes=notes,
        extra_tables=[planning_table(lowest, own("no control"), trials.capacity_bps)] if lowest else [],
        extra_json={"target_bps": trials.target_bps} | ({"lowest_target_bps": lowest} if lowest else {}),
        opener=partial(_headline, scenario, trials, quick_ones, unaided),
        detail=shown,
    )
    if options.planning:
        _ = comparison.headline  # now, while a server that is judged is still there
    return comparison


def _headline(
    scenario: CellScenario,
    trials: Episodes,
    policies: Mapping[str, Any],
    unaided: Mapping[str, Any],
    comparison: Comparison,
) -> Headline | None:
    """The best policy beside the rules that need no controller. Only `policies` are quick enough to search with."""
    if (ours := comparison.best("policy")) is None:
        return None
    growth = Growth(
        trials, in_step=bool(scenario.traffic) and all(t.start == "together" for t in scenario.traffic)
    )
    days = trials.slots * trials.slot_s / DAY_S
    daily = {
        name: {key: comparison.mean(name, key).mean / days for key in comparison.results[name].episodes}
        for name in (ours, *unaided)
    }
    searched = {
        ours: policies.get(ours),
        (best := min(unaided, key=lambda name: daily[name]["cost_bytes"])): unaided[best],
    }
    first, *others = (
        Side.of(name, figures, growth.most_devices(searched[name]) if searched.get(name) else None)
        for name, figures in daily.items()
    )
    return Headline(
        ours=first._replace(name=f"Ebbline ({ours})"),
        others=others,
        background_over_s=daily[ours]["background_over_target_s"],
        uploads=daily[ours]["uploads"],
        offered_bytes=daily[ours]["offered_bytes"],
        target_bytes=scenario.target_bps * DAY_S / 8,
        devices=growth.devices,
    )


def _loaded(policy: Any, guard: bool) -> Any:
    if isinstance(policy, (*_SOURCE, CellPolicy)):
        return load_policy(policy) if guard else unguarded(load_policy(policy))
    return policy


def _info(policy: Any) -> Mapping[str, Any]:
    """What the policy's file says, whether the policy is given bare or inside a controller."""
    inner = policy.policy if isinstance(policy, CellController) else policy
    return getattr(inner, "info", {}) if isinstance(inner, CellPolicy) else {}


def _check_unseen(scenario: CellScenario, infos: Mapping[str, Mapping[str, Any]]) -> None:
    for name, info in infos.items():
        if judged_on_seen(scenario, info):
            raise EvaluationError(
                f"{name} was trained on slots of {scenario.name}'s trace that would judge it; judge it on other "
                "days, or train and judge with one duration, short enough to give the trace four blocks"
            )


def _run(trials: Episodes, name: str, policy: Any, progress: bool) -> tuple[dict[str, Floats], Outcome]:
    """Each episode's figures, and the one that the charts show in full: the busiest block's first draw."""
    busiest = int(np.argmax([episode.background_bps.sum() for episode in trials.each if episode.draw == 0]))
    parts, step, slots = [], max(1, _BATCH_SLOTS // trials.slots), len(trials.each) * trials.slots
    with tqdm(total=slots, desc=printable(name), unit="slot", disable=not progress, leave=False) as bar:
        for start in range(0, len(trials.each), step):
            outcome = simulate(replace(trials, each=trials.each[start : start + step]), policy, bar.update)
            by_class = {class_key(each): shares for each, shares in outcome.in_time_by_class().items()}
            parts.append(outcome.figures() | by_class)
            if start <= busiest < start + step:
                shown = outcome.only(busiest - start)
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}, shown


def _bound(trials: Episodes) -> tuple[Result, str]:
    """A byte that does not fit is excess or late, so it costs at least the cheaper of the two."""
    unfitted, period = [], 1
    for episode in trials.each:
        hindsight = Hindsight(episode, trials.slot_s)
        unfitted.append(hindsight.unfitted_bytes(trials.target_bps))
        period = max(period, hindsight.period)
    note = "The bound knows the future: no policy can cost less."
    if period > 1:
        note += f" It takes {period} slots as one here, which can only lower it."
    return Result("bound", {"cost_bytes": min(trials.late_weight, 1.0) * np.array(unfitted)}), note


def _lowest(
    scenario: CellScenario, policies: Mapping[str, Any], bound: str, options: Options
) -> dict[str, Lowest]:
    draws = math.ceil(PLANNING_EPISODES / len(blocks(scenario, "evaluate")))
    planner = Planner(episodes(scenario, "evaluate", draws, options.seed))
    each = tqdm(policies.items(), "planning", disable=not options.progress, leave=False)
    lowest = {name: planner.lowest(policy) for name, policy in each}
    return lowest | {bound: planner.bound}


def _notes(scenario: CellScenario, trials: Episodes) -> list[str]:
    first_draw = [episode for episode in trials.each if episode.draw == 0]
    draws = len(trials.each) // len(first_draw)
    offered_bytes = float(np.mean([episode.workload.size_bytes.sum() for episode in trials.each]))
    notes = [
        f"Cost = excess + {trials.late_weight:g} × late. Excess is what the uploads add above the target of "
        f"{format_rate(trials.target_bps)}; they come to {format_size(offered_bytes)} in an episode."
    ]
    if scenario.measured is None:
        return [*notes, f"Episodes: {len(trials.each):,}, from {_counted(draws, 'random draw')}."]
    unheld = not holds_back(scenario)
    notes.append(
        f"Episodes: {_counted(len(first_draw), 'block' if unheld else 'held-out block')} of the trace, with "
        f"{_counted(draws, 'draw')} of the uploads. Intervals cover those draws, not other days."
    )
    if unheld:
        notes.append(
            "The trace is too short to hold a block back, so the tuned rule was tuned on these same ones."
        )
    if cut := cut_slots(scenario):
        notes.append(f"The trace passes the capacity in {_counted(cut, 'slot')}, and is cut to it there.")
    if gaps := sum(episode.gaps for episode in first_draw):
        notes.append(
            f"Gaps in the trace: {gaps:,} of {len(first_draw) * trials.slots:,} slots are interpolated."
        )
    return notes


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
