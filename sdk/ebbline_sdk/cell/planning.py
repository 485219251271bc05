"""Planning: the lowest target that a cell could keep, for each policy and for the bound.

A target is kept when nothing is late and the excess is at most `ALLOWANCE` of the uploads' bytes. Some
allowance is needed: a policy cannot see the next slot's background, so none is ever wholly free of excess.

Targets are tried by bisection on a ladder down from the capacity. A target that is found was seen to be kept,
and the rung below it was seen not to be.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ebbline.units import format_rate
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.harness import costs, fits_core, simulate
from ebbline_sdk.tables import Table

ALLOWANCE = 0.01
TOLERANCES = {"halved": 0.5, "as given": 1.0, "doubled": 2.0}

STEP = 0.98
"""Each rung of the ladder is this share of the one above."""

RUNGS = 512
"""The lowest rung is a thirty-thousandth of the capacity."""

_FREE_CROWD = 4_000
"""Up to about this many rows, a slot's time goes on calls and not on rows."""

Lowest = dict[str, float | None]
"""For each of `TOLERANCES`, the lowest target in bit/s, or None where not even the capacity is kept."""


class Planner:
    """Searches on the same few episodes for every policy. `bound` is what knowing the future allows."""

    def __init__(self, episodes: Episodes) -> None:
        self._episodes = episodes
        self._variants = {
            name: [_stretched(episode, scale, episodes) for episode in episodes.each]
            for name, scale in TOLERANCES.items()
        }
        self._allowed_bytes = ALLOWANCE * sum(episode.workload.size_bytes.sum() for episode in episodes.each)
        self._ladder_bps = episodes.capacity_bps * STEP ** np.arange(RUNGS)
        networks = {
            name: [Hindsight(episode, episodes.slot_s) for episode in each]
            for name, each in self._variants.items()
        }

        def unfitted(name: str, target_bps: float) -> float:
            return sum(network.unfitted_bytes(target_bps) for network in networks[name])

        def fits(rungs: Mapping[str, list[int]]) -> list[list[bool]]:
            return [
                [unfitted(name, self._ladder_bps[rung]) <= self._allowed_bytes for rung in own]
                for name, own in rungs.items()
            ]

        # What does not fit under the target can go over it and be in time, if all fits under the capacity.
        failing = {name: 0 if unfitted(name, episodes.capacity_bps) else RUNGS for name in TOLERANCES}
        self._floor = _bisect(fits, failing, 1)
        self.bound = self._rates(self._floor)

    def lowest(self, policy: Any, *, batched: bool = True) -> Lowest:
        """No policy keeps a target that the bound does not, so the search starts there.

        `batched` says that the policy plans many cells about as quickly as a few, so rungs are tried ahead.
        """
        ahead = 1
        if batched and fits_core(self._episodes, policy):
            ahead = int(np.clip(np.log2(_FREE_CROWD / (len(TOLERANCES) * self._episodes.crowd)), 1, 3))
        return self._rates(_bisect(lambda rungs: self._keeps(policy, rungs), self._floor, ahead))

    def _rates(self, failed: Mapping[str, int]) -> Lowest:
        return {name: float(self._ladder_bps[rung - 1]) if rung else None for name, rung in failed.items()}

    def _keeps(self, policy: Any, rungs: Mapping[str, list[int]]) -> list[list[bool]]:
        e, targets = self._episodes, self._ladder_bps[list(rungs.values())]
        if fits_core(e, policy):
            trials = replace(e, each=[episode for name in rungs for episode in self._variants[name]])
            found = costs(trials, policy, targets.T.repeat(len(e.each), axis=1))
            excess, late = found.reshape(2, -1, len(rungs), len(e.each)).sum(3).transpose(0, 2, 1)
        else:
            outcomes = [
                simulate(replace(e, each=self._variants[name], target_bps=target), policy)
                for name, (target,) in zip(rungs, targets.tolist(), strict=True)
            ]
            excess = np.array([[outcome.excess_bytes.sum()] for outcome in outcomes])
            late = np.array([[outcome.late_bytes.sum()] for outcome in outcomes])
        kept: list[list[bool]] = ((late == 0) & (excess <= self._allowed_bytes)).tolist()
        return kept


def _bisect(
    keeps: Callable[[Mapping[str, list[int]]], list[list[bool]]], failing: Mapping[str, int], ahead: int
) -> dict[str, int]:
    """For each variant, the first rung that is not kept, given one that is known not to be.

    `keeps` is asked at once about every rung that the next `ahead` halvings could need.
    """
    kept, failed = dict.fromkeys(failing, -1), dict(failing)
    while unsettled := [name for name in failed if failed[name] > kept[name] + 1]:
        rungs = {name: _middles(kept[name], failed[name], ahead) for name in unsettled}
        for name, answers in zip(unsettled, keeps(rungs), strict=True):
            known = dict(zip(rungs[name], answers, strict=True))
            while failed[name] > kept[name] + 1 and (rung := (kept[name] + failed[name]) // 2) in known:
                (kept if known[rung] else failed)[name] = rung
    return failed


def _middles(kept: int, failed: int, halvings: int) -> list[int]:
    """The 2^halvings − 1 rungs at which so many halvings could look. A short span repeats some."""
    if not halvings:
        return []
    middle = (kept + failed) // 2
    return [max(middle, 0), *_middles(kept, middle, halvings - 1), *_middles(middle, failed, halvings - 1)]


def planning_table(found: Mapping[str, Lowest], uncontrolled: str) -> Table:
    def saved(lowest: Lowest) -> str:
        own, without = lowest["as given"], found[uncontrolled]["as given"]
        return f"{1 - own / without:.0%}" if own and without else "-"

    rows = [
        [
            name,
            *(format_rate(float(f"{rate:.3g}")) if rate else "none" for rate in lowest.values()),
            saved(lowest),
        ]
        for name, lowest in found.items()
    ]
    return Table(
        "Planning: the lowest target that the cell could keep",
        ["", *(f"tolerances {name}" for name in TOLERANCES), "capacity saved"],
        rows,
        f"Kept: nothing late, and at most {ALLOWANCE:.0%} of the uploads' bytes over it. "
        f"In steps of {1 - STEP:.0%}; the saving is against {uncontrolled}."
        + " None: something is late at any target."
        * any(None in row.values() for row in found.values()),
    )


def _stretched(episode: Episode, scale: float, episodes: Episodes) -> Episode:
    """The same uploads with other tolerances. None falls due after the episode's end."""
    load = episode.workload
    left_s = (episodes.slots - load.arrival) * episodes.slot_s
    return replace(episode, workload=replace(load, tolerance_s=np.minimum(load.tolerance_s * scale, left_s)))
