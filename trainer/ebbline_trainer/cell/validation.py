"""Whether training did better than what the user already had: the bundled policy, and the tuned rule."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ebbline.cell.core import CellPolicy
from ebbline_sdk.cell.baselines import Tuned, tuned_rule
from ebbline_sdk.cell.episodes import Part, blocks
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_trainer.cell.augment import varied

LEAD = 0.05
"""In a cross-validation, a rival has to cost this much less to be chosen. The networks that are judged there saw
half the data, so the one that is exported does better than its score."""

_NAMES = {"trained": "the trained policy", "bundled": "the bundled policy", Tuned.name: "the tuned rule"}


class Verdict(NamedTuple):
    best: str
    scores: dict[str, float]
    """Each candidate's mean cost, in bytes."""
    text: str


def has_folds(scenario: CellScenario) -> bool:
    """Whether the training blocks can be split in two. One block alone would too often choose by luck."""
    return len(blocks(scenario, "train")) > 1


def served_rule(scenario: CellScenario, part: Part) -> Tuned:
    rule = tuned_rule(scenario, part)
    rule.guarded = True
    return rule


def validate(scenario: CellScenario, policies: Mapping[str, CellPolicy], count: int, seed: int) -> Verdict:
    """Compare the policies on `count` fresh episodes."""
    scores = _scores(scenario, "validate", policies, count, seed)
    return _verdict("on validation data", scores, min(scores, key=lambda name: scores[name]))


def cross_validate(
    scenario: CellScenario,
    policies: Mapping[str, CellPolicy],
    trained_on: Callable[[Part], CellPolicy],
    count: int,
    seed: int,
) -> Verdict:
    """Train and tune again on every other block, judge on the rest, and then the other way round.

    The trained policy has seen all the blocks. Its own cost on them counts only if it is higher, which shows a
    run that went wrong.
    """
    folds: tuple[tuple[Part, Part], ...] = (("odd", "even"), ("even", "odd"))
    each = []
    for fit, judge in folds:
        refitted = {
            "trained": trained_on(fit),
            Tuned.name: served_rule(scenario, fit),
            "own": policies["trained"],
        }
        each.append(_scores(scenario, judge, {**policies, **refitted}, count, seed))
    scores = {name: (each[0][name] + each[1][name]) / 2 for name in each[0]}
    scores["trained"] = max(scores["trained"], scores.pop("own"))
    best = min(scores, key=lambda name: scores[name] * (1 - LEAD * (name == "trained")))
    return _verdict("in a cross-validation on the training blocks", scores, best)


def _scores(
    scenario: CellScenario, part: Part, policies: Mapping[str, CellPolicy], count: int, seed: int
) -> dict[str, float]:
    trials = varied(scenario, part, count, np.random.default_rng(seed), jump=0.0)
    return {name: float(simulate(trials, policy).cost_bytes.mean()) for name, policy in policies.items()}


def _verdict(how: str, scores: dict[str, float], best: str) -> Verdict:
    costs = ", ".join(f"{_NAMES[name]} {cost / 1e6:,.1f} MB" for name, cost in scores.items())
    text = f"Mean cost {how}: {costs}. The file holds {_NAMES[best]}"
    if scores[best] > min(scores.values()):
        text += f", which is within {LEAD:.0%} of the best, and was scored on half of its data"
    return Verdict(best, scores, text + ".")
