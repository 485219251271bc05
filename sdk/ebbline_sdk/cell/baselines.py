"""The rules that a policy has to beat. They run unguarded, exactly as they are defined."""

from dataclasses import replace
from itertools import product

import numpy as np
from tqdm import tqdm

from ebbline.cell.core import CellPolicy
from ebbline.cell.rules import Laxity, Mdop, NoControl
from ebbline.cell.slot import Slot
from ebbline_sdk.cell.episodes import Part, blocks, episodes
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

    def __init__(self, margin: float, swings: float, blend: float) -> None:
        super().__init__()
        self.margin, self.swings, self.blend = margin, swings, blend

    def room_bps(self, slot: Slot) -> float:
        history = slot.history
        forecast_bps = history.last + self.blend * (history.mean - history.last)
        return slot.target_bps * (1 - self.margin) - forecast_bps - self.swings * history.swing


def baselines(scenario: CellScenario, progress: bool = False) -> dict[str, CellPolicy]:
    rules = {"no control": NoControl(), "MDOP": Mdop(), "laxity": Laxity()}
    tuned = tuned_rule(scenario, progress=progress)
    return {name: unguarded(rule) for name, rule in rules.items()} | {tuned.name: tuned}


def tuned_rule(scenario: CellScenario, part: Part = "train", progress: bool = False) -> Tuned:
    """The candidate that costs least on the part's blocks, given exact load reports."""
    draws = 64 if scenario.family else -(-TUNING_EPISODES // len(blocks(scenario, part)))
    trials = episodes(scenario, part, draws)
    trials = replace(trials, site=Site(grant_use=trials.site.grant_use, enforces=trials.site.enforces))
    slots = len(GRID) * len(trials.each) * trials.slots
    with tqdm(total=slots, desc="tuning the rule", unit="slot", disable=not progress, leave=False) as bar:
        rules = [Tuned(*candidate) for candidate in GRID.tolist()]
        return min(rules, key=lambda rule: simulate(trials, rule, bar.update).cost_bytes.sum())
