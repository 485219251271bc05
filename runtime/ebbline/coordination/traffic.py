"""What a cell's uploads have sent, and how much of a load that explains."""

from ebbline.cell import ledger
from ebbline.cell.state import CellState


class Traffic:
    """Bytes are booked as reports show them, so a slot's figure can still change during the next slot.

    Attributes:
        running_bytes: What was sent in the running slot.
        last_bytes: What was sent in the slot before.
    """

    def __init__(self) -> None:
        self.running_bytes = self.last_bytes = 0.0
        self._last_end_s = 0.0
        self._settled: ledger.Ledger = ((-1.0, 0.0),)  # the slots before the last

    def end_slot(self, load: CellState, end_s: float) -> None:
        if end_s > self._last_end_s:
            self._settled = self._ledger(load)
            self._last_end_s, self.last_bytes, self.running_bytes = end_s, self.running_bytes, 0.0

    def managed_bps(self, load: CellState, now_s: float) -> float:
        """The uploads' part of `load`, over that load's own window."""
        end_s, window_s = now_s - (load.load_age_s or 0.0), load.load_window_s or load.slot_s
        return min(load.load_bps, max(0.0, ledger.mean_bps(self._ledger(load), end_s, window_s)))

    def _ledger(self, load: CellState) -> ledger.Ledger:
        span_s = (load.load_window_s or load.slot_s) + (load.load_age_s or 0.0)
        return ledger.entered(self._settled, self._last_end_s, 8 * self.last_bytes, span_s)
