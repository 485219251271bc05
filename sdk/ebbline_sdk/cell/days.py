"""The figures of an unbroken run, day by day. An upload counts on the day on which it falls due."""

from typing import Any

import numpy as np

from ebbline.arrays import Flags, Floats, Ints
from ebbline_sdk import holdout
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.workload import Workload
from ebbline_sdk.comparison import Result

_NOT_SUMS = ("in_time_share", "mean_lateness_s", "max_lateness_s", "largest_excess_bytes", "longest_excess_s")


def class_key(name: str) -> str:
    return f"in_time_share[{name}]"


class Days:
    """The slots that count. They are cut into days or, where the period is shorter and the days are few, into sixths.

    Attributes:
        split: False for under three periods. One day's hours are too unlike to be samples of it.
        each: For each day, its slots' numbers.
    """

    def __init__(self, counted: Flags, slot_s: float, period_s: float) -> None:
        self.counted, self._slot_s = counted, slot_s
        self._slots = slots = np.flatnonzero(counted)
        self.split = len(slots) * slot_s > 2.5 * period_s
        self._day = holdout.days(np.multiply(slots, slot_s)) * self.split
        self.each: list[Ints] = np.split(slots, np.flatnonzero(np.diff(self._day)) + 1)
        self._period = min(round(period_s / slot_s), len(slots))
        self._scale = len(self.each) * period_s / (len(slots) * slot_s)  # from the mean day to the period

    def due(self, load: Workload) -> Workload:
        """The contents that count."""
        contents = np.flatnonzero(np.isin(load.due_slot(self._slot_s), self._slots))
        return load.of(contents, np.arange(len(load.link_bps)))

    def sums(self, due: Workload, amounts: Floats) -> Floats:
        """Each day's total of an amount that those contents have."""
        day = self._day[self._slots.searchsorted(due.due_slot(self._slot_s))]
        return np.bincount(day, amounts * self._scale, len(self.each)).astype(float)

    def busiest(self, background_bps: Floats) -> Ints:
        periods = self._slots[: len(self._slots) // self._period * self._period].reshape(-1, self._period)
        slots: Ints = periods[background_bps[periods].sum(1).argmax()]
        return slots

    def result(self, role: Any, figures: dict[str, Floats], **more: Any) -> Result:
        days = {key: values.mean(0) for key, values in figures.items()} if self.split else None
        return Result(role, {key: values.mean(1) for key, values in figures.items()}, days=days, **more)

    def figures(self, outcome: Outcome) -> dict[str, Floats]:
        """Every figure, as (episodes, days). A share is of the mean day's bytes, so its mean is that of the whole."""
        days = [outcome.during(slots) for slots in self.each]
        each = [day.figures() for day in days]
        figures = {key: np.stack([found[key] for found in each], 1) for key in each[0]}
        figures = {key: value * (1.0 if key in _NOT_SUMS else self._scale) for key, value in figures.items()}
        figures["in_time_share"] = _in_time(figures["late_bytes"], figures["offered_bytes"])
        for place, name in enumerate(outcome.episodes.classes):
            late_bytes, size_bytes = np.stack([day.of_class(place) for day in days], 2)
            figures[class_key(name)] = _in_time(late_bytes, size_bytes)
        return figures


def _in_time(late_bytes: Floats, size_bytes: Floats) -> Floats:
    share: Floats = 1 - late_bytes / np.maximum(size_bytes.mean(1, keepdims=True), 1e-9)
    return share
