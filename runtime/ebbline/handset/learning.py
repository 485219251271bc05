"""Learning on the device.

Links do not depend on what is being sent, so one observed move between link states is a sample for every size
and deadline at once. The learner counts those moves, and from time to time sweeps the table in rising
deadline, moving each entry from the value it was shipped with toward the mean target of the device's own
samples. A sweep is spread over many choices, so that none of them waits for it.

Rows may be many slots apart, so a move is kept with the bytes that each of three manners would have sent
during it: *waiting* for Wi-Fi, taking Wi-Fi or else cellular *on the spot*, and *rushing* on the faster link.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ebbline.handset.memory import Memory
from ebbline.handset.policy import HandsetPolicy
from ebbline.handset.state import HandsetState
from ebbline.handset.table import HOLD, SPEND, Table, updated

SHIPPED_WEIGHT = 16.0
"""How many of the device's samples a shipped value is worth."""

FIRST_SWEEP = 200
"""Slots seen before the first sweep. Each later one waits for a quarter more."""

HALF_LIFE = 100_000
"""Slots after which a sample counts half, so that the table follows a device whose habits change."""

MAX_TRAILS = 1000
"""Devices followed at once. A learner is meant for one."""

Volumes = list[float]
"""Bytes on Wi-Fi when waiting; on Wi-Fi and cellular on the spot; on Wi-Fi and cellular when rushing."""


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
        self.totals = [total + more for total, more in zip(self.totals, (wifi, *spot, *rush), strict=True)]
        self.watched_s += elapsed_s


class Learner:
    """Improves a policy from the states that an agent sees. The policy that it was given is not changed."""

    def __init__(self, policy: HandsetPolicy) -> None:
        self._shipped = self._policy = policy
        deadlines = policy.table.axes.deadlines_s
        self._steps_s = [float(f"{late - early:.6g}") for early, late in pairwise([0.0, *deadlines])]
        # For each length of step, from a link state to the next: a count, then the summed volumes.
        self._moves: dict[float, dict[int, dict[int, list[float]]]] = {step: {} for step in self._steps_s}
        self._trails: dict[str | int | None, _Trail] = {}
        self._slots = self._swept_slots = self._aged_slots = 0.0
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
        if clock_s is None and state._deadlines:  # a deadline that draws nearer is a clock too
            clock_s = -min(state._deadlines)
        if clock_s is not None:
            self._record(state, clock_s, cellular, wifi, memory, recheck_s)
        due = self._swept_slots + min(max(FIRST_SWEEP, self._swept_slots / 4), HALF_LIFE / 10)
        if not next(self._sweep, False) and self._slots >= due:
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
            start, opened_s, before = trail.windows.get(step_s, (link, trail.watched_s, trail.totals))
            length_s = trail.watched_s - opened_s
            if 0 < length_s < 0.95 * step_s:
                continue
            if length_s:
                # A window that outlasted its step stands for several steps, and only one saw a change.
                steps = max(length_s / step_s, 1.0)
                volumes = [
                    (now - then) * step_s / length_s for now, then in zip(trail.totals, before, strict=True)
                ]
                for end, count in ((link, 1.0), (start, steps - 1)):
                    if count:
                        sums = moves.setdefault(start, {}).setdefault(end, [0.0] * 6)
                        sums[:] = [old + count * new for old, new in zip(sums, (1.0, *volumes), strict=True)]
            trail.windows[step_s] = (link, trail.watched_s, trail.totals)

    def _sweeping(self) -> Iterator[bool]:
        """Rebuild the table from the shipped one, yielding after each row of each link state."""
        self._swept_slots = self._slots
        self._age()
        shipped = self._shipped
        axes, q = shipped.table.axes, shipped.table.q[:]
        _, rows, width, _ = axes.shape
        for row, step_s in enumerate(self._steps_s):
            values: dict[int, list[float]] = {}
            for link, moves in list(self._moves[step_s].items()):
                if row:
                    for end in moves.keys() - values.keys():
                        at = 2 * width * (end * rows + row - 1)
                        values[end] = list(
                            map(min, q[at : at + 2 * width : 2], q[at + 1 : at + 2 * width : 2])
                        )
                samples = sum(sums[0] for sums in moves.values())
                wait, spot, rush = self._targets(row, moves, values, samples)
                hold, spend = (
                    (map(min, wait, spot), rush) if axes.has_wifi(link) else (wait, map(min, spot, rush))
                )
                start = 2 * width * (link * rows + row)
                for action, targets in ((HOLD, hold), (SPEND, spend)):
                    for at, target in zip(range(start + action, start + 2 * width, 2), targets, strict=True):
                        q[at] = min(updated(q[at], SHIPPED_WEIGHT, target, samples), 1e38)
                yield True
        learned = {"learned_slots": round(self._slots), "learned_from": shipped.sha256}
        self._policy = replace(shipped, table=Table(axes, q), about=shipped.about | learned)

    def _targets(
        self, row: int, moves: dict[int, list[float]], values: dict[int, list[float]], samples: float
    ) -> list[list[float]]:
        """For each manner and size, the mean over `moves` of what the step costs and what is then to come."""
        costs, axes = self._shipped.costs, self._shipped.table.axes
        sizes, below = axes.sizes_bytes[row], axes.sizes_bytes[row - 1]
        means = [[0.0] * len(sizes) for _ in range(3)]
        for end, (count, *sums) in moves.items():
            waiting, *others = (total / count for total in sums)
            for mean, (wifi, cellular) in zip(means, ((waiting, 0.0), others[:2], others[2:]), strict=True):
                moved, paid = wifi + cellular, costs.wifi * wifi + costs.cellular * cellular
                for at, size in enumerate(sizes):
                    if size <= moved:
                        cost = paid * size / moved if size else 0.0
                    elif row:
                        cost = paid + _between(size - moved, below, values[end])
                    else:
                        cost = paid + costs.penalty(size - moved)
                    mean[at] += cost * count / samples
        return means

    def _age(self) -> None:
        kept = 0.5 ** ((self._slots - self._aged_slots) / HALF_LIFE)
        self._aged_slots = self._slots
        for starts in self._moves.values():
            for ends in starts.values():
                for sums in ends.values():
                    sums[:] = [total * max(kept, 1e-3 / sums[0]) for total in sums]


def _between(size: float, sizes: list[float], values: list[float]) -> float:
    above = bisect_left(sizes, size, 1, len(sizes) - 1)
    share = (size - sizes[above - 1]) / (sizes[above] - sizes[above - 1])
    return values[above - 1] + (values[above] - values[above - 1]) * share
