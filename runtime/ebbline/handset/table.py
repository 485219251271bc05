"""The Q-table: its axes, how a state finds its place on them, and the update that every learner uses.

Q[link state, deadline, size, action] is the cost still to come. As in the paper a state has two actions: HOLD
takes Wi-Fi if there is any and otherwise idles, and SPEND takes cellular.
"""

from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from math import nextafter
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


@dataclass(frozen=True, slots=True)
class Margins:
    """What the guard counts on.

    Attributes:
        share: The part of a seen rate that it expects to get until the deadline.
        step_s: How long a choice may stand before the device acts on the next.
        cellular_bps: The usual cellular rate, for a link that is not measured.
        wifi_bps: The same for Wi-Fi.
    """

    share: float
    step_s: float
    cellular_bps: float
    wifi_bps: float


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
        bands = len(self.wifi_bps)
        wifi = bisect_right(self.wifi_bps, wifi_bps) if wifi_bps > 0.0 else 0
        return cellular * bands + wifi if wifi < bands else None

    def entries(self, link: int, row: int, action: int) -> slice:
        """Where a table keeps one action's values in one row of a link state."""
        width = 2 * len(self.sizes_bytes[0])
        start = width * (link * len(self.deadlines_s) + row)
        return slice(start + action, start + width, 2)

    def has_wifi(self, link: Any) -> Any:
        """Whether a link state, or each in an array, has Wi-Fi."""
        return link % len(self.wifi_bps) > 0


@dataclass(slots=True)
class Table:
    """Axes, and the float32 Q-values on them in row-major order. Neither changes once it is made."""

    axes: Axes
    q: "array[float]"
    _turns: dict[int, list[list[float]]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def values(self, link: int, row: int) -> list[float]:
        """For each size, the lesser of the two actions' values."""
        return list(map(min, *(self.q[self.axes.entries(link, row, action)] for action in (HOLD, SPEND))))

    def spends(self, link: int, demands: list[Demand], ahead_s: float = 0.0) -> bool | None:
        """Whether Q(SPEND) is below Q(HOLD) for any demand, `ahead_s` from now.

        None if it is for none, and one is outside the table. A deadline between rows reads the row below, at
        the size that needs the same rate, and a size between entries is interpolated.
        """
        deadlines_s, rows = self.axes.deadlines_s, self._turns.get(link)
        if rows is None:
            rows = self._turns[link] = [self._find_turns(link, row) for row in range(len(deadlines_s))]
        answer: bool | None = False
        for size_bytes, deadline_s in demands:
            deadline_s -= ahead_s
            row = bisect_right(deadlines_s, deadline_s, 1) - 1
            turns, row_s = rows[row], deadlines_s[row]
            if deadline_s > deadlines_s[-1] or size_bytes > turns[-1]:
                answer = None
                continue
            if deadline_s > row_s:
                size_bytes = size_bytes * row_s / deadline_s
            if bisect_left(turns, size_bytes) % 2:  # it holds below the first turn, and changes at each
                return True
        return answer

    def _find_turns(self, link: int, row: int) -> list[float]:
        """The sizes above which a row turns from holding to spending or back, and then its largest size."""
        sizes = self.axes.sizes_bytes[row]
        holds, spends = (self.q[self.axes.entries(link, row, action)] for action in (HOLD, SPEND))
        savings = [hold - spend for hold, spend in zip(holds, spends, strict=True)]
        turns = [-1.0] if savings[0] > 0.0 else []
        for (below, low), (above, high) in pairwise(zip(sizes, savings, strict=True)):
            if (low > 0.0) != (high > 0.0):
                size_bytes = below + (above - below) * low / (low - high)
                turns.append(nextafter(size_bytes, 0.0) if low > 0.0 else size_bytes)  # a tie holds
        return [*turns, sizes[-1]]


def updated(q: Any, weight: float, target: Any, samples: Any = 1.0) -> Any:
    """`q`, which stands for `weight` samples, moved toward the mean `target` of some more.

    With one sample and weight n, the visits so far and this one, it is the paper's Q += (target − Q)/(1 + n).
    """
    return q + (target - q) * samples / (weight + samples)
