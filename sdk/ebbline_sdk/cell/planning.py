"""Planning: the lowest target that a cell could keep, for each policy and for the bound.

A target is kept when nothing is late and the excess is at most `ALLOWANCE` of the uploads' bytes. Some
allowance is needed: a policy cannot see the next slot's background, so none is ever wholly free of excess.

Targets are tried by bisection on a ladder down from the capacity. A target that is found was seen to be kept,
and the rung below it was seen not to be.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ebbline.units import format_rate
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.tables import Table

ALLOWANCE = 0.01
TOLERANCES = {"halved": 0.5, "as given": 1.0, "doubled": 2.0}

STEP = 0.98
"""Each rung of the ladder is this share of the one above."""

RUNGS = 512
"""The lowest rung is a thirty-thousandth of the capacity."""

Lowest = dict[str, float | None]
"""For each of `TOLERANCES`, the lowest target in bit/s, or None where not even the capacity is kept."""


class Planner:
    """Searches on the same few episodes for every policy. `bound` is what knowing the future allows."""

    def __init__(self, episodes: Episodes) -> None:
        self._variants = {
            name: replace(episodes, each=[_stretched(episode, scale, episodes) for episode in episodes.each])
            for name, scale in TOLERANCES.items()
        }
        self._allowed_bytes = ALLOWANCE * sum(episode.workload.size_bytes.sum() for episode in episodes.each)
        self._ladder_bps: list[float] = (episodes.capacity_bps * STEP ** np.arange(RUNGS)).tolist()
        self._floor = {name: self._bound(trials) for name, trials in self._variants.items()}
        self.bound = self._rates(self._floor)

    def lowest(self, policy: Any) -> Lowest:
        """No policy keeps a target that the bound does not, so the search starts there."""
        return self._rates(
            {
                name: self._first_failed(partial(self._keeps, trials, policy), self._floor[name])
                for name, trials in self._variants.items()
            }
        )

    def _bound(self, trials: Episodes) -> int:
        networks = [Hindsight(episode, trials.slot_s) for episode in trials.each]

        def unfitted(target_bps: float) -> float:
            return sum(network.unfitted_bytes(target_bps) for network in networks)

        # What does not fit under the target can go over it and be in time, if all fits under the capacity.
        if unfitted(trials.capacity_bps):
            return 0
        return self._first_failed(lambda target_bps: unfitted(target_bps) <= self._allowed_bytes, RUNGS)

    def _keeps(self, trials: Episodes, policy: Any, target_bps: float) -> bool:
        outcome = simulate(replace(trials, target_bps=target_bps), policy)
        return not outcome.late_bytes.any() and bool(outcome.excess_bytes.sum() <= self._allowed_bytes)

    def _first_failed(self, keeps: Callable[[float], bool], failing: int) -> int:
        """The first rung that is not kept, given one that is known not to be."""
        return bisect_left(self._ladder_bps, True, hi=failing, key=lambda target_bps: not keeps(target_bps))

    def _rates(self, failed: Mapping[str, int]) -> Lowest:
        return {name: self._ladder_bps[rung - 1] if rung else None for name, rung in failed.items()}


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
