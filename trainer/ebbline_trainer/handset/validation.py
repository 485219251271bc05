"""Scoring policies on links that neither their training nor `evaluate` sees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ebbline.handset.agent import HandsetAgent
from ebbline.handset.policy import Decider, HandsetPolicy
from ebbline_sdk.handset.baselines import baselines
from ebbline_sdk.handset.episodes import Journey, affordable, journeys, links_of
from ebbline_sdk.handset.harness import simulate
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.optimum import expect, listed, tabulate, zone_chain
from ebbline_sdk.handset.scenario import HandsetScenario

FOLDS = 3
"""A trace's past is cut into this many stretches, and each judges what the others taught."""

JOURNEYS = 2400


class Fold(NamedTuple):
    taught: Links
    judged: Links
    trips: list[Journey]


class Score(NamedTuple):
    """Means for a transfer."""

    cost: float
    payment: float


class Validation:
    """A model has one fold, of separate draws. A zone model's scores are exact expectations."""

    def __init__(self, scenario: HandsetScenario, training: Links, seed: int, effort: float) -> None:
        self._scenario, self._chain = scenario, zone_chain(scenario)
        training = replace(training, time_s=None)  # a table has no clock, so no routine may flatter it
        if scenario.recorded:
            stretch = np.arange(len(training)) * FOLDS // len(training)
            pairs = [
                (training.only(stretch != fold), training.only(stretch == fold)) for fold in range(FOLDS)
            ]
        else:
            pairs = [(training, replace(links_of(scenario, "validate", seed), time_s=None))]
        count = affordable(scenario, max(50, round(JOURNEYS * min(effort, 4) / len(pairs))))
        rng = np.random.default_rng([seed, 1])
        self.folds = [
            Fold(taught, judged, journeys(scenario, judged, count, rng)) for taught, judged in pairs
        ]

    def of_tables(self, policies: Sequence[HandsetPolicy]) -> Score:
        """The score of one policy for each fold, through the agent and its guards."""
        return self._score([HandsetAgent(policy) for policy in policies])

    def of_rules(self) -> dict[str, Score]:
        """Each baseline's score, tuned in each fold on what that fold teaches."""
        made: list[dict[str, Callable[[Links], Decider]]] = [
            baselines(self._scenario, fold.taught) for fold in self.folds
        ]
        return {
            name: self._score(
                [rules[name](fold.judged) for rules, fold in zip(made, self.folds, strict=True)]
            )
            for name in made[0]
            if name != "timetable" and all(name in rules for rules in made)
        }

    def _score(self, policies: Sequence[Decider]) -> Score:
        scenario, chain = self._scenario, self._chain
        if chain:
            means = expect(chain, tabulate(chain, policies[0]))
            return Score(*(float(listed(scenario, chain, means[key]).mean()) for key in Score._fields))
        runs = [
            simulate(scenario, fold.judged, fold.trips, policy)
            for fold, policy in zip(self.folds, policies, strict=True)
        ]
        return Score(*(float(np.mean([run[key] for run in runs])) for key in Score._fields))
