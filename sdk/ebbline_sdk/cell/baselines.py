"""The rules that a policy has to beat. They run unguarded, exactly as they are defined."""

from itertools import product

import numpy as np
from tqdm import tqdm

from ebbline.cell.batch import Batch
from ebbline.cell.core import CellPolicy
from ebbline.cell.groups import PerGroup
from ebbline.cell.history import History
from ebbline.cell.rules import Laxity, Mdop, NoControl
from ebbline_sdk.cell.episodes import Part, blocks, episodes
from ebbline_sdk.cell.harness import costs, unguarded
from ebbline_sdk.cell.scenario import CellScenario

GRID = np.array(list(product((0.0, 0.04, 0.08, 0.12, 0.17, 0.25), (0.0, 0.4, 0.8, 1.4, 2.2), (0.0, 0.5))))
"""The tuned rule's candidates: margin, swings and blend."""

TUNING_EPISODES = 8
"""Each candidate meets every training block, and at least this many episodes."""

_CROWD = 40_000
"""Candidates run side by side up to about this many rows. More fall out of the processor's cache."""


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


def baselines(scenario: CellScenario, progress: bool = False) -> dict[str, CellPolicy]:
    rules = {"no control": NoControl(), "MDOP": Mdop(), "laxity": Laxity()}
    tuned = tuned_rule(scenario, progress=progress)
    return {name: unguarded(rule) for name, rule in rules.items()} | {tuned.name: tuned}


def tuned_rule(scenario: CellScenario, part: Part = "train", progress: bool = False) -> Tuned:
    """The candidate that costs least on the part's blocks, given exact load reports."""
    draws = 64 if scenario.family else -(-TUNING_EPISODES // len(blocks(scenario, part)))
    trials = episodes(scenario, part, draws)
    count, totals = len(trials.each), []
    slots = len(GRID) * count * trials.slots
    with tqdm(total=slots, desc="tuning the rule", unit="slot", disable=not progress, leave=False) as bar:
        for some in np.array_split(GRID, min(len(GRID), 1 + len(GRID) * trials.crowd // _CROWD)):
            rule = Tuned(*some.repeat(count, axis=0).T)
            excess, late = costs(trials, rule, np.full((len(some), count), trials.target_bps), bar.update)
            totals.extend((excess + trials.late_weight * late).sum(1))
    return Tuned(*GRID[np.argmin(totals)].tolist())
