"""How far a link's reports can be believed, going by what it has moved."""

from dataclasses import dataclass
from math import inf

TRIAL_S = 10.0
"""A link is judged on this much use over two choices, or twice as much in one: a handshake takes time."""

HONEST = 0.9
"""A link that moves this share of what it reports is taken at its word. The rest is noise."""

STALLED = 0.02
"""A link that moves less than this share of what it reports is moving nothing."""

REST_S = 60.0
"""Stalled Wi-Fi is left alone this long, and then tried again when the device would otherwise idle."""

FRESH_S = 120.0
"""A measurement is news this long, and a link that comes back within it is the same link."""


@dataclass(slots=True)
class Link:
    """One link of one device.

    Attributes:
        reported_bps: Its rate in the last state.
        rate_bps: The rate that was last believed, at `measured_s`.
        moved_bps: What it moved when it was last used.
        share: The part of its reports that it delivers, as judged at `judged_s`.
        tried_s, claimed_bytes, moved_bytes: The trial in progress.
    """

    reported_bps: float | None = 0.0
    rate_bps: float = 0.0
    measured_s: float = -inf
    moved_bps: float = 0.0
    share: float = 1.0
    judged_s: float = -inf
    tried_s: float = 0.0
    claimed_bytes: float = 0.0
    moved_bytes: float = 0.0
    down_s: float = -inf

    def believed(self, now_s: float, reported_bps: float | None) -> float | None:
        """The rate to go by: 0 only if the link is down, and None if there is nothing recent to go by."""
        if reported_bps == 0.0:
            if self.reported_bps != 0.0:
                self.reported_bps, self.down_s = 0.0, now_s
            return 0.0
        if self.reported_bps == 0.0 and now_s - self.down_s > FRESH_S:
            self.forgive()
            self.measured_s = -inf
            self.moved_bps = self.tried_s = self.claimed_bytes = self.moved_bytes = 0.0
        self.reported_bps = reported_bps
        if reported_bps is None:
            return self.rate_bps if now_s - self.measured_s <= FRESH_S else None
        self.rate_bps = reported_bps if self.share >= HONEST else reported_bps * self.share
        self.measured_s = now_s
        return self.rate_bps

    def credit(self, now_s: float, moved_bytes: float, used_s: float, dropped: bool) -> None:
        """Count `moved_bytes` over `used_s` seconds against what was reported before them."""
        self.moved_bps = 8.0 * moved_bytes / used_s
        if dropped and used_s < TRIAL_S:  # the drop explains any shortfall
            return
        complete = self.tried_s + used_s >= (TRIAL_S if self.tried_s else 2.0 * TRIAL_S)
        self.tried_s += used_s
        if self.reported_bps is None:
            if not (moved_bytes or complete):
                return
            self.rate_bps, self.measured_s = max(self.moved_bps, 1.0), now_s
        else:
            self.moved_bytes += moved_bytes
            self.claimed_bytes += self.reported_bps * used_s / 8.0
            if not complete:
                return
            self._judge(now_s, (self.moved_bytes + 1.0) / (self.claimed_bytes + 1.0))
        self.tried_s = self.claimed_bytes = self.moved_bytes = 0.0

    def _judge(self, now_s: float, share: float) -> None:
        """A trial that is far from the verdict replaces it. A nearer one moves it a third of the way."""
        if self.share / 2.0 < share < 2.0 * self.share:
            self.share += (share - self.share) / 3.0
        else:
            self.share = min(share, 1.0)
        self.judged_s = now_s

    def forgive(self) -> None:
        self.share = 1.0

    def resting(self, now_s: float) -> bool:
        return self.share < STALLED and now_s - self.judged_s < REST_S
