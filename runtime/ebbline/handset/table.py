"""The Q-table: its axes, how a state finds its place on them, and the update that every learner uses.

Q[link state, deadline, size, action] is the cost still to come. As in the paper a state has two actions: HOLD
takes Wi-Fi if there is any and otherwise idles, and SPEND takes cellular.
"""

from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import cycle
from math import inf
from operator import gt
from typing import Any, NamedTuple

HOLD, SPEND = 0, 1

Demand = tuple[float, float]
"""The bytes that are due by a deadline, those of earlier transfers included, and that deadline."""

NO_CELLULAR, UNMEASURED = 0, 1
"""The first two cellular bands. The measured ones follow."""


class Costs(NamedTuple):
    """The price of a byte on each link, and the penalty for the bytes left at a deadline."""

    cellular: float
    wifi: float
    miss: float
    linear: float
    quadratic: float

    def penalty(self, left_bytes: Any) -> Any:
        """miss + linear·k + quadratic·k² for k > 0 bytes left. `left_bytes` is a number or an array."""
        return (left_bytes > 0) * self.miss + (self.linear + self.quadratic * left_bytes) * left_bytes


@dataclass(slots=True)
class Axes:
    """Where a table has entries. Every list rises.

    Attributes:
        deadlines_s: The time left in each row. The first is one slot.
        sizes_bytes: For each row, the sizes at which it has entries, from 0. Rows are of one length but need
            not be alike, which is how a small table spans seconds to days.
        cellular_bps: The edges of the cellular bands. Beyond the first and last a state is outside the table.
        wifi_bps: The same for Wi-Fi, except that a rate below the first edge counts as no Wi-Fi.
    """

    deadlines_s: list[float]
    sizes_bytes: list[list[float]]
    cellular_bps: list[float]
    wifi_bps: list[float]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        links = (len(self.cellular_bps) + 1) * len(self.wifi_bps)
        return links, len(self.deadlines_s), len(self.sizes_bytes[0]), 2

    def link_state(self, cellular_bps: float | None, wifi_bps: float) -> int | None:
        """The index of this pair of bands, or None outside the table. Wi-Fi's band 0 is no Wi-Fi."""
        if cellular_bps is None:
            cellular = UNMEASURED
        elif cellular_bps == 0.0:
            cellular = NO_CELLULAR
        else:
            cellular = bisect_right(self.cellular_bps, cellular_bps) + 1
            if not UNMEASURED < cellular <= len(self.cellular_bps):
                return None
        wifi, bands = bisect_right(self.wifi_bps, wifi_bps) if wifi_bps > 0.0 else 0, len(self.wifi_bps)
        return cellular * bands + wifi if wifi < bands else None

    def has_wifi(self, link: Any) -> Any:
        """Whether a link state, or each in an array, has Wi-Fi."""
        return link % len(self.wifi_bps) > 0


@dataclass(slots=True)
class Table:
    """Axes, and the float32 Q-values on them in row-major order. Neither changes once it is made."""

    axes: Axes
    q: "array[float]"
    _holds_bytes: list[float] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        """For each link state and row, find the size below which cellular saves nothing. Most are."""
        spends = bytes(map(gt, memoryview(self.q)[HOLD::2], memoryview(self.q)[SPEND::2]))
        width = len(self.axes.sizes_bytes[0])
        self._holds_bytes = [
            inf if (first := spends.find(1, at, at + width)) < 0 else sizes[max(first - at - 1, 0)]
            for at, sizes in zip(range(0, len(spends), width), cycle(self.axes.sizes_bytes))
        ]

    def saving(self, link: int, demands: list[Demand], ahead_s: float = 0.0) -> float | None:
        """Q(HOLD) − Q(SPEND), what cellular saves `ahead_s` from now, for the first demand where it does.

        If it saves nothing for any, this is 0, or None if one is outside the table. A deadline between rows
        reads the row below, at the size that needs the same rate, and a size between entries is interpolated.
        """
        deadlines, q = self.axes.deadlines_s, self.q
        nothing: float | None = 0.0
        for size_bytes, deadline_s in demands:
            deadline_s -= ahead_s
            row = bisect_right(deadlines, deadline_s, 1) - 1
            sizes, row_s = self.axes.sizes_bytes[row], deadlines[row]
            if deadline_s > deadlines[-1] or size_bytes > sizes[-1]:
                nothing = None
                continue
            if deadline_s > row_s:
                size_bytes *= row_s / deadline_s
            at = link * len(deadlines) + row
            if size_bytes < self._holds_bytes[at]:
                continue
            above = bisect_left(sizes, size_bytes, 1)
            at, below = 2 * (at * len(sizes) + above), sizes[above - 1]
            low, high = q[at - 2] - q[at - 1], q[at] - q[at + 1]
            if (saving := low + (high - low) * (size_bytes - below) / (sizes[above] - below)) > 0.0:
                return saving
        return nothing


def updated(q: Any, weight: float, target: Any, samples: Any = 1.0) -> Any:
    """`q`, which stands for `weight` samples, moved toward the mean `target` of some more.

    With one sample and weight n, the visits so far and this one, it is the paper's Q += (target − Q)/(1 + n).
    """
    return q + (target - q) * samples / (weight + samples)
