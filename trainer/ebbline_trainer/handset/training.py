"""Training a handset policy: fit a table, choose its guard's share, and keep the best that is on offer."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ebbline.handset.policy import HandsetPolicy, load_policy
from ebbline.handset.table import Axes, Margins, Table
from ebbline_sdk.handset.baselines import baselines, usual_rates
from ebbline_sdk.handset.episodes import links_of
from ebbline_sdk.handset.links import Links, Recording
from ebbline_sdk.handset.optimum import solve, zone_chain
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_trainer.handset import checkpoint, paper
from ebbline_trainer.handset.axes import tabulated
from ebbline_trainer.handset.chains import chain_for, table_of
from ebbline_trainer.handset.fitting import Recipe, fit
from ebbline_trainer.handset.validation import Score, Validation

SHARES = (1.0, 0.85, 0.7, 0.5)
"""The shares of a seen rate that the guard may count on. A rule with no table needs less, but a table has
already allowed for the links' risk, and below these it would seldom get to choose."""

CAUTION = 0.01
"""A lower share is safer on links unlike these, so it may add up to this part of the payment."""

BUNDLED_SCENARIO = "default-handset"

Stages = Iterator[tuple[int, Table]]
"""A learner's steps so far, and its table then."""


class Offer(NamedTuple):
    """A policy that a run could keep, with its cost on validation."""

    policy: HandsetPolicy
    method: str
    cost: float


def train(
    scenario: HandsetScenario, run: Path, *, seed: int, preset: str, effort: float, progress: bool
) -> None:
    scenario = scenario.without_budget()
    links = links_of(scenario, "train", seed)
    validation = Validation(scenario, links, seed, effort)
    method, learner = _learner(scenario, preset, seed, effort)

    def policy_of(table: Table, share: float) -> HandsetPolicy:
        return HandsetPolicy(table, Margins(share, scenario.slot_s, *usual_rates(links)), scenario.costs, {})

    def score(tables: list[Table], share: float) -> Score:
        return validation.of_tables([policy_of(table, share) for table in tables])

    with tqdm(
        desc="training", bar_format="{desc}: {n:,} steps [{elapsed}]", disable=not progress, leave=False
    ) as bar:
        # Learn a table for each fold.
        curve: dict[int, Score] = {}
        for stage in zip(*(learner(fold.taught) for fold in validation.folds), strict=True):
            steps, tables = stage[0][0], [table for _, table in stage]
            curve[steps] = score(tables, SHARES[0])
            bar.update(steps - bar.n)

        # Choose the lowest share that costs little more than the best.
        bar.set_description_str("validating")
        by_share = {SHARES[0]: curve[steps]} | {share: score(tables, share) for share in SHARES[1:]}
        best = min(by_share.values())
        spare = 0.0 if zone_chain(scenario) else CAUTION * best.payment
        share = min(each for each in SHARES if by_share[each].cost <= best.cost + spare)
        table = tables[0]
        if len(tables) > 1:  # each fold's table saw only part of the log
            *_, (_, table) = learner(links)

        # Set it beside the bundled table and, if a rule beats both, that rule written as a table.
        rules = {name: each.cost for name, each in validation.of_rules().items()}
        rule = min(rules, key=rules.__getitem__)
        offers = {"learned": Offer(policy_of(table, share), method, by_share[share].cost)}
        if scenario.name != BUNDLED_SCENARIO:  # its successor must not depend on it
            bundled = load_policy()
            cost = validation.of_tables([bundled] * len(tables)).cost
            offers["bundled"] = Offer(bundled, "the bundled table, unchanged", cost)
        if rules[rule] < min(offer.cost for offer in offers.values()):
            tables = [_rule_table(scenario, fold.taught, rule, table.axes) for fold in validation.folds]
            offers[f"{rule} as a table"] = Offer(
                policy_of(_rule_table(scenario, links, rule, table.axes), share),
                f"the {rule} rule written as a table; nothing is learned",
                score(tables, share).cost,
            )

    scores = rules | {name: offer.cost for name, offer in offers.items()}
    kept = "learned" if preset == "paper" else min(offers, key=scores.__getitem__)
    about = {
        "method": offers[kept].method,
        "scenario": scenario.name,
        "seed": seed,
        "scores": {name: _rounded(cost) for name, cost in {"policy": scores[kept], **scores}.items()},
        "verdict": _verdict(scores, rule, kept),
        "curves": {
            f"validation_{key}": [[step, _rounded(getattr(each, key))] for step, each in curve.items()]
            for key in Score._fields
        },
    }
    if kept == "learned" and not (scenario.span or zone_chain(scenario)):  # it is meant for just these links
        faster_bps = np.maximum(links.cellular_bps, links.wifi_bps)
        about["fitted_to"] = {"wifi_bps": float(links.wifi_bps.mean()), "rush_bps": float(faster_bps.mean())}
    if scenario.recorded:
        about["trained_on"] = Recording(scenario).trained_on()
    checkpoint.save(run, replace(offers[kept].policy, about=about), curve)


def _learner(
    scenario: HandsetScenario, preset: str, seed: int, effort: float
) -> tuple[str, Callable[[Links], Stages]]:
    """What the method is called, and a function from links to its stages."""

    def by_episodes(links: Links) -> Stages:
        chain, axes = chain_for(scenario, links)
        learner, done = paper.QLearner(scenario, chain, seed), 0
        for part in (0, 1 / 64, 1 / 16, 1 / 4, 1):
            done += len(learner.learn(round(part * effort * paper.EPISODES) - done))
            yield done, table_of(chain, axes, learner.q)

    def exactly(links: Links) -> Stages:
        chain, axes = chain_for(scenario, links)
        yield 1, table_of(chain, axes, solve(chain))

    def by_paths(links: Links) -> Stages:
        # A table that spans more than the scenario's own transfers is meant for more kinds of links, too.
        most = min(max(effort * Recipe.paths * (5 if scenario.span else 1), 256), 200_000)
        for part in (1 / 256, 1 / 16, 1):
            paths = round(part * most)
            yield paths, fit(scenario, links, Recipe(paths=paths), np.random.default_rng(seed))

    if preset == "paper":
        return paper.METHOD, by_episodes
    if zone_chain(scenario):
        return "backward induction on the zone model", exactly
    return f"fitted Q(λ) on {'recorded' if scenario.recorded else 'simulated'} links", by_paths


def _rule_table(scenario: HandsetScenario, links: Links, name: str, axes: Axes) -> Table:
    """A table that takes cellular where a rule does, in the middle of each pair of bands."""
    rule = baselines(scenario, links)[name](links)
    return tabulated(scenario, axes, lambda states: [rule.decide(state).action for state in states])


def _verdict(scores: dict[str, float], rule: str, kept: str) -> str:
    rivals = f"{scores[rule]:.5g} for the best rule, {rule}"
    if "bundled" in scores:
        rivals += f", and {scores['bundled']:.5g} for the bundled table"
    if kept == "learned":
        outcome = ": the rule did better" if scores[rule] < scores[kept] else ""
    elif kept == "bundled":
        outcome = ", so this file holds the bundled table"
    else:
        outcome = f", so this file holds {kept}, which cost {scores[kept]:.5g}"
    return (
        f"On validation the learned table cost {scores['learned']:.5g} a transfer, against {rivals}{outcome}."
    )


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")
