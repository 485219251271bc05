"""The bytes that a cell's uploads sent in each slot, to be set against a load that covers any window."""

from collections import deque

MAX_SLOTS = 4096
"""Traffic from before this many slots counts as background, which errs towards holding."""


class Bookings:
    def __init__(self) -> None:
        self._slots: deque[tuple[float, float, float]] = deque(maxlen=MAX_SLOTS)  # start, end, bytes
        self._open_bytes = 0.0

    def book(self, sent_bytes: float) -> None:
        """Count bytes towards the slot that is running."""
        self._open_bytes += sent_bytes

    def correct(self, sent_bytes: float) -> None:
        """Amend the last slot, by what a report shows was sent beyond what had been assumed."""
        if self._slots:
            start_s, end_s, booked_bytes = self._slots[-1]
            self._slots[-1] = start_s, end_s, booked_bytes + sent_bytes

    def close(self, start_s: float, end_s: float, keep_s: float) -> None:
        """End the running slot, and drop those that ended more than `keep_s` ago."""
        self._slots.append((start_s, end_s, self._open_bytes))
        self._open_bytes = 0.0
        while self._slots[0][1] < end_s - keep_s:
            self._slots.popleft()

    def mean_bps(self, end_s: float, window_s: float) -> float:
        sent_bytes = sum(
            booked_bytes * max(0.0, min(end, end_s) - max(start, end_s - window_s)) / (end - start)
            for start, end, booked_bytes in self._slots
        )
        return max(0.0, 8 * sent_bytes / window_s)
