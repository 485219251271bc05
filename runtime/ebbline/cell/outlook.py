"""What a cell's profile expects of the time ahead. It is worked out when a bin turns, and looked up in between.

An outlook follows from the profile, the bin and the target alone, so it is no part of a cell's memory.
"""

from math import floor, sqrt

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.profile import BIN_S, DAY_BINS, HOUR_BINS, Profile, week_bin
from ebbline.cell.slot import Slot

RISKS = (3.0, 2.0, 1.0, 0.0, -1.0)
"""Room is expected at each of these risks: with so many usual jumps of the background kept clear."""

FADE = 0.96
"""What is left, one bin later, of the ratio of the background to the usual."""

_ERROR = 0.75
"""A good forecast of the next slot misses by about this share of the change from one slot to the next."""


class Ahead:
    """A quantity in each bin of the day that starts with the present bin, as running sums."""

    def __init__(self, sums: NDArray[np.float32] | None = None) -> None:
        self.sums = np.zeros(DAY_BINS + 1, np.float32) if sums is None else sums

    def put(self, place: int, value: float) -> None:
        self.sums[place + 1] = float(self.sums[place]) + value

    def at(self, place: int) -> float:
        return float(self.sums[place + 1]) - float(self.sums[place])

    def mean(self, start: float, end: float) -> float:
        """Between two moments, counted in bins. Later days are taken to be like the first."""
        return (self._sum(end) - self._sum(start)) / (end - start)

    def _sum(self, end: float) -> float:
        days = 0.0 if end < DAY_BINS else floor(end / DAY_BINS)
        end = min(max(end - days * DAY_BINS, 0.0), DAY_BINS - 1e-9)
        place = int(end)
        before, after = float(self.sums[place]), float(self.sums[place + 1])
        return days * float(self.sums[DAY_BINS]) + before + (end - place) * (after - before)


class Outlook:
    """Rates are in bit/s.

    Attributes:
        known: 1 in each bin that has been seen. In the others, the next six are zero.
        background, arrivals, busy: The usual, as the profile has them. `daily` is `capped` without the week.
        background_spread, level_spread: How far days have strayed from the usual.
        level: The forecast of the capped background: the usual, times its ratio to the usual of late.
        jump: By how much a forecast of one slot usually misses.
        rooms: For each of `RISKS`, what the level and that many jumps leave of the target.
        busy_room: `busy` times the room at one jump. It tells how often the room that is counted on is not there.
    """

    def __init__(self) -> None:
        self.bin = self.closed = self.target_bps = -1.0
        each = [Ahead(sums) for sums in np.zeros((10 + len(RISKS), DAY_BINS + 1), np.float32)]
        self.known, self.background, self.arrivals, self.busy, self.daily = each[:5]
        self.background_spread, self.level_spread, self.level, self.jump = each[5:9]
        self.busy_room, self.rooms, self._minutes = each[9], each[10:], np.zeros(HOUR_BINS)

    def step_bps(self, start: float, end: float, slots: float) -> float:
        """How the usual changes from the last slot to the one from `start` to `end`, over so many slots or bins."""
        width = min(slots * max(end - start, 1.0), 0.25 * DAY_BINS)
        before = DAY_BINS + start - width
        if self.known.mean(start, start + width) + self.known.mean(before, before + width) < 1.999:
            return 0.0
        change_bps = self.daily.mean(start, start + width) - self.daily.mean(before, before + width)
        return change_bps * min((end - start) / width, 1.0)

    def minute_bps(self, moment: float) -> float:
        """How far these minutes of any hour usually lie above its others, as timed jobs make them."""
        place = int(moment + HOUR_BINS) % HOUR_BINS
        return float(self._minutes[place])

    def recall(self, profile: Profile) -> None:
        first = week_bin(self.bin)
        for place in range(DAY_BINS):
            number, of_day = first + place, (first + place) % DAY_BINS
            known = 1.0 if profile.days[of_day] > 0 else 0.0
            self.known.put(place, known)
            self.background.put(place, known * profile.background.usual(number))
            self.background_spread.put(place, float(profile.background.spread[of_day]))
            self.arrivals.put(place, known * profile.arrivals.usual(number))
            self.busy.put(place, known * profile.busy.usual(number))
            self.daily.put(place, float(profile.capped.day[of_day]))
            self.level_spread.put(place, float(profile.capped.spread[of_day]))

    def find_minutes(self) -> None:
        """Each bin is set against the hour around it, on every hour of the day."""
        for place in range(HOUR_BINS):
            self._minutes[place] = 0.0
        if self.known.mean(0.0, DAY_BINS) == 1:
            for place in range(DAY_BINS):
                middle = DAY_BINS + place + 0.5
                above_bps = self.daily.at(place) - self.daily.mean(middle - 3.0, middle + 3.0)
                self._minutes[place % HOUR_BINS] += above_bps / 24.0

    def forecast(self, profile: Profile) -> None:
        """At a time of day that has not been seen, the background is taken to stay as it has been of late."""
        first, slight_bps = week_bin(self.bin), 0.05 * self.target_bps + 1.0
        long_ratio = (profile.long_lately + slight_bps) / (profile.long_usually + slight_bps)
        ratio = (profile.lately + slight_bps) / (profile.usually + slight_bps)
        flat_jumps = 0.0
        for place in range(DAY_BINS):
            flat_jumps += float(profile.jumps.day[place])
        flat_jumps /= max(float(self.known.sums[DAY_BINS]), 1.0)
        left = 1.0
        for place in range(DAY_BINS):
            number, left = first + place, left * FADE
            if profile.days[number % DAY_BINS] > 0:
                level_bps = profile.capped.usual(number) * (long_ratio + left * (ratio - long_ratio))
                jumps = profile.jumps.usual(number)
            else:
                level_bps = profile.long_lately + left * (profile.lately - profile.long_lately)
                jumps = flat_jumps
            self.level.put(place, level_bps)
            self.jump.put(place, _ERROR * sqrt(0.9 * jumps + 0.1 * flat_jumps))
        for risk, room in zip(RISKS, self.rooms, strict=True):
            for place in range(DAY_BINS):
                room.put(place, max(self.target_bps - self.level.at(place) - risk * self.jump.at(place), 0.0))
        room = self.rooms[RISKS.index(1.0)]
        for place in range(DAY_BINS):
            self.busy_room.put(place, self.busy.at(place) * room.at(place))


_NO_OUTLOOK = Outlook()


def outlook_of(slot: Slot) -> Outlook:
    profile = slot.profile
    if not profile.closed:
        return _NO_OUTLOOK
    if profile.outlook is None:
        profile.outlook = Outlook()
    outlook: Outlook = profile.outlook
    number = floor(slot.time_s / BIN_S)
    if outlook.bin != number or outlook.closed != profile.closed or outlook.target_bps != slot.target_bps:
        outlook.bin, outlook.closed, outlook.target_bps = number, profile.closed, slot.target_bps
        outlook.recall(profile)
        outlook.find_minutes()
        outlook.forecast(profile)
    return outlook


def in_bins(slot: Slot, span_s: float) -> tuple[float, float]:
    """The start and end of the next `span_s`, for `Ahead.mean`."""
    start = slot.time_s / BIN_S - floor(slot.time_s / BIN_S)
    return start, start + max(span_s / BIN_S, 1e-6)


def expected_level(slot: Slot, span_s: float, jumps: float) -> float:
    """The background in the slot that ends after `span_s`, plus so many usual jumps. It needs a profile."""
    outlook = outlook_of(slot)
    start = in_bins(slot, span_s - slot.slot_s)[1]
    end = start + max(slot.slot_s / BIN_S, 1e-3)
    return outlook.level.mean(start, end) + jumps * outlook.jump.mean(start, end)


def expected_arrivals(slot: Slot, span_s: float) -> float:
    """The rate at which uploads will appear over the next `span_s`. `Profile.due_share` says how many fall due in it.

    At a time of day that has never been seen, they are taken to come as they have of late.
    """
    outlook, history = outlook_of(slot), slot.history
    start, end = in_bins(slot, span_s)
    unknown = max(1.0 - outlook.known.mean(start, end), 0.0)
    return outlook.arrivals.mean(start, end) + unknown * history.offered
