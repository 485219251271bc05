"""The Q-table: its axes, how a state finds its place on them, and the update that every learner uses.

Q[link state, deadline, size, action] is the cost still to come. As in the paper a state has two actions: HOLD
takes Wi-Fi if there is any and otherwise idles, and SPEND takes cellular.
"""

from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any, NamedTuple

HOLD, SPEND = 0, 1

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
        if cellular_bps:
            cellular = bisect_right(self.cellular_bps, cellular_bps) + 1
            if not UNMEASURED < cellular <= len(self.cellular_bps):
                return None
        else:
            cellular = UNMEASURED if cellular_bps is None else NO_CELLULAR
        wifi, bands = bisect_right(self.wifi_bps, wifi_bps), len(self.wifi_bps)
        return cellular * bands + wifi if wifi < bands else None

    def has_wifi(self, link: Any) -> Any:
        """Whether a link state, or each in an array, has Wi-Fi."""
        return link % len(self.wifi_bps) > 0


@dataclass(slots=True)
class Table:
    """Axes, and the float32 Q-values on them in row-major order."""

    axes: Axes
    q: "array[float]"

    def saving(self, link: int, size_bytes: float, deadline_s: float) -> float | None:
        """Q(HOLD) − Q(SPEND): what cellular saves. None outside the table.

        A deadline between rows reads the row below, at the size that needs the same rate, and a size between
        entries is interpolated.
        """
        axes, q = self.axes, self.q
        deadlines = axes.deadlines_s
        if deadline_s > deadlines[-1]:
            return None
        row = bisect_right(deadlines, deadline_s, 1) - 1
        sizes = axes.sizes_bytes[row]
        if size_bytes > sizes[-1]:
            return None
        if deadline_s > deadlines[row]:
            size_bytes *= deadlines[row] / deadline_s
        above = bisect_left(sizes, size_bytes, 1)
        below = sizes[above - 1]
        at = 2 * ((link * len(deadlines) + row) * len(sizes) + above)
        low = q[at - 2] - q[at - 1]
        return low + (q[at] - q[at + 1] - low) * (size_bytes - below) / (sizes[above] - below)


def updated(q: Any, weight: float, target: Any, samples: Any = 1.0) -> Any:
    """`q`, which stands for `weight` samples, moved toward the mean `target` of some more.

    With one sample and weight n, the visits so far and this one, it is the paper's Q += (target − Q)/(1 + n).
    """
    return q + (target - q) * samples / (weight + samples)
