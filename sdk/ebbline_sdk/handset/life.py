"""The tables of a scenario that describe a device's life: what it makes, what it may spend, and its routine."""

from datetime import time
from typing import Literal, get_args

import numpy as np
from pydantic import Field, StrictInt

from ebbline.arrays import Floats
from ebbline.handset.state import MAX_PRIORITY
from ebbline.quantities import Duration, Rate, Size
from ebbline.units import DAY_S, WEEK_S
from ebbline_sdk.handset.synthetic import cellular_factor, wifi_factor
from ebbline_sdk.schema import Section

MONDAY_S = 1_799_020_800.0
"""A midnight before a Monday, at which a life with no dates of its own begins."""

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)


class Hours(Section):
    """A part of each day, which may end on the next."""

    start: time = Field(alias="from")
    end: time = Field(alias="to")

    @property
    def start_s(self) -> float:
        return _seconds(self.start)

    @property
    def length_s(self) -> float:
        return (_seconds(self.end) - self.start_s) % DAY_S or DAY_S


class Traffic(Section):
    """A class of transfers. One arrives at a random moment in each `every`, with a size and a deadline drawn."""

    name: str
    sizes: list[Size] = Field(min_length=1)
    deadlines: list[Duration] = Field(min_length=1)
    every: Duration
    priority: StrictInt = Field(default=0, ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    hours: Hours | None = None
    """Each day's arrivals are squeezed into these."""


class Budget(Section):
    """The metered bytes that may be spent in each period. A period begins when the judging does."""

    size: Size
    period: Duration = 30 * DAY_S


class Stay(Hours):
    """Hours with Wi-Fi, which start on each of `days`."""

    days: tuple[Weekday, ...] = WEEKDAYS

    def spans_s(self, weeks: int) -> Floats:
        """[stay, start or end], in seconds from a Monday, beginning with the week before."""
        days = [day for day in range(-7, 7 * weeks) if WEEKDAYS[day % 7] in self.days]
        starts_s = DAY_S * np.array(days) + self.start_s
        return np.stack([starts_s, starts_s + self.length_s], axis=1)


class Routine(Section):
    """Made-up links: cellular that fades and drops, and Wi-Fi at set hours.

    Attributes:
        jitter: A stay starts and ends up to this much early or late.
        missed: The share of stays that do not happen.
    """

    cellular_rate: Rate
    wifi_rate: Rate
    wifi: list[Stay]
    jitter: Duration | None = None
    missed: float = Field(default=0.0, ge=0, le=1)

    def draw(self, slots: int, slot_s: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The cellular and the Wi-Fi rate in each of `slots` slots."""
        spans_s = self._spans_s(slots * slot_s)
        spans_s += (self.jitter or 0.0) * rng.uniform(-1, 1, spans_s.shape)
        up = _covered(spans_s[rng.random(len(spans_s)) >= self.missed], slots, slot_s)
        return (
            self.cellular_rate * cellular_factor(slots, slot_s, rng),
            self.wifi_rate * up * wifi_factor(slots, slot_s, rng),
        )

    def timetable(self, slots: int, slot_s: float) -> Floats:
        """The Wi-Fi rate in each slot, if the device kept exactly to its hours."""
        return self.wifi_rate * _covered(self._spans_s(slots * slot_s), slots, slot_s)

    def _spans_s(self, length_s: float) -> Floats:
        weeks = int(length_s // WEEK_S) + 1
        return np.concatenate([np.empty((0, 2)), *(stay.spans_s(weeks) for stay in self.wifi)])


def _seconds(at: time) -> float:
    return 3600.0 * at.hour + 60.0 * at.minute + at.second


def _covered(spans_s: Floats, slots: int, slot_s: float) -> Floats:
    up = np.zeros(slots)
    for first, end in np.rint(spans_s / slot_s).astype(int).clip(0):
        up[first:end] = 1.0
    return up
