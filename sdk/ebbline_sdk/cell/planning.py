"""Planning: the lowest target that a cell could keep, for each policy and for the bound.

A target is kept when nothing is late and the excess is at most `ALLOWANCE` of the uploads' bytes. Some
allowance is needed: a policy cannot see the next slot's background, so none is ever wholly free of excess.

Targets are tried by bisection on a ladder down from the capacity. A target that is found was seen to be kept,
and the rung below it was seen not to be.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ebbline.cell.batch import Batch
from ebbline.cell.core import CellPolicy
from ebbline.cell.state import Floats
from ebbline.units import format_rate
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.harness import in_core, simulate
from ebbline_sdk.cell.simulator import Simulation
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

        def fits(targets: Mapping[str, float]) -> list[bool]:
            return [unfitted(name, target) <= self._allowed_bytes for name, target in targets.items()]

        # What does not fit under the target can go over it and be in time, if all fits under the capacity.
        self._floor = self._bisect(
            fits, {name: 0 if unfitted(name, episodes.capacity_bps) else RUNGS for name in TOLERANCES}
        )
        self.bound = self._rates(self._floor)

    def lowest(self, policy: Any) -> Lowest:
        """No policy keeps a target that the bound does not, so the search starts there."""
        return self._rates(self._bisect(lambda targets: self._keeps(policy, targets), self._floor))

    def _bisect(
        self, keeps: Callable[[Mapping[str, float]], Sequence[bool]], failing: Mapping[str, int]
    ) -> dict[str, int]:
        """For each variant, the first rung that is not kept, given one that is known not to be."""
        kept, failed = dict.fromkeys(failing, -1), dict(failing)
        while rungs := {
            name: (kept[name] + low) // 2 for name, low in failed.items() if low > kept[name] + 1
        }:
            answers = keeps({name: float(self._ladder_bps[rung]) for name, rung in rungs.items()})
            for (name, rung), answer in zip(rungs.items(), answers, strict=True):
                (kept if answer else failed)[name] = rung
        return failed

    def _rates(self, failed: Mapping[str, int]) -> Lowest:
        return {name: float(self._ladder_bps[rung - 1]) if rung else None for name, rung in failed.items()}

    def _keeps(self, policy: Any, targets: Mapping[str, float]) -> list[bool]:
        trials = [replace(self._episodes, each=self._variants[n], target_bps=t) for n, t in targets.items()]
        if isinstance(policy, CellPolicy) and not self._episodes.site.model_dump(exclude_defaults=True):
            outcomes = _SideBySide(trials).run(policy)
        else:
            outcomes = [simulate(trial, policy) for trial in trials]
        return [
            bool(not outcome.late_bytes.any() and outcome.excess_bytes.sum() <= self._allowed_bytes)
            for outcome in outcomes
        ]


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


class _SideBySide(Simulation):
    """Trials with a target each, in one pass. A slot of a few cells costs hardly more than a slot of one."""

    def __init__(self, trials: Sequence[Episodes]) -> None:
        super().__init__(replace(trials[0], each=[episode for trial in trials for episode in trial.each]))
        self._trials = trials
        self._target_bps: Floats = np.repeat([trial.target_bps for trial in trials], len(trials[0].each))

    def batch(self) -> Batch:
        return replace(super().batch(), target_bps=self._target_bps)

    def run(self, policy: CellPolicy) -> list[Outcome]:
        plans = in_core(self, policy)
        while not self.done:
            self.step(*next(plans))
        whole, count = self.outcome(), len(self._trials[0].each)
        return [part_of(whole, place * count, trial) for place, trial in enumerate(self._trials)]


def part_of(outcome: Outcome, first: int, episodes: Episodes) -> Outcome:
    """The outcome of `episodes`, which were those from `first` on."""
    end = first + len(episodes.each)
    own = (first <= outcome.episode) & (outcome.episode < end)
    columns = {
        name: column[first:end].copy() if column.ndim > 1 else column[own]
        for name, column in vars(outcome).items()
        if name != "episodes"
    }
    return Outcome(episodes=episodes, **columns | {"episode": columns["episode"] - first})


def _stretched(episode: Episode, scale: float, episodes: Episodes) -> Episode:
    """The same uploads with other tolerances. None falls due after the episode's end."""
    load = episode.workload
    left_s = (episodes.slots - load.arrival) * episodes.slot_s
    return replace(episode, workload=replace(load, tolerance_s=np.minimum(load.tolerance_s * scale, left_s)))
