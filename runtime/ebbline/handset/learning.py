"""Learning on the device.

Links do not depend on what is being sent, so one observed move between link states is a sample for every size
and deadline at once. The learner counts those moves, and from time to time sweeps the table in rising
deadline, moving each entry from the value it was shipped with toward the mean target of the device's own
samples. A sweep is spread over many choices, so that none of them waits for it.

A few days hold too few of the rare bad spells that a table allows for, so a sweep's values are noisy. The
table in use is therefore a weighted mean of those values and the shipped ones. Links unlike the
assumed ones change values so much that they turn choices at once, while noise is damped.

Rows may be many slots apart, so a move is kept with the bytes that each of three manners would have sent
during it: *waiting* for Wi-Fi, taking Wi-Fi or else cellular *on the spot*, and *rushing* on the faster link.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat
from operator import add
from typing import TypeAlias

from ebbline.handset.memory import Memory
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

Volumes = list[float]
"""Bytes on Wi-Fi when waiting; on Wi-Fi and cellular on the spot; on Wi-Fi and cellular when rushing."""

Sums: TypeAlias = "array[float]"
"""How often a move was seen, and then its summed volumes."""

Lines = list[tuple[float, float]]
"""A row's values between each size and the next, as a base and a slope."""


class _Trail:
    """One device's links over the time that it was watched, with an open window for each length of step."""

    def __init__(self, cellular_bps: float) -> None:
        self.clock_s = self.watched_s = self.valid_s = 0.0
        self.cellular_bps, self.wifi_bps, self.measured_bps = 0.0, 0.0, cellular_bps
        self.totals: Volumes = [0.0] * 5
        self.windows: dict[float, tuple[int, float, Volumes]] = {}

    def extend(self, elapsed_s: float, usable_bps: float) -> None:
        cellular, wifi = self.cellular_bps * elapsed_s / 8, self.wifi_bps * elapsed_s / 8
        spot = (wifi, 0.0) if self.wifi_bps >= usable_bps else (0.0, cellular)
        rush = (wifi, 0.0) if wifi >= cellular else (0.0, cellular)
        self.totals = list(map(add, self.totals, (wifi, *spot, *rush)))
        self.watched_s += elapsed_s


class Learner:
    """Improves a policy from the states that an agent sees. The policy that it was given is not changed."""

    def __init__(self, policy: HandsetPolicy) -> None:
        self._shipped = self._policy = policy
        deadlines = policy.table.axes.deadlines_s
        self._steps_s = [float(f"{late - early:.6g}") for early, late in pairwise([0.0, *deadlines])]
        # For each length of step, from a link state to the next.
        self._moves: dict[float, dict[int, dict[int, Sums]]] = {step: {} for step in self._steps_s}
        self._trails: dict[str | int | None, _Trail] = {}
        self._slots = self._swept_slots = 0.0
        earlier = policy.about.get("learned_slots")
        self._earlier_slots = max(earlier, 0) if isinstance(earlier, int) else 0
        self._sweep: Iterator[bool] = iter(())

    def see(
        self,
        state: HandsetState,
        cellular: float | None,
        wifi: float | None,
        memory: Memory | None,
        recheck_s: float,
    ) -> HandsetPolicy:
        """Take in a state and its believed rates, do a little of any sweep, and return the policy to use."""
        clock_s = state.time_s
        if clock_s is None and state.deadlines_s:  # a deadline that draws nearer is a clock too
            clock_s = -min(state.deadlines_s)
        if clock_s is not None:
            self._record(state, clock_s, cellular, wifi, memory, recheck_s)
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

    def _record(
        self,
        state: HandsetState,
        clock_s: float,
        cellular: float | None,
        wifi: float | None,
        memory: Memory | None,
        recheck_s: float,
    ) -> None:
        axes, margins = self._shipped.table.axes, self._shipped.margins
        if state.device not in self._trails and len(self._trails) >= MAX_TRAILS:
            del self._trails[next(iter(self._trails))]
        trail = self._trails.get(state.device) or self._trails.setdefault(
            state.device, _Trail(margins.cellular_bps)
        )
        wifi_bps = 0.0 if state.wifi_metered else margins.wifi_bps if wifi is None else wifi
        link = axes.link_state(cellular, wifi_bps)

        # Links are known to have held only for as long as a choice did. Across a longer gap no time is
        # counted, and open windows go on: dropping them would keep only those in which a transfer dragged.
        elapsed_s = clock_s - trail.clock_s
        if 0 < elapsed_s <= trail.valid_s:
            trail.extend(elapsed_s, axes.wifi_bps[0])
            self._slots += elapsed_s / axes.deadlines_s[0]
        trail.clock_s, trail.valid_s = clock_s, 2 * max(recheck_s, memory.lag_s if memory else 0.0)
        trail.measured_bps = cellular or trail.measured_bps
        trail.cellular_bps, trail.wifi_bps = trail.measured_bps if cellular is None else cellular, wifi_bps
        if link is None:
            trail.windows.clear()
            return
        for step_s, moves in self._moves.items():
            start, opened_s, before = trail.windows.get(step_s) or (link, trail.watched_s, trail.totals)
            length_s = trail.watched_s - opened_s
            if 0.0 < length_s < 0.95 * step_s:
                continue
            if length_s:
                # A window that outlasted its step stands for several steps, and only one saw a change.
                steps = max(length_s / step_s, 1.0)
                volumes = [
                    (now - then) * step_s / length_s for now, then in zip(trail.totals, before, strict=True)
                ]
                for end, count in ((link, 1.0), (start, steps - 1)):
                    if count:
                        sums = moves.setdefault(start, {}).setdefault(end, array("d", bytes(48)))
                        for at, amount in enumerate((1.0, *volumes)):
                            sums[at] += count * amount
            trail.windows[step_s] = (link, trail.watched_s, trail.totals)

    def _sweeping(self) -> Iterator[bool]:
        """Rebuild the table from the shipped one, yielding after each row of each link state."""
        self._age()
        shipped, slots = self._shipped, min(self._slots, HALF_LIFE)
        weight = min(slots, SHIPPED_SLOTS) + min(self._earlier_slots, HALF_LIFE)
        axes, q = shipped.table.axes, shipped.table.q[:]
        _, rows, width, _ = axes.shape

        def entries(link: int, row: int, action: int) -> slice:
            start = 2 * width * (link * rows + row)
            return slice(start + action, start + 2 * width, 2)

        swept: dict[int, list[Sequence[float]]] = {}
        for row, step_s in enumerate(self._steps_s):
            below, swept = swept, {}
            lines: dict[int, Lines] = {}
            for link, moves in list(self._moves[step_s].items()):
                for end in moves.keys() - lines.keys() if row else ():
                    both = below.get(end) or [q[entries(end, row - 1, action)] for action in (HOLD, SPEND)]
                    lines[end] = _lines(axes.sizes_bytes[row - 1], list(map(min, *both)))
                samples = sum(sums[0] for sums in moves.values())
                wait, spot, rush = self._targets(row, moves, lines, samples)
                hold, spend = (
                    (map(min, wait, spot), rush) if axes.has_wifi(link) else (wait, map(min, spot, rush))
                )
                for action, targets in ((HOLD, hold), (SPEND, spend)):
                    old = q[at := entries(link, row, action)]
                    new = list(map(updated, old, repeat(SHIPPED_SAMPLES), targets, repeat(samples)))
                    swept.setdefault(link, []).append(new)
                    means = map(updated, old, repeat(weight), new, repeat(slots))
                    q[at] = array("f", [mean if mean < 1e38 else 1e38 for mean in means])
                yield True
        learned = {
            "learned_slots": self._earlier_slots + round(self._slots),
            "learned_from": shipped.about.get("learned_from", shipped.sha256),
        }
        self._policy = HandsetPolicy(Table(axes, q), shipped.margins, shipped.costs, shipped.about | learned)

    def _targets(
        self, row: int, moves: dict[int, Sums], lines: dict[int, Lines], samples: float
    ) -> list[list[float]]:
        """For each manner and size, the mean over `moves` of what the step costs and what is then to come."""
        costs, axes = self._shipped.costs, self._shipped.table.axes
        sizes, edges = axes.sizes_bytes[row], axes.sizes_bytes[row - 1][1:-1]
        means = [[0.0] * len(sizes) for _ in range(3)]
        for end, (count, *sums) in moves.items():
            waiting, *others = (total / count for total in sums)
            share = count / samples
            for mean, (wifi, cellular) in zip(means, ((waiting, 0.0), others[:2], others[2:]), strict=True):
                moved, paid = wifi + cellular, costs.wifi * wifi + costs.cellular * cellular
                finished, pieces = bisect_right(sizes, moved), lines.get(end)
                for at in range(1, finished):
                    mean[at] += share * paid * sizes[at] / moved
                for at in range(finished, len(sizes)):
                    left = sizes[at] - moved
                    if pieces:
                        base, slope = pieces[bisect_right(edges, left)]
                        mean[at] += share * (paid + base + slope * left)
                    else:
                        mean[at] += share * (paid + costs.penalty(left))
        return means

    def _age(self) -> None:
        kept = 0.5 ** ((self._slots - self._swept_slots) / HALF_LIFE)
        self._swept_slots = self._slots
        for starts in self._moves.values():
            for ends in starts.values():
                for sums in ends.values():
                    factor = max(kept, 1e-3 / sums[0])
                    sums[:] = array("d", [total * factor for total in sums])


def _lines(sizes: list[float], values: list[float]) -> Lines:
    return [
        (low - (slope := (high - low) / (above - below)) * below, slope)
        for (below, low), (above, high) in pairwise(zip(sizes, values, strict=True))
    ]
