"""Learning on the device.

Links do not depend on what is being sent, so one observed move between link states is a sample for every size
and deadline at once. The learner counts those moves, and from time to time sweeps the table in rising
deadline, moving each entry from the value it was shipped with toward the mean target of the device's own
samples. A sweep is spread over many choices, so that none of them waits for it.

A few days hold too few of the rare bad spells that a table allows for, so a sweep's values are noisy. The
table in use is therefore a weighted mean of those values and the shipped ones. Links unlike the
assumed ones change values so much that they turn choices at once, while noise is damped. Until the links show
themselves unlike those, the shipped table stays as it is.

Rows may be many slots apart, so a move is kept with the bytes that each of `backup`'s manners would have sent.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from ebbline.handset import backup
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

MAX_TRAILS = 1000
"""Devices followed at once. A learner is meant for one."""

UNLIKE = 1.5
"""Links are unlike a table's own if the mean rate of Wi-Fi, or of the faster, differs by this factor."""

LESS_WIFI = 5.0
"""Wi-Fi must seem this much scarcer: a device that asks only while it has transfers sees little, as Wi-Fi ends them."""

Volumes = list[float]
"""For each manner in turn, the bytes on Wi-Fi and then on cellular."""

_WAITING, _RUSHING = slice(0, 2), slice(4, 6)


@dataclass(slots=True)
class _Move:
    """How often one link state was followed by another, and the sum of the volumes on the way."""

    count: float = 0.0
    volumes: Volumes = field(default_factory=lambda: [0.0] * 6)

    def add(self, count: float, volumes: Volumes) -> None:
        self.count += count
        self.volumes = [total + count * more for total, more in zip(self.volumes, volumes, strict=True)]

    def fade(self, kept: float) -> None:
        kept = max(kept, 1e-3 / self.count)
        self.count *= kept
        self.volumes = [kept * total for total in self.volumes]


@dataclass(slots=True)
class _Trail:
    """One device's links over the time that it was watched.

    Attributes:
        rates_bps: What each manner would send now. They are known to hold for `valid_s` from `clock_s`.
        windows: For each length of step, the link state, watched time and totals when it was opened.
    """

    measured_bps: float
    clock_s: float = 0.0
    valid_s: float = 0.0
    watched_s: float = 0.0
    rates_bps: list[float] = field(default_factory=list)
    totals: Volumes = field(default_factory=lambda: [0.0] * 6)
    windows: dict[float, tuple[int, float, Volumes]] = field(default_factory=dict)


class Learner:
    """Improves a policy from the states that an agent sees. The policy that it was given is not changed."""

    def __init__(self, policy: HandsetPolicy) -> None:
        self._shipped = self._policy = policy
        deadlines = policy.table.axes.deadlines_s
        self._steps_s = [float(f"{late - early:.6g}") for early, late in pairwise([0.0, *deadlines])]
        # For each length of step, from a link state to the next.
        self._moves: dict[float, dict[int, dict[int, _Move]]] = {step: {} for step in self._steps_s}
        self._trails: dict[str | int | None, _Trail] = {}
        self._slots = self._swept_slots = 0.0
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
            trail = self._extend(state.device, clock_s, hold_s)
            self._record(trail, cellular_bps, 0.0 if state.wifi_metered else wifi_bps)
        if not next(self._sweep, False):
            waited = self._slots - self._swept_slots
            if waited >= FIRST_SWEEP and waited >= min(self._swept_slots / 2, HALF_LIFE / 10):
                self._sweep = self._sweeping()
        return self._policy

    def finish(self) -> HandsetPolicy:
        """The policy with every sample taken in."""
        if self._slots:
            self._sweep = self._sweeping()
            all(self._sweep)
        return self._policy

    def _extend(self, device: str | int | None, clock_s: float, hold_s: float) -> _Trail:
        """The device's trail, brought up to now.

        Links are known to have held only for as long as a choice did. Across a longer gap no time is counted,
        and open windows go on: dropping them would keep only those in which a transfer dragged.
        """
        if device not in self._trails:
            if len(self._trails) >= MAX_TRAILS:
                del self._trails[next(iter(self._trails))]
            self._trails[device] = _Trail(self._shipped.margins.cellular_bps)
        trail = self._trails[device]
        if 0 < (elapsed_s := clock_s - trail.clock_s) <= trail.valid_s:
            totals = zip(trail.totals, trail.rates_bps, strict=True)
            trail.totals = [total + rate_bps * elapsed_s / 8 for total, rate_bps in totals]
            trail.watched_s += elapsed_s
            self._slots += elapsed_s / self._steps_s[0]
        trail.clock_s, trail.valid_s = clock_s, 2 * hold_s
        return trail

    def _record(self, trail: _Trail, cellular_bps: float | None, wifi_bps: float) -> None:
        """Note the links as they are now, and count a move for each window that has run its length."""
        axes = self._shipped.table.axes
        trail.measured_bps = cellular_bps or trail.measured_bps
        seen = trail.measured_bps if cellular_bps is None else cellular_bps, wifi_bps
        trail.rates_bps = [rate for pair in backup.rates(*seen, axes.wifi_bps[0], seen) for rate in pair]
        if (link := axes.link_state(cellular_bps, wifi_bps)) is None:
            trail.windows.clear()
            return
        for step_s, moves in self._moves.items():
            start, opened_s, before = trail.windows.get(step_s) or (link, trail.watched_s, trail.totals)
            steps = (trail.watched_s - opened_s) / step_s
            if 0.0 < steps < 0.95:
                continue
            if steps:
                volumes = [(now - then) / steps for now, then in zip(trail.totals, before, strict=True)]
                ends = moves.setdefault(start, {})
                ends.setdefault(link, _Move()).add(1.0, volumes)
                if (
                    steps > 1.0
                ):  # a window that outlasted its step stands for several, and only one saw a change
                    ends.setdefault(start, _Move()).add(steps - 1.0, volumes)
            trail.windows[step_s] = (link, trail.watched_s, trail.totals)

    def _sweeping(self) -> Iterator[bool]:
        """Rebuild the table from the shipped one, yielding after each row of each link state."""
        self._fade()
        shipped, slots = self._shipped, min(self._slots, HALF_LIFE)
        weight = min(slots, SHIPPED_SLOTS) + min(self._earlier_slots, HALF_LIFE)
        axes, q = shipped.table.axes, shipped.table.q[:]
        swept: dict[int, list[float]] = {}
        for row, step_s in enumerate([] if self._as_assumed() else self._steps_s):
            below, swept = swept, {}
            for link, moves in list(self._moves[step_s].items()):
                samples = sum(move.count for move in moves.values())
                new = []
                for action, targets in zip(
                    (HOLD, SPEND), self._targets(link, row, moves, below), strict=True
                ):
                    old = q[at := axes.entries(link, row, action)]
                    new.append(
                        [
                            updated(was, SHIPPED_SAMPLES, to, samples)
                            for was, to in zip(old, targets, strict=True)
                        ]
                    )
                    q[at] = array(
                        "f",
                        [
                            min(updated(was, weight, to, slots), 1e38)
                            for was, to in zip(old, new[-1], strict=True)
                        ],
                    )
                swept[link] = list(map(min, *new))
                yield True
        learned = {
            "fitted_to": shipped.about.get("fitted_to") if not swept else None,
            "learned_slots": self._earlier_slots + round(self._slots),
            "learned_from": shipped.about.get("learned_from", shipped.sha256),
        }
        self._policy = replace(
            shipped, table=Table(axes, q), about=shipped.about | learned, name="unsaved", sha256=""
        )

    def _as_assumed(self) -> bool:
        """Whether the links are like those that the table says it was fitted to."""
        match self._shipped.about.get("fitted_to"):
            case {"wifi_bps": float(wifi_bps), "rush_bps": float(rush_bps)}:
                moves = [move for ends in self._moves[self._steps_s[0]].values() for move in ends.values()]
                watched_s = self._steps_s[0] * sum(move.count for move in moves)
                wifi_bits, rush_bits = (
                    8 * sum(sum(move.volumes[part]) for move in moves) for part in (_WAITING, _RUSHING)
                )
                like_wifi = wifi_bps / LESS_WIFI * watched_s <= wifi_bits <= wifi_bps * UNLIKE * watched_s
                return (
                    like_wifi and rush_bps / UNLIKE * watched_s <= rush_bits <= rush_bps * UNLIKE * watched_s
                )
        return False

    def _targets(
        self, link: int, row: int, moves: dict[int, _Move], below: dict[int, list[float]]
    ) -> list[tuple[float, ...]]:
        """For each action and size, the mean target of `moves`. `below` has the values swept in the row before."""
        costs, table = self._shipped.costs, self._shipped.table
        sizes, samples = table.axes.sizes_bytes[row], sum(move.count for move in moves.values())
        means = [[0.0] * len(sizes) for _ in range(3)]
        for end, move in moves.items():
            to_come: Callable[[float], float] = costs.penalty
            if row:
                values = below.get(end) or table.values(end, row - 1)
                to_come = partial(_interpolated, table.axes.sizes_bytes[row - 1], values)
            for manner, mean in enumerate(means):
                wifi, cellular = (total / move.count for total in move.volumes[2 * manner : 2 * manner + 2])
                price, share = backup.price(costs, wifi, cellular), move.count / samples
                for at, size_bytes in enumerate(sizes):
                    mean[at] += share * backup.target(size_bytes, wifi + cellular, price, to_come, min)
        has_wifi = table.axes.has_wifi(link)
        pairs = [
            backup.hold_and_spend(wait, spot, rush, has_wifi, min)
            for wait, spot, rush in zip(*means, strict=True)
        ]
        return list(zip(*pairs, strict=True))

    def _fade(self) -> None:
        kept = 0.5 ** ((self._slots - self._swept_slots) / HALF_LIFE)
        self._swept_slots = self._slots
        for starts in self._moves.values():
            for ends in starts.values():
                for move in ends.values():
                    move.fade(kept)


def _interpolated(sizes: list[float], values: list[float], size_bytes: float) -> float:
    above = bisect_right(sizes, size_bytes, 1, len(sizes) - 1)
    slope = (values[above] - values[above - 1]) / (sizes[above] - sizes[above - 1])
    return values[above - 1] + slope * (size_bytes - sizes[above - 1])
