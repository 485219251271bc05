"""What a cell's profile expects of the time ahead. It is worked out when a bin turns, and looked up in between.

An outlook follows from the profile, the bin and the target alone, so it is no part of a cell's memory.
"""

from math import floor

import numpy as np

from ebbline.cell.profile import BIN_S, DAY_BINS, Profile, week_bin
from ebbline.cell.slot import Slot


class Ahead:
    """A quantity in each bin of the day that starts with the present bin, as running sums."""

    def __init__(self) -> None:
        self.sums = np.zeros(DAY_BINS + 1, np.float32)

    def put(self, place: int, value: float) -> None:
        self.sums[place + 1] = float(self.sums[place]) + value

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
    """A bin that has never been seen counts as zero in each quantity, and `known` says how many have been."""

    def __init__(self) -> None:
        self.bin = self.closed = -1.0
        self.known, self.background, self.background_spread = Ahead(), Ahead(), Ahead()
        self.arrivals, self.arrivals_spread = Ahead(), Ahead()

    def renew(self, profile: Profile) -> None:
        first = week_bin(self.bin)
        for place in range(DAY_BINS):
            number, of_day = first + place, (first + place) % DAY_BINS
            known = 1.0 if profile.days[of_day] > 0 else 0.0
            self.known.put(place, known)
            self.background.put(place, known * profile.background.usual(number))
            self.background_spread.put(place, float(profile.background.spread[of_day]))
            self.arrivals.put(place, known * profile.arrivals.usual(number))
            self.arrivals_spread.put(place, float(profile.arrivals.spread[of_day]))


_NO_OUTLOOK = Outlook()


def outlook_of(slot: Slot) -> Outlook:
    profile = slot.profile
    if not profile.closed:
        return _NO_OUTLOOK
    if profile.outlook is None:
        profile.outlook = Outlook()
    outlook: Outlook = profile.outlook
    number = floor(slot.time_s / BIN_S)
    if outlook.bin != number or outlook.closed != profile.closed:
        outlook.bin, outlook.closed = number, profile.closed
        outlook.renew(profile)
    return outlook


def in_bins(slot: Slot, span_s: float) -> tuple[float, float]:
    """The start and end of the next `span_s`, for `Ahead.mean`."""
    start = slot.time_s / BIN_S - floor(slot.time_s / BIN_S)
    return start, start + max(span_s / BIN_S, 1e-6)


def expected_background(slot: Slot, span_s: float) -> tuple[float, float, float]:
    """The mean background over the next `span_s`, how far days have strayed from that, and the share that is known.

    The background at a time of day that has never been seen is taken to be as it is now.
    """
    outlook, history = outlook_of(slot), slot.history
    start, end = in_bins(slot, span_s)
    known = min(outlook.known.mean(start, end), 1.0)
    mean_bps = outlook.background.mean(start, end) + (1.0 - known) * history.mean
    return mean_bps, outlook.background_spread.mean(start, end), known


def expected_arrivals(slot: Slot, span_s: float) -> tuple[float, float, float]:
    """The same for the rate at which uploads appear. `Profile.due_share` says how many fall due in the span too."""
    outlook, history = outlook_of(slot), slot.history
    start, end = in_bins(slot, span_s)
    known = min(outlook.known.mean(start, end), 1.0)
    mean_bps = outlook.arrivals.mean(start, end) + (1.0 - known) * history.offered
    return mean_bps, outlook.arrivals_spread.mean(start, end), known
