"""Cell policies, the baselines and the bound on the same episodes. On data, only the time after the past counts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from tqdm import tqdm

from ebbline.arrays import Floats
from ebbline.cell.controller import CellController
from ebbline.cell.core import CellPolicy
from ebbline.cell.policy import load_policy
from ebbline.terminal import printable
from ebbline.units import DAY_S, format_duration, format_rate, format_size
from ebbline_sdk.cell.baselines import YIELDING, baselines
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.days import Days, class_key
from ebbline_sdk.cell.episodes import Episodes, check_uploads, cut_slots, episodes, unbroken
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.growth import Growth
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.headline import UNAIDED, Headline, Side, side_name
from ebbline_sdk.cell.parts import extent, has_data, holds_back, judging, period_s, span
from ebbline_sdk.cell.planning import Lowest, Planner, planning_table
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.comparison import Comparison, Figure, Options, Result

USUAL_SLOTS = 20_000
"""By default there are as many draws as make this many slots: from 1 to 5 on data, and else from 5 to 20."""

QUICK_SLOTS = 3_000
"""Planning runs as many draws as make this many slots, up to three. On more, it must be asked for."""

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


def evaluate(scenario: CellScenario, policies: Mapping[str, Any], options: Options) -> Comparison:
    judged = {name: _loaded(policy, options.guard) for name, policy in policies.items()}
    infos = {name: _info(policy) for name, policy in judged.items()}
    counted, left_out = judging(scenario, infos)
    days = Days(counted, scenario.slot_s, period_s(scenario))
    usual = np.clip(USUAL_SLOTS // len(counted), *((1, 5) if has_data(scenario) else (5, 20)))
    trials = episodes(scenario, "evaluate", options.seeds or int(usual), options.seed)
    check_uploads(scenario, "evaluate", any(len(days.due(each.workload).ue) for each in trials.each))

    def own(name: str) -> str:
        """A baseline gives way to a judged policy of the same name."""
        return own(f"{name} (baseline)") if name in judged else name

    results, shown = {}, {}
    for name, policy in judged.items():  # before the tuning, so that a faulty one fails at once
        figures, shown[name] = _run(trials, days, name, policy, options.progress)
        results[name] = days.result("policy", figures, info=infos[name])
    rules = {own(name): rule for name, rule in baselines(scenario, options.progress).items()}
    aside = [] if scenario.site.enforces == "yield" else [own(name) for name in YIELDING]
    for name, rule in rules.items():
        figures, shown[name] = _run(trials, days, name, rule, options.progress)
        results[name] = days.result("baseline", figures, aside=name in aside)
    offered_bytes = float(results[own("MDOP")].episodes["offered_bytes"].mean())
    notes = [*_notes(scenario, days, len(trials.each), offered_bytes), *left_out, _enforcers(aside)]
    if options.bound:
        results[own("bound")], note = _bound(trials, days)
        notes.append(note)

    objects = [name for name, policy in policies.items() if not isinstance(policy, _SOURCE)]
    blind = [own(name) for name in UNAIDED if name != "no control"]  # they take no notice of the target
    aimed = {name: rule for name, rule in rules.items() if name not in blind}
    planned = judged | aimed if options.planning else {}
    if options.planning is None:
        quick = len(span(scenario, "evaluate")) <= QUICK_SLOTS
        loaded = {name: policy for name, policy in judged.items() if name not in objects}
        if quick and (loaded or not objects):  # the baselines alone are not worth a user's wait
            planned = loaded | aimed
        if slow := ", ".join(objects) if quick else "episodes this long":
            notes.append(f"Planning is slow for {slow}; --planning asks for it.")
    lowest = _lowest(scenario, planned, own("bound"), options) if planned else {}
    if bare := [
        name for name, policy in judged.items() if isinstance(policy, CellPolicy) and not policy.guarded
    ]:
        notes.append(f"The guards are off for {', '.join(bare)}.")

    quick_ones = {name: policy for name, policy in judged.items() if options.planning or name not in objects}
    unaided = {own(name): rules[own(name)] for name in UNAIDED if own(name) not in aside}
    per = "per episode of" if not has_data(scenario) else "per"
    comparison = Comparison(
        kind="cell",
        scenario=scenario.name,
        episode="per day" if period_s(scenario) == DAY_S else f"{per} {format_duration(period_s(scenario))}",
        figures=[*FIGURES, *(Figure(class_key(name), name, "share", _CLASSES) for name in trials.classes)],
        results=results,
        reference=own("MDOP"),
        uncontrolled=own("no control"),
        notes=notes,
        extra_tables=[planning_table(lowest, own("no control"), trials.capacity_bps)] if lowest else [],
        extra_json={"target_bps": trials.target_bps} | ({"lowest_target_bps": lowest} if lowest else {}),
        opener=partial(_headline, scenario, len(trials.each), options.seed, quick_ones, unaided),
        detail=shown,
    )
    if options.planning:
        _ = comparison.headline  # now, while a server that is judged is still there
    return comparison


def _headline(
    scenario: CellScenario,
    draws: int,
    seed: int,
    policies: Mapping[str, Any],
    unaided: Mapping[str, Any],
    comparison: Comparison,
) -> Headline | None:
    """The best policy beside the rules that need no controller. Only `policies` are quick enough to search with."""
    if (ours := comparison.best("policy")) is None:
        return None
    growth = Growth(
        unbroken(scenario, "evaluate", draws, seed),
        in_step=bool(scenario.traffic) and all(t.start == "together" for t in scenario.traffic),
    )
    days = period_s(scenario) / DAY_S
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
        ours=first._replace(name=side_name(ours)),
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


def _run(
    trials: Episodes, days: Days, name: str, policy: Any, progress: bool
) -> tuple[dict[str, Floats], Outcome]:
    """The figures by episode and day, and what the charts show in full: the first draw's busiest stretch."""
    parts, step, slots = [], max(1, _BATCH_SLOTS // trials.slots), len(trials.each) * trials.slots
    with tqdm(total=slots, desc=printable(name), unit="slot", disable=not progress, leave=False) as bar:
        for start in range(0, len(trials.each), step):
            outcome = simulate(replace(trials, each=trials.each[start : start + step]), policy, bar.update)
            parts.append(days.figures(outcome))
            if not start:
                shown = outcome.only(0).during(days.busiest(trials.each[0].background_bps[1:]))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}, shown


def _bound(trials: Episodes, days: Days) -> tuple[Result, str]:
    """A byte that does not fit is excess or late, so it costs at least the cheaper of the two."""
    unfitted, period = [], 1
    for episode in trials.each:
        load = days.due(episode.workload)
        hindsight = Hindsight(replace(episode, workload=load), trials.slot_s, days.counted)
        unfitted.append(days.sums(load, hindsight.each_unfitted_bytes(trials.target_bps)))
        period = max(period, hindsight.period)
    note = "The bound knows the future: no policy can cost less."
    if period > 1:
        note += f" It takes {period} slots as one here, which can only lower it."
    return days.result("bound", {"cost_bytes": min(trials.late_weight, 1.0) * np.array(unfitted)}), note


def _lowest(
    scenario: CellScenario, policies: Mapping[str, Any], bound: str, options: Options
) -> dict[str, Lowest]:
    draws = min(max(QUICK_SLOTS // len(span(scenario, "evaluate")), 1), 3)
    planner = Planner(unbroken(scenario, "evaluate", draws, options.seed))
    each = tqdm(policies.items(), "planning", disable=not options.progress, leave=False)
    lowest = {name: planner.lowest(policy) for name, policy in each}
    return lowest | {bound: planner.bound}


def _enforcers(aside: list[str]) -> str:
    if not aside:
        return "The policies and the low class yield within the slot. The other baselines set rates a slot ahead."
    return (
        f"The rows {' and '.join(aside)} need a box in the path, which yields within the slot: one is a class of low "
        "priority that knows no deadlines, and the other is `ebbline shape`. The rest plan a slot ahead."
    )


def _notes(scenario: CellScenario, days: Days, draws: int, offered_bytes: float) -> list[str]:
    notes = [
        f"Cost = excess + {scenario.late_weight:g} × late. Excess is what the uploads add above the target of "
        f"{format_rate(scenario.target_bps)}; they come to {format_size(offered_bytes)} in "
        f"{format_duration(period_s(scenario))}."
    ]
    if not has_data(scenario):
        return [*notes, f"Episodes: {draws:,}, from {_counted(draws, 'random draw')}."]
    intervals = "That is too short for intervals to cover other days, so they cover only the draws."
    if days.split:
        intervals = f"Intervals are over {len(days.each):,} parts of that time, in the mean of the draws."
    whole, counted = (format_duration(n * scenario.slot_s) for n in (extent(scenario)[1], days.counted.sum()))
    notes.append(
        f"All {whole} of the data run unbroken, with {_counted(draws, 'draw')} of the uploads, and {counted} are "
        f"judged. {intervals}"
    )
    if not holds_back(scenario):
        notes.append("The data is too short to hold a quarter back, so the rules were tuned on part of it.")
    if cut := cut_slots(scenario):
        notes.append(f"The trace passes the capacity in {_counted(cut, 'slot')}, and is cut to it there.")
    if scenario.measured is not None and (gaps := int(scenario.measured.gaps[days.counted].sum())):
        notes.append(f"Gaps in the trace: {gaps:,} of {days.counted.sum():,} slots are interpolated.")
    return notes


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
