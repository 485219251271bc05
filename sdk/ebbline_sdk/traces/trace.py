"""A measured rate over time, and its mean in each slot of a simulation."""

from dataclasses import dataclass

import numpy as np

from ebbline.arrays import Flags, Floats
from ebbline.units import format_duration
from ebbline_sdk.traces.errors import TraceError

MAX_SLOTS = 50_000_000
"""Slots in one trace: a year and a half of seconds. One wrong stamp must not ask for all the memory."""

EARLIEST_EPOCH_S = 1e8
"""1973. A smaller number of seconds counts from the start of a run, not from 1970."""

_HELD_STEPS = 1.5  # a longer silence than this is nearer to a missing row than to a late one
_SLIVER = 1e-3  # of a slot: less than this is rounding in the stamps


@dataclass(frozen=True, slots=True)
class Slots:
    """A trace on an even grid. Slot `i` starts at `start_s + i × slot_s`."""

    start_s: float
    rate_bps: Floats
    gaps: Flags
    """The slots that no sample covers. Their rate is interpolated."""


@dataclass(frozen=True, slots=True)
class Trace:
    """The rows of a file that have a value, in order of time.

    Each rate holds from its time until the next row's, or for one step where rows are missing after it.
    """

    time_s: Floats
    """Seconds since 1970 for dates, taken as UTC unless they name an offset. Otherwise, the file's own."""
    rate_bps: Floats
    step_s: float
    """The usual time between rows."""
    missing: int = 0
    """Rows that were left out for having no value."""
    notes: tuple[str, ...] = ()
    """What the reader concluded on the way, in sentences for the user."""

    @property
    def samples(self) -> int:
        return len(self.rate_bps)

    @property
    def mean_bps(self) -> float:
        return float(self.rate_bps.mean())

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0]) + self.step_s

    @property
    def unmeasured_s(self) -> float:
        """The time between the first sample and the last that no sample covers."""
        starts, ends, _ = self._spans()
        return float((starts[1:] - ends[:-1]).clip(0).sum())

    def slots(self, slot_s: float) -> Slots:
        """The mean rate over the measured part of each slot, from the first sample to the last."""
        count = max(1, int(np.ceil(self.duration_s / slot_s - _SLIVER)))
        if count > MAX_SLOTS:
            raise TraceError(
                f"the trace spans {format_duration(self.duration_s)}, which is {count:,} slots of "
                f"{format_duration(slot_s)}; the limit is {MAX_SLOTS:,}"
            )
        starts, ends, rates = self._spans()

        # Cut time at every slot's edge and every sample's start, so that a piece has one slot and one rate.
        cuts = np.sort(np.concatenate([starts, np.arange(count + 1) * slot_s]), kind="stable")
        middles = (cuts[:-1] + cuts[1:]) / 2
        sample = np.searchsorted(starts, middles, side="right") - 1
        slot = np.minimum(middles // slot_s, count - 1).astype(np.intp)
        lengths = np.clip(np.minimum(cuts[1:], ends[sample]) - cuts[:-1], 0, None)
        measured_s = np.bincount(slot, lengths, count)
        bits = np.bincount(slot, lengths * rates[sample], count)

        known = measured_s > _SLIVER * min(slot_s, self.step_s)
        means = np.interp(np.arange(count), np.flatnonzero(known), bits[known] / measured_s[known])
        return Slots(float(self.time_s[0]), means, ~known)

    def _spans(self) -> tuple[Floats, Floats, Floats]:
        """Start, end and rate of each stretch, from the first. Rows that share a time are averaged."""
        first = np.flatnonzero(np.diff(self.time_s, prepend=-np.inf))
        starts = self.time_s[first] - self.time_s[0]
        until_next = np.diff(starts, append=np.inf)
        ends = starts + np.where(until_next < _HELD_STEPS * self.step_s, until_next, self.step_s)
        return starts, ends, np.add.reduceat(self.rate_bps, first) / np.diff(first, append=self.samples)
