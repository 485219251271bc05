"""What a cell usually carries, by time of day and day of the week. A gap in its states erases none of it.

Time is cut into bins of ten minutes, whatever the slot. A slot counts only once a later one has come, so a state
that is sent again takes the place of the first and leaves no trace.
"""

from math import floor, log2
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.slot import Slot

BIN_S = 600.0
DAY_BINS, HOUR_BINS = 144, 6
_BIN_S, _DAY_BINS, _HOUR_BINS = BIN_S, DAY_BINS, HOUR_BINS  # the same, as the compiled loops have them
_WEEK_HOURS = 168

DAY_WEIGHT = 0.12
WEEK_WEIGHT = 0.08
"""How much of a bin's surprise goes to its time of day, and how much to its hour of the week, which has six bins."""

CAP = 1.25
"""A share of the target. Every background above it leaves no room, so a policy need not tell them apart."""

_BANDS = 10
"""Arrivals are told apart by how long they can wait: under 4 s, under 16 s, and so on."""

_DATED_FROM_S = 1e8
_SET_BACK_S = 7200.0
"""A clock that goes back has started again, and says nothing of the time of day. One that counts from 1970 may
go back this far, as it does when it is corrected."""

_SETTLED_S = 7200.0
"""The tables are dropped only once such a clock has run this long. Until then it may be put right."""


class Cycle:
    """One quantity's usual value: a moving mean for each bin of the day, plus one for each hour of the week.

    This is the additive double-seasonal smoothing of Taylor (2003), without a level or a trend.
    """

    newest: float
    """Its value in the newest slot, which does not count yet."""
    total: float
    """Its integral over the open bin so far."""
    day: NDArray[np.float32]
    week: NDArray[np.float32]
    spread: NDArray[np.float32]
    """For each bin of the day, the mean distance of its values from the usual."""

    def __init__(self) -> None:
        self.newest = self.total = 0.0

    def begin(self) -> None:
        self.day, self.spread = np.zeros((2, _DAY_BINS), np.float32)
        self.week = np.zeros(_WEEK_HOURS, np.float32)

    def usual(self, number: int) -> float:
        """In the bin with this number, which counts from the start of any week."""
        return max(
            float(self.day[number % _DAY_BINS]) + float(self.week[number // _HOUR_BINS % _WEEK_HOURS]), 0.0
        )

    def learn(self, number: int, seconds: float, days: float) -> None:
        """Close a bin that was seen for `seconds`, and has now been seen on this many `days`."""
        place, hour = number % _DAY_BINS, number // _HOUR_BINS % _WEEK_HOURS
        surprise = self.total / seconds - float(self.day[place]) - float(self.week[hour])
        self.day[place] = float(self.day[place]) + max(1.0 / days, DAY_WEIGHT) * surprise
        if days > 1:
            spread = float(self.spread[place])
            self.spread[place] = spread + max(1.0 / (days - 1.0), DAY_WEIGHT) * (abs(surprise) - spread)
            self.week[hour] = float(self.week[hour]) + WEEK_WEIGHT * (1.0 - 1.0 / days) * surprise
        self.total = 0.0


class Profile:
    """Rates are in bit/s. The tables take 12 KB, and are made when the first bin closes.

    Attributes:
        background, arrivals: The load that no plan asked for, and the rate at which uploads appear.
        capped: The background, up to `CAP`.
        jumps: The square of its change from one slot to the next.
        busy: The share of slots in which the background leaves no room.
        days: For each bin of the day, on how many days it has been seen.
        closed: How many bins have been learned.
        learned_time_s: The time up to which it has learned. It catches up slowly with a dated clock that jumps
            ahead, so that the clock may come back.
        lately, usually: Moving means (0.3) of `capped` in the last bins, and of what was usual in them.
            `long_lately` and `long_usually` are the same over about half a day.
        miss, flat_miss: By how much the usual, and `long_lately`, have missed `capped` over the last days.
        outlook: Kept here for `ebbline.cell.outlook`, which makes it from the rest.
    """

    def __init__(self) -> None:
        self.outlook: Any = None
        self.clear()

    def clear(self) -> None:
        self.background, self.capped, self.jumps = Cycle(), Cycle(), Cycle()
        self.busy, self.arrivals = Cycle(), Cycle()
        self.cycles = [self.background, self.capped, self.jumps, self.busy, self.arrivals]
        self.closed = self.lately = self.usually = self.long_lately = self.long_usually = 0.0
        self.miss = self.flat_miss = self.open_bin = self.open_s = self.newest_s = self.newest_time_s = 0.0
        self.learned_time_s = -np.inf
        self.waits = np.zeros((4, _BANDS))  # bits, and bits × tolerance; then the same for the newest slot
        self.outlook = None

    def begin(self) -> None:
        self.days = np.zeros(_DAY_BINS, np.float32)
        for cycle in self.cycles:
            cycle.begin()

    def see(self, slot: Slot) -> bool:
        """Take in a slot that has its history. False if its clock is in doubt, so that the profile says nothing."""
        history, cap_bps = slot.history, CAP * slot.target_bps
        if slot.time_s < self.learned_time_s - (_SET_BACK_S if slot.time_s > _DATED_FROM_S else 0.0):
            if (history.slots - 1.0) * slot.slot_s < _SETTLED_S:
                return False
            self.clear()
        if self.newest_s > 0 and slot.time_s > self.newest_time_s:
            self._count_newest()
        self.newest_time_s = slot.time_s
        self.newest_s = slot.slot_s if history.slots > 1 else 0.0  # a first load may hold uploads too
        self.background.newest, self.arrivals.newest = history.last, history.arrived
        self.capped.newest = min(history.last, cap_bps)
        jump_bps = self.capped.newest - min(history.second, cap_bps)
        self.jumps.newest = jump_bps * jump_bps
        self.busy.newest = 1.0 if history.last >= slot.target_bps else 0.0
        for band in range(_BANDS):
            self.waits[2, band] = self.waits[3, band] = 0.0
        if history.arrived > 0:
            for row in slot.rows:
                if row.tolerance_s - row.deadline_s < 0.5 * slot.slot_s:  # it is new
                    band = int(min(0.5 * log2(max(row.deadline_s, 1.0)), _BANDS - 1.0))
                    self.waits[2, band] += row.bits
                    self.waits[3, band] += row.bits * max(row.deadline_s, 0.0)
        return True

    def due_share(self, span_s: float) -> float:
        """Of the bits that arrive evenly over a span, the share that also fall due within it."""
        bits = due_bit_s = 0.0
        for band in range(_BANDS):
            bits += float(self.waits[0, band])
            due_bit_s += max(float(self.waits[0, band]) * span_s - float(self.waits[1, band]), 0.0)
        return due_bit_s / (bits * span_s + 1e-9)

    def _count_newest(self) -> None:
        """Add the newest slot to each bin that it covers."""
        for band in range(_BANDS):
            self.waits[0, band] += self.waits[2, band]
            self.waits[1, band] += self.waits[3, band]
        end_s = self.newest_time_s
        if self.learned_time_s > _DATED_FROM_S:
            self.learned_time_s = min(end_s, self.learned_time_s + 2.0 * self.newest_s)
        else:
            self.learned_time_s = end_s
        left_s = min(self.newest_s, _DAY_BINS * _BIN_S)
        number = float(floor((end_s - left_s) / _BIN_S))
        for _ in range(_DAY_BINS + 1):
            if number != self.open_bin:
                self._close_bin()
                self.open_bin = number
            number += 1.0
            seconds = max(left_s - max(end_s - number * _BIN_S, 0.0), 0.0)
            self.open_s += seconds
            for cycle in self.cycles:
                cycle.total += seconds * cycle.newest
            if end_s >= number * _BIN_S:
                self._close_bin()
            left_s -= seconds
            if left_s <= 0:
                break

    def _close_bin(self) -> None:
        if self.open_s <= 0:
            return
        if not self.closed:
            self.begin()
        self.closed += 1.0
        number = week_bin(self.open_bin)
        self.days[number % _DAY_BINS] += 1.0
        days, level_bps = float(self.days[number % _DAY_BINS]), self.capped.total / self.open_s
        usual_bps = self.capped.usual(number) if days > 1 else level_bps
        if days > 1:
            self.miss += 0.003 * (abs(level_bps - usual_bps) - self.miss)
            self.flat_miss += 0.003 * (abs(level_bps - self.long_lately) - self.flat_miss)
        weight, long_weight = max(1.0 / self.closed, 0.3), max(1.0 / self.closed, 0.012)
        self.lately += weight * (level_bps - self.lately)
        self.usually += weight * (usual_bps - self.usually)
        self.long_lately += long_weight * (level_bps - self.long_lately)
        self.long_usually += long_weight * (usual_bps - self.long_usually)
        for cycle in self.cycles:
            cycle.learn(number, self.open_s, days)
        self.open_s = 0.0
        for band in range(_BANDS):
            self.waits[0, band] *= 0.998
            self.waits[1, band] *= 0.998


def week_bin(number: float) -> int:
    """A bin's number within its week."""
    return int(number % (_WEEK_HOURS * _HOUR_BINS))


NO_PROFILE = Profile()
"""That of a cell of which nothing is learned. It sees no slot."""
