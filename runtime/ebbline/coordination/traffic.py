"""What a cell's uploads have sent, and how much of a load that explains."""

import math

from ebbline.cell import ledger
from ebbline.cell.state import LARGEST, CellState

FADING = 0.8
"""The weight that the evidence of earlier slots keeps, each slot."""

FULL_SHARE = 0.95
"""A cell is full at this share of its capacity."""


class Showing:
    """The share of the uploads' bytes that shows in the load. Bytes that take another path free no room.

    It is the slope of the load's changes against the uploads' changes. The background moves as well, so the
    share is lowered only when that slope is clearly low, and then stays until it is clearly higher.
    """

    def __init__(self) -> None:
        self.share = 1.0
        self._last: tuple[float, float] | None = None
        self._slots = self._sent_sent = self._sent_load = self._load_load = 0.0  # fading sums of products

    def observe(self, sent_bps: float, load_bps: float) -> None:
        last, self._last = self._last, (sent_bps, load_bps)
        if last is None:
            return
        sent_step, load_step = sent_bps - last[0], load_bps - last[1]
        self._slots = FADING * self._slots + 1
        self._sent_sent = FADING * self._sent_sent + sent_step * sent_step
        self._sent_load = FADING * self._sent_load + sent_step * load_step
        self._load_load = FADING * self._load_load + load_step * load_step
        if self._slots < 1.5 or self._sent_sent <= (0.01 * load_bps) ** 2 + 1:
            return
        slope = self._sent_load / self._sent_sent
        unexplained = max(0.0, self._load_load - slope * self._sent_load)
        error = math.sqrt(unexplained / (self._slots - 1) / self._sent_sent)
        if slope < 0.6 and slope + 2 * error < 0.9:
            self.share = max(0.0, slope)
        elif min(sent_bps - 1.1 * load_bps, last[0] - 1.1 * last[1]) > 0:  # more than the whole load, twice
            self.share = 0.0
        elif slope - error > self.share + 0.1:
            self.share = 1.0


class Traffic:
    """Bytes are booked as reports show them, so a slot's figure can still change during the next slot.

    Attributes:
        running_bytes: What was sent in the running slot.
        last_bytes: What was sent in the slot before.
    """

    def __init__(self) -> None:
        self.running_bytes = self.last_bytes = 0.0
        self._last_end_s = -1.0
        self._last_load: CellState | None = None
        self._showing = Showing()
        self._settled: ledger.Ledger = ((-2.0, 0.0),)  # the slots before the last

    def managed_bps(self, load: CellState, now_s: float, *, prompt: bool) -> float:
        """The uploads' part of `load`, over that load's own window. A load at a later time ends the slot.

        With `prompt`, those that send report every slot, so the slot before is known by now.
        """
        if now_s > self._last_end_s:
            self._settled = self._ledger(load)
            if not prompt:  # no evidence could clear them, so the bytes are believed
                self._showing = Showing()
            elif self._last_load and _telling(self._last_load):
                sent_bps = _mean_bps(self._settled, self._last_load, self._last_end_s)
                self._showing.observe(sent_bps, self._last_load.load_bps)
            self._last_end_s, self.last_bytes, self.running_bytes = now_s, self.running_bytes, 0.0
            self._last_load = load
        if load.managed_bps is not None:
            return load.managed_bps
        share = 1.0 if load.yields else self._showing.share
        return min(load.load_bps, share * _mean_bps(self._ledger(load), load, now_s))

    def _ledger(self, load: CellState) -> ledger.Ledger:
        span_s = (load.load_window_s or load.slot_s) + (load.load_age_s or 0.0)
        return ledger.entered(self._settled, self._last_end_s, 8 * self.last_bytes, span_s)


def _mean_bps(sent: ledger.Ledger, load: CellState, time_s: float) -> float:
    end_s, window_s = time_s - (load.load_age_s or 0.0), load.load_window_s or load.slot_s
    return max(0.0, min(ledger.mean_bps(sent, end_s, window_s), LARGEST))


def _telling(load: CellState) -> bool:
    """Whether a load is free to rise with the uploads. A full cell's is not, nor one that an enforcer keeps level."""
    return not load.yields and load.load_bps < FULL_SHARE * min(load.capacity_bps, LARGEST)
