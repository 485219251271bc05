"""The rules that a policy has to beat. They run unguarded, exactly as they are defined."""

from dataclasses import replace
from itertools import product

import numpy as np

from ebbline.cell.batch import Batch
from ebbline.cell.core import CellPolicy
from ebbline.cell.groups import PerGroup
from ebbline.cell.history import History
from ebbline.cell.rules import Laxity, Mdop, NoControl
from ebbline_sdk.cell.episodes import Episodes, Part, blocks, episodes
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.scenario import CellScenario, Site

GRID = np.array(list(product((0.0, 0.04, 0.08, 0.12, 0.17, 0.25), (0.0, 0.4, 0.8, 1.4, 2.2), (0.0, 0.5))))
"""The tuned rule's candidates: margin, swings and blend."""

TUNING_EPISODES = 8
"""Each candidate meets every training block, and at least this many episodes."""


class Tuned(Laxity):
    """Laxity, with room = target · (1 − margin) − forecast − swings · swing.

    The forecast lies `blend` of the way from the last background to its moving mean.
    """

    name = "tuned rule"
    guarded = False

    def __init__(self, margin: PerGroup, swings: PerGroup, blend: PerGroup) -> None:
        super().__init__()
        self.margin, self.swings, self.blend = margin, swings, blend

    def room_bps(self, batch: Batch, history: History) -> PerGroup:
        forecast_bps = history.last + self.blend * (history.mean - history.last)
        return batch.target_bps * (1 - self.margin) - forecast_bps - self.swings * history.swing


def baselines(scenario: CellScenario) -> dict[str, CellPolicy]:
    rules = {"no control": NoControl(), "MDOP": Mdop(), "laxity": Laxity()}
    return {name: unguarded(rule) for name, rule in rules.items()} | {Tuned.name: tuned_rule(scenario)}


def tuned_rule(scenario: CellScenario, part: Part = "train") -> Tuned:
    """The candidate that costs least on the part's blocks."""
    draws = 64 if scenario.family else -(-TUNING_EPISODES // len(blocks(scenario, part)))
    return tuned_on(episodes(scenario, part, draws))


def tuned_on(trials: Episodes) -> Tuned:
    """The candidate that costs least on some episodes. They all run side by side, on exact load reports."""
    site = Site(grant_use=trials.site.grant_use, enforces=trials.site.enforces)
    contents = sum(len(episode.workload.ue) + trials.slots for episode in trials.each)
    costs = []
    for some in np.array_split(GRID, min(len(GRID), 1 + len(GRID) * contents // 2_000_000)):
        rule = Tuned(*some.repeat(len(trials.each), axis=0).T)
        outcome = simulate(replace(trials, each=list(trials.each) * len(some), site=site), rule)
        costs.extend(outcome.cost_bytes.reshape(len(some), -1).sum(1))
    return Tuned(*GRID[np.argmin(costs)].tolist())
