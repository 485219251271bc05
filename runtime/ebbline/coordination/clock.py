"""A cell's clock: each load sets it, and it runs on real time in between."""

import time

from ebbline.cell.memory import MAX_STALE_STATES
from ebbline.cell.state import LARGEST

FRESH_SLOTS = 3
"""A plan is followed for this many slots, so that one or two lost loads change nothing."""

DRIFT = 0.1
"""Two loads keep to real time if they came as far apart as their times are, give or take this share."""

LEAD_S = 0.02
"""A true report may seem this far ahead, since the load that set the clock took time to come."""


class CellClock:
    """Its readings count from when it was made, and do not go back when the loads' `time_s` does.

    Attributes:
        start_s: When the running slot began.
        slot_s: How long that slot lasts.
        fed: A load has come.
    """

    def __init__(self, real_s: float) -> None:
        self.start_s, self.slot_s, self.fed = 0.0, 1.0, False
        self._real_s = real_s  # `start_s` in real time,
        self._time_s: float | None = None  # and as a `time_s`
        self._stragglers: list[float] = []  # the last loads' times, if they ran forward in the past
        self._live = False  # the loads keep to real time, as a simulator's do not

    @property
    def end_s(self) -> float:
        return self.start_s + self.slot_s

    def now(self, real_s: float) -> float:
        return self.start_s + (real_s - self._real_s)

    def stale(self, at_s: float) -> bool:
        return at_s - self.start_s > FRESH_SLOTS * self.slot_s

    def until_plan_s(self, at_s: float) -> float:
        """How long it is until just after the next load. While that is overdue, each wait is longer."""
        left_s = self.end_s - at_s
        return (left_s if left_s > 0 else min(-left_s, self.slot_s / 4)) + min(self.slot_s / 20, 1.0)

    def reading(self, time_s: float | None, real_s: float) -> float:
        """The reading that a message's `time_s` stands for, or the present one if that cannot be told."""
        if time_s is None or self._time_s is None:
            return self.now(real_s)
        return self.start_s + max(-LARGEST, min(time_s - self._time_s, LARGEST))

    def believed(self, at_s: float, real_s: float) -> float:
        """When a report was made that claims `at_s`. Only in a simulator can that be later than it came.

        The cell is shared out anew as of that time, so one device's fast clock would make the others late.
        """
        now_s = self.now(real_s)
        return now_s if self._live and at_s > now_s + LEAD_S else at_s

    def time_s(self, at_s: float, real_s: float) -> float:
        """The `time_s` that a reading stands for. Until the clock is set, that is epoch time."""
        if self._time_s is None:
            return time.time() + (at_s - self.now(real_s))
        return self._time_s + (at_s - self.start_s)

    def set_once(self, time_s: float, real_s: float) -> None:
        """Let a report set the clock, if nothing has yet."""
        if self._time_s is None:
            self.start_s, self._real_s, self._time_s = self.now(real_s), real_s, time_s

    def begin_slot(self, time_s: float, slot_s: float, real_s: float) -> bool:
        """Set the clock by a load. False for a straggler, which changes nothing."""
        start_s = self.reading(time_s, real_s)
        live = self.fed and abs(start_s - self.now(real_s)) < DRIFT * (start_s - self.start_s)
        if self.fed and start_s < self.start_s:
            self._stragglers = [*(earlier for earlier in self._stragglers if earlier < time_s), time_s]
            if len(self._stragglers) < MAX_STALE_STATES:
                return False
            start_s = self.now(real_s)  # the feed's clock was set back
        if time_s != self._time_s:
            self.start_s, self._real_s, self._time_s, self._live = start_s, real_s, time_s, live
        self.slot_s, self.fed, self._stragglers = min(slot_s, LARGEST), True, []
        return True
