"""What came of some episodes, and the figures that score it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ebbline.arrays import Flags, Floats, Ints
from ebbline_sdk.cell.episodes import Episodes

_ROUNDING = 1e-9
"""A load within this share of the target is on it."""


def excess_bytes(
    background_bps: Floats, managed_bps: Floats, target_bps: Floats | float, slot_s: float
) -> Floats:
    """The bytes that a slot has over the target, less what the background alone puts over it."""
    over_bps = managed_bps - np.maximum(target_bps - background_bps, 0.0)
    return np.where(over_bps > _ROUNDING * target_bps, over_bps, 0.0) * (slot_s / 8)


def is_over(load_bps: Floats, target_bps: Floats | float) -> Flags:
    return load_bps > target_bps * (1 + _ROUNDING)


@dataclass(frozen=True)
class Outcome:
    """Timelines are (episodes, slots). From `episode` on, the columns have one row for each content."""

    episodes: Episodes
    background_bps: Floats
    managed_bps: Floats
    backlog_bytes: Floats
    qos_rows: NDArray[np.int32]
    """(episodes, slots, 5): how many rows had each QoS level."""
    episode: Ints
    traffic: Ints
    size_bytes: Floats
    late_bytes: Floats
    lateness_s: Floats
    """How long after its deadline a content was whole or, if it never was, the episode ended."""
    undelivered_bytes: Floats

    @property
    def excess_bytes(self) -> Floats:
        """For each slot of each episode."""
        e = self.episodes
        return excess_bytes(self.background_bps, self.managed_bps, e.target_bps, e.slot_s)

    @property
    def cost_bytes(self) -> Floats:
        """For each episode, the excess plus the late bytes at their weight."""
        cost: Floats = self.excess_bytes.sum(1) + self.episodes.late_weight * self._total(self.late_bytes)
        return cost

    def figures(self) -> dict[str, Floats]:
        """Every figure, with one value for each episode."""
        excess = self.excess_bytes
        over = excess > 0
        run = over.cumsum(1)
        run -= np.maximum.accumulate(run * ~over, axis=1)  # slots since the load was last within the target
        late = self._total(self.late_bytes)
        worst_s = np.zeros(len(excess))
        np.maximum.at(worst_s, self.episode, self.lateness_s)
        return {
            "cost_bytes": self.cost_bytes,
            "excess_bytes": excess.sum(1),
            "late_bytes": late,
            "undelivered_bytes": self._total(self.undelivered_bytes),
            "offered_bytes": self._total(self.size_bytes),
            "in_time_share": 1 - late / np.maximum(self._total(self.size_bytes), 1e-9),
            "mean_lateness_s": self._total(self.lateness_s) / np.maximum(self._total(self.late_bytes > 0), 1),
            "max_lateness_s": worst_s,
            "within_target_bytes": self.managed_bps.sum(1) * (self.episodes.slot_s / 8) - excess.sum(1),
            "largest_excess_bytes": excess.max(1),
            "longest_excess_s": run.max(1) * self.episodes.slot_s,
            "excesses": (run == 1).sum(1).astype(float),
            "over_target_s": self._over_target_s(self.background_bps + self.managed_bps),
            "background_over_target_s": self._over_target_s(self.background_bps),
            "uploads": self._total(np.ones(len(self.episode))),
            "late_uploads": self._total(self.late_bytes > 0),
        }

    def of_class(self, place: int) -> tuple[Floats, Floats]:
        """Each episode's late bytes in one class, and all its bytes in that class."""
        own = self.traffic == place
        return self._total(self.late_bytes * own), self._total(self.size_bytes * own)

    def during(self, slots: Ints) -> "Outcome":
        """What came of these slots, and of the contents that fell due in them."""
        columns, own = {name: getattr(self, name) for name in _COLUMNS}, np.isin(self._due_slot, slots)
        return Outcome(
            self.episodes, **{n: c.take(slots, 1) if c.ndim > 1 else c[own] for n, c in columns.items()}
        )

    @cached_property
    def _due_slot(self) -> Ints:
        return np.concatenate([each.workload.due_slot(self.episodes.slot_s) for each in self.episodes.each])

    def only(self, place: int) -> "Outcome":
        """What came of one of the episodes. It shares no memory with the others."""
        own = self.episode == place
        columns = {name: getattr(self, name) for name in _COLUMNS}
        columns = {name: column[[place] if column.ndim > 1 else own] for name, column in columns.items()}
        columns["episode"] -= place
        return Outcome(replace(self.episodes, each=[self.episodes.each[place]]), **columns)

    def _over_target_s(self, load_bps: Floats) -> Floats:
        over_s: Floats = is_over(load_bps, self.episodes.target_bps).sum(1) * self.episodes.slot_s
        return over_s

    def _total(self, column: NDArray[np.generic]) -> Floats:
        return np.bincount(self.episode, column.astype(float), len(self.managed_bps)).astype(float)


_COLUMNS = [field.name for field in fields(Outcome) if field.name != "episodes"]


def joined(episodes: Episodes, outcomes: Sequence[Outcome]) -> Outcome:
    """The outcome of `episodes`, from that of each one."""
    outcomes = [replace(outcome, episode=outcome.episode + place) for place, outcome in enumerate(outcomes)]
    return Outcome(episodes, *(np.concatenate([getattr(one, name) for one in outcomes]) for name in _COLUMNS))
