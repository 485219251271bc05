"""What a device's transfers have needed of its budget, and so how much to keep back for those to come."""

from dataclasses import dataclass, field
from math import log, sqrt

from ebbline.units import DAY_S

DAYS_KEPT = 28

MAX_RANKS = 32
"""Ranks that are told apart. A further one counts as the nearest."""

LEAST_WATCHED_S = DAY_S / 2
"""A first few transfers are not taken for the pace of a whole month."""

CAUTION, LESS_CAUTION = 3.0, 1.5
"""Standard deviations in hand. The lesser is for a transfer that is begun, or is too small to matter."""

Rank = tuple[int, int]
"""A priority and a band of sizes. A lower rank is served first, since small transfers cost less to save."""


def rank_of(priority: int, size_bytes: float) -> Rank:
    return priority, round(log(max(size_bytes, 1.0), 4.0))


@dataclass(slots=True)
class Needs:
    """For each rank, the metered bytes that it took, or was refused, on each of the last days.

    Attributes:
        watched_s: For how long they have been counted. The last entry of each list is the unfinished day.
    """

    daily_bytes: dict[Rank, list[float]] = field(default_factory=dict)
    watched_s: float = 0.0

    def advance(self, elapsed_s: float) -> None:
        """Let time pass. A long silence counts as one day, so that it does not wash out what is known."""
        day = self.watched_s // DAY_S
        self.watched_s += min(elapsed_s, DAY_S)
        if self.watched_s // DAY_S > day:
            moved = {rank: [*days[-DAYS_KEPT:], 0.0] for rank, days in self.daily_bytes.items()}
            self.daily_bytes = {rank: days for rank, days in moved.items() if any(days)}

    def add(self, rank: Rank, size_bytes: float) -> None:
        known = self.daily_bytes
        if rank not in known and len(known) >= MAX_RANKS:
            rank = min(known, key=lambda other: (abs(other[0] - rank[0]), abs(other[1] - rank[1])))
        days = min(int(self.watched_s // DAY_S), DAYS_KEPT) + 1
        known.setdefault(rank, [0.0] * days)[-1] += size_bytes

    def ahead_of(self, rank: Rank, renews_s: float) -> tuple[float, float, float]:
        """What lower ranks will need in `renews_s`: its mean, its standard deviation, and one day's deviation.

        Over n days, from N watched with mean m and deviation σ, that is n·m and σ·√(n + n²/N).
        """
        ahead = [days for other, days in self.daily_bytes.items() if other < rank]
        if not ahead:
            return 0.0, 0.0, 0.0
        totals = [sum(day) for day in zip(*ahead, strict=False)]
        watched = max(len(totals) - 1 + self.watched_s % DAY_S / DAY_S, LEAST_WATCHED_S / DAY_S)
        mean, whole_days = sum(totals) / watched, totals[:-1]
        # One imagined day with a deviation of half the mean keeps a few like days from passing for certainty.
        squares = (mean / 2.0) ** 2 + sum((total - mean) ** 2 for total in whole_days)
        deviation = sqrt(squares / max(len(whole_days), 1))
        days = renews_s / DAY_S
        return days * mean, deviation * sqrt(days + days**2 / watched), deviation

    def kept_bytes(self, rank: Rank, size_bytes: float, begun: bool, renews_s: float) -> float:
        """The part of the budget that a transfer of this rank must leave alone."""
        mean, deviation, daily_deviation = self.ahead_of(rank, renews_s)
        minor = begun or size_bytes < daily_deviation / 4.0
        return mean + (LESS_CAUTION if minor else CAUTION) * deviation
