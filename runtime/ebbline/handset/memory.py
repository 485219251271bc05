"""What the agent remembers of one device: whether its links move what they report, and how often it asks."""

from math import inf

from ebbline.handset.state import HandsetChoice, HandsetState

TRIAL_S = 10.0
"""A link is judged on this much use over two choices, or twice as much in one: a handshake takes time."""

HONEST = 0.5
"""A link that moves this share of what it reports is taken at its word; margins allow for the rest."""

STALLED = 0.02
"""A link that moves less than this share of what it reports is moving nothing."""

REST_S = 60.0
"""Stalled Wi-Fi is left alone this long, and then tried again when the device would otherwise idle."""

DISTRUST_S = 120.0
"""A verdict stands until the link does better or drops. One this old lapses if a transfer is at risk."""

FRESH_S = 120.0
"""A measured rate stands in for an unmeasured one this long."""

SILENCE_S = 600.0
"""A device that is this much later than it was asked to be starts afresh."""

_Transfer = tuple[int, float, float, int, int]
"""Its index, size and deadline; how many transfers there were, and how many had that deadline."""


class Link:
    """One link's last measured rate, and the share of its reports that it has delivered."""

    __slots__ = (
        "claimed_bytes",
        "judged_s",
        "measured_s",
        "moved_bytes",
        "rate_bps",
        "reported_bps",
        "tried_s",
        "trust",
    )

    def __init__(self) -> None:
        self.reported_bps: float | None = 0.0
        self.rate_bps = self.claimed_bytes = self.moved_bytes = self.tried_s = 0.0
        self.measured_s = self.judged_s = -inf
        self.trust = 1.0

    def believed(self, now_s: float, reported_bps: float | None) -> float | None:
        """The rate to go by: 0 only if the link is down, and None if there is nothing recent to go by."""
        self.reported_bps = reported_bps
        if reported_bps is None:
            return self.rate_bps if now_s - self.measured_s <= FRESH_S else None
        if reported_bps > 0.0:
            self.rate_bps = rate_bps = reported_bps * self.trust
            self.measured_s = now_s
            return rate_bps
        self.trust, self.measured_s = 1.0, -inf
        self.claimed_bytes = self.moved_bytes = self.tried_s = 0.0
        return 0.0

    def credit(self, now_s: float, moved_bytes: float, used_s: float) -> None:
        """Count `moved_bytes` over `used_s` seconds against what was reported before them."""
        proven = self.tried_s + used_s >= (TRIAL_S if self.tried_s else 2.0 * TRIAL_S)
        self.tried_s += used_s
        if self.reported_bps is None:
            if not (moved_bytes or proven):
                return
            self.rate_bps, self.measured_s = max(8.0 * moved_bytes / used_s, 1.0), now_s
        else:
            self.moved_bytes += moved_bytes
            self.claimed_bytes += self.reported_bps * used_s / 8.0
            if not proven:
                return
            share = (self.moved_bytes + 1.0) / (self.claimed_bytes + 1.0)  # under a byte is no failure
            self.trust, self.judged_s = 1.0 if share >= HONEST else share, now_s
        self.claimed_bytes = self.moved_bytes = self.tried_s = 0.0

    def resting(self, now_s: float) -> bool:
        return self.trust < STALLED and now_s - self.judged_s < REST_S


class Memory:
    """One device's past. `see` takes each state, and `note` the choice that was made on it.

    Attributes:
        lag_s: How long the device takes to ask again, if it was late or asks at a fixed period of its own.
        behind_s: The time of a state that came out of order, until one comes in order.
    """

    __slots__ = (
        "_choice",
        "_elapsed_s",
        "_transfer",
        "behind_s",
        "cellular",
        "lag_s",
        "time_s",
        "wifi",
    )

    def __init__(self, now_s: float) -> None:
        self.time_s, self.behind_s = now_s, inf
        self.lag_s = self._elapsed_s = 0.0
        self.cellular, self.wifi = Link(), Link()
        self._transfer: _Transfer | None = None
        self._choice: tuple[str, int | None, float] = ("idle", None, 0.0)

    def lapsed(self, now_s: float) -> bool:
        """Whether the device has been silent too long, or its clock has stayed set back."""
        return now_s - self.time_s > self._choice[2] + SILENCE_S or self.behind_s < now_s < self.time_s

    def see(self, now_s: float, state: HandsetState) -> tuple[float | None, float | None]:
        """Take in a state no older than the last, and return the cellular and Wi-Fi rates to go by."""
        elapsed_s = now_s - self.time_s
        self.time_s, self.behind_s = now_s, inf
        if elapsed_s > 0.0 and self._transfer is not None:
            self._follow(now_s, elapsed_s, state, self._transfer)
        return self.cellular.believed(now_s, state.cellular_bps), self.wifi.believed(now_s, state.wifi_bps)

    def note(self, state: HandsetState, choice: HandsetChoice) -> None:
        """Keep the choice, and enough of one transfer to know it again."""
        self._choice = (choice.action, choice.transfer, choice.recheck_s)
        row, sizes, deadlines = choice.transfer or 0, state.sizes_bytes, state.deadlines_s
        if count := len(sizes):
            siblings = deadlines.count(deadlines[row]) if count > 1 else 1
            self._transfer = (row, sizes[row], deadlines[row], count, siblings)
        else:
            self._transfer = None
        if True in choice.at_risk:
            for link in (self.cellular, self.wifi):
                if self.time_s - link.judged_s > DISTRUST_S:
                    link.trust = 1.0

    def _follow(self, now_s: float, elapsed_s: float, state: HandsetState, transfer: _Transfer) -> None:
        """Credit the link that was chosen with what its transfer has moved since.

        Transfers have no names and may change places, so one is known by a deadline that has drawn nearer by
        about the time that has passed, and a size that has not grown. If any has gone, this may be only a
        sibling of one that ended, and it shows nothing.
        """
        row, size, deadline_s, transfers, siblings = transfer
        sizes, deadlines = state.sizes_bytes, state.deadlines_s
        soonest_s, latest_s = deadline_s - 1.5 * elapsed_s, deadline_s - 0.5 * elapsed_s
        if not (row < len(sizes) and sizes[row] <= size and soonest_s < deadlines[row] < latest_s):
            row = -1
            for other, due_s in enumerate(deadlines):
                alike = soonest_s < due_s < latest_s or due_s == deadline_s <= 0.0
                if alike and sizes[other] <= size and (row < 0 or sizes[other] >= sizes[row]):
                    row = other
            if row < 0:
                return
        action, _, recheck_s = self._choice
        if (
            elapsed_s <= self.lag_s
            or elapsed_s > 1.2 * recheck_s
            or (elapsed_s < 0.9 * recheck_s and abs(elapsed_s - self._elapsed_s) < 0.1 * elapsed_s)
        ):
            self.lag_s = elapsed_s
        self._elapsed_s = elapsed_s
        if (
            action != "idle"
            and sizes[row] > 0.0
            and len(sizes) >= transfers
            and (siblings == 1 or deadlines.count(deadlines[row]) >= siblings)
        ):
            link = self.wifi if action == "wifi" else self.cellular
            link.credit(now_s, size - sizes[row], elapsed_s)
