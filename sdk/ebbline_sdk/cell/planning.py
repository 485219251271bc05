"""Planning: the lowest target that a cell could keep, for each policy and for the bound.

A target is kept when the excess is at most `ALLOWANCE` of the uploads' bytes, and nothing is late that would be in
time in an empty cell. Some allowance is needed: a policy cannot see the next slot's background, so none is ever
wholly free of excess.

Targets are tried by bisection on a ladder down from the capacity. A target that is found was seen to be kept,
and the rung below it was seen not to be. If not even the capacity is kept, the ladder is climbed instead, and the
capacity rises with the target: that is the cell which these uploads need.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ebbline.cell.rules import Laxity
from ebbline.cell.state import LARGEST
from ebbline.units import format_rate
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.tables import Amount, Table

ALLOWANCE = 0.01
TOLERANCES = {"halved": 0.5, "as given": 1.0, "doubled": 2.0}

STEP = 0.98
"""Each rung of the ladder is this share of the one above."""

RUNGS = 512
"""The lowest rung is a thirty-thousandth of the capacity, and the highest thirty thousand times it."""

Lowest = dict[str, float | None]
"""For each of `TOLERANCES`, the lowest target in bit/s, or None where no capacity would do."""


class Planner:
    """Searches on the same few episodes for every policy. `bound` is what knowing the future allows."""

    def __init__(self, episodes: Episodes) -> None:
        self._variants = {
            name: replace(episodes, each=[_stretched(episode, scale, episodes) for episode in episodes.each])
            for name, scale in TOLERANCES.items()
        }
        self._allowed_bytes = ALLOWANCE * sum(episode.workload.size_bytes.sum() for episode in episodes.each)
        self._capacity_bps = episodes.capacity_bps
        self._hopeless_bytes = {
            name: unhindered(trials).late_bytes.sum() for name, trials in self._variants.items()
        }
        self._floor = {name: self._bound(trials) for name, trials in self._variants.items()}
        self.bound = self._rates(self._floor)

    def lowest(self, policy: Any) -> Lowest:
        """No policy keeps a target that the bound does not, so the search starts there."""
        return self._rates(
            {
                name: self._first_failed(partial(self._keeps, name, policy), self._floor[name])
                for name in self._variants
            }
        )

    def _bound(self, trials: Episodes) -> int:
        networks = [Hindsight(episode, trials.slot_s) for episode in trials.each]
        hopeless_bytes = sum(network.unfitted_bytes(LARGEST) for network in networks)

        def unfitted(target_bps: float) -> float:
            return sum(network.unfitted_bytes(target_bps) for network in networks) - hopeless_bytes

        # What does not fit under the target can go over it and be in time, if all fits under the capacity.
        allowed_bytes = 0.0 if unfitted(trials.capacity_bps) > 0 else self._allowed_bytes
        return self._first_failed(lambda target_bps: unfitted(target_bps) <= allowed_bytes, RUNGS)

    def _keeps(self, variant: str, policy: Any, target_bps: float) -> bool:
        cell = {"target_bps": target_bps, "capacity_bps": max(target_bps, self._capacity_bps)}
        outcome = simulate(replace(self._variants[variant], **cell), policy)  # type: ignore[arg-type]
        in_time = outcome.late_bytes.sum() <= (1 + ALLOWANCE) * self._hopeless_bytes[variant]
        return bool(in_time and outcome.excess_bytes.sum() <= self._allowed_bytes)

    def _first_failed(self, keeps: Callable[[float], bool], failing: int) -> int:
        """The first rung that is not kept, given one that is known not to be. The capacity is rung 0."""
        fails = cache(lambda rung: not keeps(self._capacity_bps * STEP**rung))
        rungs = range(max(failing, 0))
        if not rungs or (not bisect_left(rungs, True, key=fails) and fails(0)):
            rungs = range(-RUNGS, min(failing, 0))
        return rungs.start + bisect_left(rungs, True, key=fails)

    def _rates(self, failed: Mapping[str, int]) -> Lowest:
        return {
            name: self._capacity_bps * STEP ** (rung - 1) if rung > -RUNGS else None
            for name, rung in failed.items()
        }


def unhindered(episodes: Episodes) -> Outcome:
    """What comes of the uploads in a cell with no limit. Whatever is late there, its own link made late."""
    return simulate(replace(episodes, capacity_bps=LARGEST, target_bps=LARGEST), Laxity())


def planning_table(found: Mapping[str, Lowest], uncontrolled: str, capacity_bps: float) -> Table:
    def shown(rate_bps: float | None) -> str:
        if not rate_bps:
            return "none"
        return Amount(
            format_rate(float(f"{rate_bps:.3g}")) + "*" * (rate_bps > capacity_bps), rate_bps, "bps"
        )

    def saved(lowest: Lowest) -> str:
        own, without = lowest["as given"], found[uncontrolled]["as given"]
        return f"{1 - own / without:.0%}" if own and without else "-"

    rows = [
        [
            name,
            *map(shown, lowest.values()),
            saved(lowest),
        ]
        for name, lowest in found.items()
    ]
    rates = [rate for lowest in found.values() for rate in lowest.values()]
    return Table(
        "Planning: the lowest target that the cell could keep",
        ["", *(f"tolerances {name}" for name in TOLERANCES), "capacity saved"],
        rows,
        f"Kept: nothing late that its link could carry, and at most {ALLOWANCE:.0%} of the uploads' bytes over it. "
        f"In steps of {1 - STEP:.0%}; the saving is against {uncontrolled}."
        + " None: something is late in a cell of any size." * (None in rates)
        + f" *The cell is too small: its capacity of {format_rate(capacity_bps)} would have to rise to this."
        * any(rate > capacity_bps for rate in rates if rate),
    )


def _stretched(episode: Episode, scale: float, episodes: Episodes) -> Episode:
    """The same uploads with other tolerances. None falls due after the episode's end."""
    load = episode.workload
    left_s = (episodes.slots - load.arrival) * episodes.slot_s
    return replace(episode, workload=replace(load, tolerance_s=np.minimum(load.tolerance_s * scale, left_s)))
