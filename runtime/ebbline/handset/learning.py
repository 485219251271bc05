"""Learning on the device.

The learner counts the `moves` of a device's links, and from time to time sweeps the table in rising deadline,
moving each entry from the value it was shipped with toward the mean target of the device's own samples. A sweep
is spread over many choices, so that none of them waits for it.

A few days hold too few of the rare bad spells that a table allows for, so a sweep's values are noisy. The
table in use is therefore a weighted mean of those values and the shipped ones. Links unlike the
assumed ones change values so much that they turn choices at once, while noise is damped. Until the links show
themselves unlike those, the shipped table stays as it is.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise
from operator import mul

from ebbline.handset import backup
from ebbline.handset.moves import ON_THE_SPOT, RUSHING, WAITING, Move, Moves
from ebbline.handset.policy import HandsetPolicy
from ebbline.handset.state import HandsetState
from ebbline.handset.table import HOLD, SPEND, Table, updated

SHIPPED_SAMPLES = 16.0
"""Within a sweep, how many of the device's samples of a state its shipped value is worth."""

SHIPPED_SLOTS = 25_000.0
"""A shipped table weighs as much as the device's slots, up to this many, plus any that it learned from."""

FIRST_SWEEP = 200
"""Slots seen before the first sweep. Each later one waits for half as many again."""

HALF_LIFE = 100_000
"""Slots after which a sample counts half, so that the table follows a device whose habits change."""

UNLIKE = 1.5
"""Links are unlike a table's own if the mean rate of Wi-Fi, or of the faster, differs by this factor."""

LESS_WIFI = 5.0
"""Wi-Fi must seem this much scarcer: a device that asks only while it has transfers sees little, as Wi-Fi ends them."""

_LARGEST_Q = 1e38  # a float32 holds little more

StepTargets = Callable[[int, float, float], list[float]]
"""From the link state that a step ends in, and its bytes on Wi-Fi and cellular, to its target at each size."""


class Learner:
    """Improves a policy from the states that an agent sees. The policy that it was given is not changed."""

    def __init__(self, policy: HandsetPolicy) -> None:
        self._shipped = self._policy = policy
        self._moves = Moves(policy)
        self._swept_slots = 0.0
        earlier = policy.about.get("learned_slots")
        self._earlier_slots = max(earlier, 0) if isinstance(earlier, int) else 0
        self._sweep: Iterator[bool] = iter(())

    def see(
        self, state: HandsetState, cellular_bps: float | None, wifi_bps: float | None, hold_s: float
    ) -> HandsetPolicy:
        """Take in a state and its believed rates, do a little of any sweep, and return the policy to use."""
        clock_s = state.time_s
        if clock_s is None and state.deadlines_s:  # a deadline that draws nearer is a clock too
            clock_s = -min(state.deadlines_s)
        if clock_s is not None:
            if wifi_bps is None:
                wifi_bps = self._shipped.margins.wifi_bps
            self._moves.see(
                state.device, clock_s, cellular_bps, 0.0 if state.wifi_metered else wifi_bps, hold_s
            )
        if not next(self._sweep, False):
            waited = self._moves.slots - self._swept_slots
            if waited >= FIRST_SWEEP and waited >= min(self._swept_slots / 2, HALF_LIFE / 10):
                self._sweep = self._sweeping()
        return self._policy

    def finish(self) -> HandsetPolicy:
        """The policy with every sample taken in."""
        if self._moves.slots:
            self._sweep = self._sweeping()
            all(self._sweep)
        return self._policy

    def _sweeping(self) -> Iterator[bool]:
        """Rebuild the table from the shipped one, yielding after each row of each link state."""
        shipped, moves = self._shipped, self._moves
        moves.fade(0.5 ** ((moves.slots - self._swept_slots) / HALF_LIFE))
        self._swept_slots, slots = moves.slots, min(moves.slots, HALF_LIFE)
        weight = min(slots, SHIPPED_SLOTS) + min(self._earlier_slots, HALF_LIFE)
        axes, q = shipped.table.axes, shipped.table.q[:]
        swept: dict[int, list[float]] = {}
        as_assumed = self._as_assumed()
        for row, step_s in enumerate([] if as_assumed else moves.steps_s):
            step_targets, swept = _step_targets(shipped, row, swept), {}
            for link, ends in list(moves.by_step[step_s].items()):
                samples, values = sum(move.count for move in ends.values()), []
                hold, spend = _mean_targets(ends, step_targets, axes.has_wifi(link))
                for action, targets in ((HOLD, hold), (SPEND, spend)):
                    entries = axes.entries(link, row, action)
                    values.append(_toward(q[entries], SHIPPED_SAMPLES, targets, samples))
                    means = _toward(q[entries], weight, values[-1], slots)
                    q[entries] = array("f", [mean if mean < _LARGEST_Q else _LARGEST_Q for mean in means])
                swept[link] = list(map(min, *values))
                yield True
        learned = {
            "fitted_to": shipped.about.get("fitted_to") if as_assumed else None,
            "learned_slots": self._earlier_slots + round(moves.slots),
            "learned_from": shipped.about.get("learned_from", shipped.sha256),
        }
        self._policy = replace(
            shipped, table=Table(axes, q), about=shipped.about | learned, name="unsaved", sha256=""
        )

    def _as_assumed(self) -> bool:
        """Whether the links are like those that the table says it was fitted to."""
        match self._shipped.about.get("fitted_to"):
            case {"wifi_bps": float(wifi_bps), "rush_bps": float(rush_bps)}:
                like_wifi = wifi_bps / LESS_WIFI <= self._moves.mean_bps(WAITING) <= wifi_bps * UNLIKE
                return like_wifi and rush_bps / UNLIKE <= self._moves.mean_bps(RUSHING) <= rush_bps * UNLIKE
        return False


def _step_targets(policy: HandsetPolicy, row: int, below: dict[int, list[float]]) -> StepTargets:
    """The targets of steps from one row. `below` has the values that were swept in the row before."""
    table, costs = policy.table, policy.costs

    @cache
    def to_come(end: int) -> Callable[[float], float]:
        if row == 0:
            return costs.penalty
        return _interpolation(table.axes.sizes_bytes[row - 1], below.get(end) or table.values(end, row - 1))

    @lru_cache(64)  # manners often send alike, and many send nothing
    def targets(end: int, wifi_bytes: float, cellular_bytes: float) -> list[float]:
        step_bytes, after = wifi_bytes + cellular_bytes, to_come(end)
        price = backup.price(costs, wifi_bytes, cellular_bytes)
        return [backup.target(size, step_bytes, price, after, _least) for size in table.axes.sizes_bytes[row]]

    return targets


def _mean_targets(ends: dict[int, Move], targets: StepTargets, has_wifi: bool) -> tuple[list[float], ...]:
    """For each size, the mean targets of holding and of spending, over the moves from one link state."""
    samples = sum(move.count for move in ends.values())
    shares = [move.count / samples for move in ends.values()]

    def mean(manner: int) -> list[float]:
        by_move = [targets(end, *move.mean_bytes(manner)) for end, move in ends.items()]
        return [sum(map(mul, shares, of_size)) for of_size in zip(*by_move, strict=True)]

    return backup.hold_and_spend(mean(WAITING), mean(ON_THE_SPOT), mean(RUSHING), has_wifi, _least_of_each)


def _interpolation(sizes: list[float], values: list[float]) -> Callable[[float], float]:
    """Straight lines between the values. The last goes on past the largest size."""
    points, edges = zip(sizes, values, strict=True), sizes[1:-1]
    lines = [(below, low, (high - low) / (above - below)) for (below, low), (above, high) in pairwise(points)]

    def value_at(size_bytes: float) -> float:
        below, low, slope = lines[bisect_right(edges, size_bytes)]
        return low + slope * (size_bytes - below)

    return value_at


def _toward(values: Iterable[float], weight: float, targets: list[float], samples: float) -> list[float]:
    return [updated(value, weight, target, samples) for value, target in zip(values, targets, strict=True)]


def _least(one: float, other: float) -> float:
    """`min` takes three times as long, and a sweep asks millions of times."""
    return one if one < other else other


def _least_of_each(some: list[float], others: list[float]) -> list[float]:
    return list(map(_least, some, others))
