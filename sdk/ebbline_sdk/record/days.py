"""The days of a record, by this machine's time zone as it was at the record's end."""

import time
from datetime import UTC, datetime

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.handset.routine import DATED_FROM_S, DATED_TO_S
from ebbline.units import DAY_S
from ebbline_sdk.tables import Amount


class Days:
    """The days on which any of `time_s` falls. On a clock that is no date, they are only numbered."""

    def __init__(self, time_s: Floats) -> None:
        last_s = float(time_s.max(initial=0))
        self.are_dates = DATED_FROM_S < last_s < DATED_TO_S
        self.offset_s = time.localtime(last_s).tm_gmtoff if self.are_dates else 0
        self._days = np.unique(self._day(time_s))

    @property
    def names(self) -> list[str]:
        if self.are_dates:
            return [self.when(day * DAY_S - self.offset_s)[:10] for day in self._days.tolist()]
        return [f"day {day - self._days[0] + 1:.0f}" for day in self._days.tolist()]

    def places(self, time_s: Floats) -> Ints:
        """Which of `names` each time falls on."""
        return self._days.searchsorted(self._day(time_s))

    def when(self, time_s: float) -> str:
        if self.are_dates and 0 <= time_s < DATED_TO_S:
            return f"{datetime.fromtimestamp(time_s + self.offset_s, UTC):%Y-%m-%d %H:%M:%S}"
        return Amount(f"{time_s:,.0f} s", time_s, "s")

    def _day(self, time_s: Floats) -> Floats:
        return np.floor((time_s + self.offset_s) / DAY_S)
