"""Handset policies, the baselines and the bound on the same held-out journeys."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from tqdm import tqdm

from ebbline.handset.agent import HandsetAgent
from ebbline.handset.policy import Decider, HandsetPolicy, load_policy
from ebbline.units import format_size
from ebbline_sdk.comparison import Comparison, Figure, Options, Result
from ebbline_sdk.handset.baselines import baselines, optimum
from ebbline_sdk.handset.bound import hindsight
from ebbline_sdk.handset.course import course_for
from ebbline_sdk.handset.episodes import Journey
from ebbline_sdk.handset.harness import simulate, unguarded
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.optimum import Chain, expect, listed, tabulate, zone_chain
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.tables import Table

SEEDS = 3

REFERENCE = "on-the-spot"

FIGURES = (
    Figure("cost", "cost"),
    Figure("payment", "payment"),
    Figure("cellular_bytes", "over cellular", "bytes"),
    Figure("in_time_share", "in time", "share"),
    Figure("late_bytes", "left late", "bytes"),
)


@dataclass(frozen=True)
class Detail:
    """What the charts draw from. They run the policies again, so that only a report pays for them."""

    scenario: HandsetScenario
    links: Links
    trips: list[Journey]
    policies: Mapping[str, Decider]


def evaluate(scenario: HandsetScenario, policies: Mapping[str, Any], options: Options) -> Comparison:
    def own(name: str) -> str:
        """A baseline gives way to a judged policy of the same name."""
        return own(f"{name} (baseline)") if name in policies else name

    files = [
        name for name, policy in policies.items() if isinstance(policy, str | PathLike | HandsetPolicy | None)
    ]
    load = load_policy if options.guard else unguarded
    everyone = {**policies, **{name: HandsetAgent(load(policies[name])) for name in files}}
    infos = {name: each.policy.info for name, each in everyone.items() if isinstance(each, HandsetAgent)}

    course = course_for(scenario, infos, options.seeds or SEEDS, options.seed)
    training, links, trips = course.training, course.links, course.trips
    rules = baselines(scenario, training)
    everyone |= {own(name): make(links) for name, make in rules.items()}
    if chain := zone_chain(scenario):
        everyone[own("optimum")] = optimum(chain)

    results = {}
    for name, policy in tqdm(everyone.items(), "simulating", disable=not options.progress, leave=False):
        figures = simulate(scenario, links, trips, policy, course.past)
        if name in policies:
            results[name] = Result("policy", figures, infos.get(name, {}))
        else:
            results[name] = Result("bound" if name == own("optimum") else "baseline", figures)
    if options.bound:
        results[own("bound")] = Result("bound", hindsight(scenario, links, trips))

    notes = _notes(scenario, course.note, options)
    if files and not options.guard:
        notes.append(f"The guards are off for {', '.join(files)}.")
    tables: list[Table] = []
    facts: dict[str, Any] = {}
    if chain and files:
        facts["above_optimum"] = _gaps(scenario, chain, {name: everyone[name] for name in files})
        tables.append(_gaps_table(facts["above_optimum"]))
    if scenario.lives:
        facts["per_life"] = {name: _totals(trips, result) for name, result in results.items()}
        tables.append(_totals_table(facts["per_life"]))
    return Comparison(
        kind="handset",
        scenario=scenario.name,
        episode="per transfer",
        figures=FIGURES,
        results=results,
        reference=own(REFERENCE),
        draws=course.days,
        notes=notes,
        extra_tables=tables,
        extra_json=facts,
        detail=Detail(scenario, links, trips, everyone),
    )


def _totals(lives: list[Journey], result: Result) -> dict[str, Any]:
    """For a mean life, its cellular bytes, and how many transfers of each class were late and how many there were."""
    names = np.array([transfer.name for life in lives for transfer in life.transfers if transfer.counted])
    late = 1 - result.episodes["in_time_share"]
    classes = {str(name): names == name for name in np.unique(names)}
    return {
        "cellular_bytes": float(result.episodes["cellular_bytes"].sum()) / len(lives),
        "late": {name: float(late[rows].sum()) / len(lives) for name, rows in classes.items()},
        "transfers": {name: int(rows.sum()) / len(lives) for name, rows in classes.items()},
    }


def _totals_table(totals: Mapping[str, Any]) -> Table:
    counts = next(iter(totals.values()))["transfers"]
    columns = ["", "over cellular", *(f"{name} late, of {count:.0f}" for name, count in counts.items())]
    rows = [
        [name, format_size(each["cellular_bytes"]), *(f"{late:.1f}" for late in each["late"].values())]
        for name, each in totals.items()
    ]
    return Table("Over the time that is judged", columns, rows, "Means over the runs.")


def _gaps(
    scenario: HandsetScenario, chain: Chain, agents: Mapping[str, Decider]
) -> dict[str, dict[str, float]]:
    """How far each agent's exact expected cost is above the optimum's, over the sizes and deadlines."""
    least, *costs = (
        listed(scenario, chain, expect(chain, tabulate(chain, policy))["cost"])
        for policy in (optimum(chain), *agents.values())
    )
    above = ((cost - least) / np.maximum(least, 1e-9) for cost in costs)
    return {name: {"mean": gap.mean(), "worst": gap.max()} for name, gap in zip(agents, above, strict=True)}


def _gaps_table(gaps: Mapping[str, Mapping[str, float]]) -> Table:
    rows = [[name, f"{gap['mean']:.3%}", f"{gap['worst']:.3%}"] for name, gap in gaps.items()]
    caption = "Exact expectations for each size and deadline, not samples."
    return Table("Cost above the optimum", ["", "mean", "worst"], rows, caption)


def _notes(scenario: HandsetScenario, journeys_note: str, options: Options) -> list[str]:
    price, unit = scenario.price, format_size(scenario.data_unit_bytes)
    cellular = price.cellular if scenario.cellular_metered else price.wifi
    notes = [
        f"Cost = payment + the penalty for missed deadlines. {unit} costs {cellular:g} on cellular and "
        f"{price.wifi:g} on Wi-Fi.",
        journeys_note,
    ]
    if scenario.hide_unused:
        notes.append("A link that was not used in the last slot is up or down, but its rate is hidden.")
    if options.bound:
        notes.append(
            "The bound knows the future, and has no budget: no policy can cost less, or finish more in time."
        )
    return notes
