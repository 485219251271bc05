"""The rules that a policy has to beat. Those that Ebbline would serve have its guards; the rest run as defined."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from math import inf
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from ebbline.arrays import Floats
from ebbline.cell.core import CellPolicy
from ebbline.cell.rules import Laxity, LowClass, Mdop, NoControl, Rule, Seasonal
from ebbline.cell.slot import Slot
from ebbline_sdk.cell.episodes import Episodes, closed, over
from ebbline_sdk.cell.harness import enforced, simulate, unguarded
from ebbline_sdk.cell.pacing import pace_at_caps, pace_evenly
from ebbline_sdk.cell.parts import Part, span
from ebbline_sdk.cell.scenario import CellScenario, Site

MARGINS, SWINGS, BLENDS = (0.0, 0.04, 0.08, 0.12, 0.17, 0.25), (0.0, 0.4, 0.8, 1.4, 2.2), (0.0, 0.5)
"""The tuned rule's candidates."""

CAPS = (0.7, 1.0, 1.15, 1.3, 1.5, 1.8, 2.2, 3.0, 5.0, 10.0, inf)
"""The fixed cap's candidates, as multiples of what each device needs."""

FEWEST_SLOTS, MOST_SLOTS, MOST_DRAWS = 6_000, 90_000, 8
"""A candidate meets the past as often as makes the first number of slots, and the last slots of a longer one."""

YIELDING = ("low class", "shaper")

R = TypeVar("R", bound=Rule)


class Tuned(Laxity):
    """Laxity, with room = target · (1 − margin) − forecast − swings · swing.

    The forecast lies `blend` of the way from the last background to its moving mean.
    """

    name = "tuned rule"

    def __init__(self, margin: float, swings: float, blend: float) -> None:
        super().__init__()
        self.margin, self.swings, self.blend = margin, swings, blend

    def room_bps(self, slot: Slot) -> float:
        history = slot.history
        forecast_bps = history.last + self.blend * (history.mean - history.last)
        return slot.target_bps * (1 - self.margin) - forecast_bps - self.swings * history.swing


class EvenPace(Rule):
    name = "even pace"
    guarded = False

    def share(self, slot: Slot) -> None:
        pace_evenly(slot)


class FixedCap(Rule):
    name = "fixed cap"
    guarded = False

    def __init__(self, caps_bps: Floats) -> None:
        super().__init__()
        self.caps_bps = caps_bps

    def share(self, slot: Slot) -> None:
        pace_at_caps(slot, self.caps_bps)


def baselines(scenario: CellScenario, progress: bool = False) -> dict[str, CellPolicy]:
    """Each has the enforcer that it is made for, whatever the site's."""
    trials = tuning_episodes(scenario, "train")
    planned = {
        "MDOP": unguarded(Mdop()),
        "laxity": Laxity(),
        "tuned rule": tuned_rule(trials, progress),
        "seasonal rule": Seasonal(),
    }
    if scenario.site.enforces == "yield":
        planned = {name: enforced(rule, "rate") for name, rule in planned.items()}
    *paced, low_class = unaided_rules(trials, progress).items()
    rules = dict([*paced, *planned.items(), low_class])
    return rules if scenario.site.enforces == "yield" else rules | {"shaper": enforced(Laxity(), "yield")}


def unaided_rules(trials: Episodes, progress: bool = False) -> dict[str, CellPolicy]:
    """The rules that need no controller. The fixed cap is tuned on `trials`."""
    return {
        "no control": enforced(unguarded(NoControl()), "rate"),
        "even pace": enforced(EvenPace(), "rate"),
        "fixed cap": enforced(fixed_cap(trials, progress), "rate"),
        "low class": enforced(LowClass(), "yield"),
    }


def tuning_episodes(scenario: CellScenario, part: Part) -> Episodes:
    """The part in one run, at a site with exact load reports."""
    slots = span(scenario, part)[-MOST_SLOTS:]
    draws = 4 * MOST_DRAWS if scenario.family else min(-(-FEWEST_SLOTS // len(slots)), MOST_DRAWS)
    site = Site(
        grant_use=scenario.site.grant_use, enforces="qos" if scenario.site.enforces == "qos" else "rate"
    )
    return replace(closed(over(scenario, [slots], part, draws, 0)), site=site)


def tuned_rule(trials: Episodes, progress: bool = False) -> Tuned:
    return _cheapest(Tuned, (MARGINS, SWINGS, BLENDS), trials, progress)


def fixed_cap(trials: Episodes, progress: bool = False) -> FixedCap:
    """What a device needs is the larger of its mean rate and the pace that its mean upload needs."""
    loads = [episode.workload for episode in trials.each]
    ue, size_bytes, tolerance_s = (
        np.concatenate([getattr(load, column) for load in loads])
        for column in ("ue", "size_bytes", "tolerance_s")
    )
    bits, counts = np.bincount(ue, 8.0 * size_bytes, 1), np.bincount(ue, minlength=1)
    pace_bps = np.bincount(ue, 8.0 * size_bytes / np.maximum(tolerance_s, trials.slot_s), 1) / counts.clip(1)
    need_bps = np.maximum(bits / (len(loads) * trials.slots * trials.slot_s), pace_bps)
    need_bps = np.append(need_bps, 0.0)
    need_bps[need_bps == 0] = need_bps.max() or trials.capacity_bps  # for devices that the past does not have
    paced = replace(trials, site=Site(grant_use=trials.site.grant_use))
    return _cheapest(lambda times: FixedCap(times * need_bps), (CAPS,), paced, progress)


def _cheapest(make: Callable[..., R], axes: Sequence[Sequence[float]], trials: Episodes, progress: bool) -> R:
    """Walk the grid from its middle, until no step along one axis, or up one and down another, costs less."""
    every = product((-1, 0, 1), repeat=len(axes))
    steps = sorted((step for step in every if step.count(1) < 2 and step.count(-1) < 2), key=np.count_nonzero)

    def rule(point: tuple[int, ...]) -> R:
        return make(*(axis[place] for axis, place in zip(axes, point, strict=True)))

    with tqdm(desc="tuning a rule", unit="slot", disable=not progress, leave=False) as bar:
        cost = cache(lambda point: float(simulate(trials, rule(point), bar.update).cost_bytes.sum()))
        best = tuple((len(axis) - 1) // 2 for axis in axes)
        while True:
            for step in steps:
                near = tuple(np.clip(np.add(best, step), 0, [len(axis) - 1 for axis in axes]).tolist())
                if cost(near) < cost(best):
                    best, steps = near, [step, *steps]  # go on in the same direction first
                    break
            else:
                return rule(best)
