"""Handset policies, the baselines and the bound on the same held-out journeys."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from tqdm import tqdm

from ebbline.handset.agent import HandsetAgent
from ebbline.handset.policy import HandsetPolicy
from ebbline.units import format_duration, format_size
from ebbline_sdk.comparison import Comparison, EvaluationError, Figure, Options, Result
from ebbline_sdk.handset.baselines import baselines, optimum
from ebbline_sdk.handset.bound import hindsight
from ebbline_sdk.handset.episodes import Journey, affordable, journeys, links_of
from ebbline_sdk.handset.harness import Policy, Unguarded, simulate
from ebbline_sdk.handset.links import Links, Recording
from ebbline_sdk.handset.optimum import Chain, expect, listed, tabulate, zone_chain
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.tables import Table

JOURNEYS = 500
"""Journeys in one draw."""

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
    policies: Mapping[str, Policy]


def evaluate(scenario: HandsetScenario, policies: Mapping[str, Any], options: Options) -> Comparison:
    def own(name: str) -> str:
        """A baseline gives way to a judged policy of the same name."""
        return own(f"{name} (baseline)") if name in policies else name

    files = [
        name for name, policy in policies.items() if isinstance(policy, str | PathLike | HandsetPolicy | None)
    ]
    agent = HandsetAgent if options.guard else Unguarded
    everyone = {name: agent(policy) if name in files else policy for name, policy in policies.items()}
    infos = {name: each.policy.info for name, each in everyone.items() if isinstance(each, HandsetAgent)}

    training, links, where = (
        _recorded(scenario, infos) if scenario.cellular else _drawn(scenario, options.seed)
    )
    count = affordable(scenario, JOURNEYS) * (options.seeds or SEEDS)
    trips = journeys(scenario, links, count, np.random.default_rng(options.seed))
    rules = baselines(scenario, training)
    everyone |= {own(name): make(links) for name, make in rules.items()}
    if chain := zone_chain(scenario):
        everyone[own("optimum")] = optimum(chain)

    results = {}
    for name, policy in tqdm(everyone.items(), "simulating", disable=not options.progress, leave=False):
        figures = simulate(scenario, links, trips, policy)
        if name in policies:
            results[name] = Result("policy", figures, infos.get(name, {}))
        else:
            results[name] = Result("bound" if name == own("optimum") else "baseline", figures)
    if options.bound:
        results[own("bound")] = Result("bound", hindsight(scenario, links, trips))

    notes = _notes(scenario, f"Journeys: {count:,}, on {where}", options)
    if files and not options.guard:
        notes.append(f"The guards are off for {', '.join(files)}.")
    gaps = _gaps(scenario, chain, {name: everyone[name] for name in files}) if chain and files else {}
    return Comparison(
        kind="handset",
        scenario=scenario.name,
        episode="per transfer",
        figures=FIGURES,
        results=results,
        reference=own(REFERENCE),
        notes=notes,
        extra_tables=[_gaps_table(gaps)] if gaps else [],
        extra_json={"above_optimum": gaps} if gaps else {},
        detail=Detail(scenario, links, trips, everyone),
    )


def _drawn(scenario: HandsetScenario, seed: int) -> tuple[Links, Links, str]:
    """The links that the baselines are tuned on, those that judge, and words for the latter."""
    links = links_of(scenario, "evaluate", seed)
    length = format_duration(len(links) * scenario.slot_s)
    return links_of(scenario, "train"), links, f"{length} of links drawn from the model for evaluation alone."


def _recorded(scenario: HandsetScenario, infos: Mapping[str, Mapping[str, Any]]) -> tuple[Links, Links, str]:
    """The same for a trace. A slot that any of the policies was trained on judges none of them."""
    recording = Recording(scenario)
    whole = recording.links
    judging = recording.held | recording.short
    training = whole.only(~judging | recording.short)
    caveats = ""
    for name, info in infos.items():
        if (judging & (seen := recording.seen_by(info))).any():
            judging &= ~seen
            caveats += f" The slots that {name} was trained on are left out."
            if judging.sum() < min(scenario.slots(recording.block_s), len(whole)):
                raise EvaluationError(
                    f"{name} was trained on the slots of {scenario.name}'s trace that would judge it; "
                    "judge it on another trace, or with the whole trace and the deadlines that trained it"
                )
    if recording.interpolated:
        caveats += (
            f" {recording.interpolated:,} of the trace's {len(whole):,} slots lack one link's rate, which is "
            "interpolated: write 0 for a link that is down."
        )
    length = format_duration(int(judging.sum()) * scenario.slot_s)
    where = (
        f"{length} of the trace, repeated as needed. It is too short to hold a block back, so the baselines "
        "were tuned on these same slots."
        if recording.short
        else f"the trace's held-out blocks, {length} joined end to end. Intervals cover the draw of the "
        "journeys, not other days."
    )
    return training, whole.only(judging), where + caveats


def _gaps(
    scenario: HandsetScenario, chain: Chain, agents: Mapping[str, Policy]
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
    notes = [
        f"Cost = payment + the penalty for missed deadlines. {unit} costs {price.cellular:g} on cellular and "
        f"{price.wifi:g} on Wi-Fi.",
        journeys_note,
    ]
    if scenario.hide_unused:
        notes.append("A link that was not used in the last slot is up or down, but its rate is hidden.")
    if options.bound:
        notes.append("The bound knows the future: no policy can cost less, or finish more in time.")
    return notes
