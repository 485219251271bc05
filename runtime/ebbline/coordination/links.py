"""What an upload's progress says of a link that its device cannot measure."""

from dataclasses import dataclass

KEPT_UP = 0.9
"""A device that sent this share of its grants was limited by them, and not by its link."""

TELLING_BYTES, TELLING_S = 20_000, 0.2
"""Devices send in packets and blocks, so progress is judged only once grants have allowed this much."""

STRETCH = 1.15, 2.0
"""How many times its proven rate to offer a device that has just fallen short, and one that keeps up."""

FIRST_SHARE, LEAST_SHARE = 0.25, 0.02
"""The least to offer, as a share of the cell's target: until a device first falls short, and ever."""


@dataclass(slots=True)
class LinkEstimate:
    """Two bounds on a link: what it has proved, and what it may be offered.

    Attributes:
        proven_bps: A rate that the device has been seen to send at. 0 until then.
        limited: It has fallen short of a grant, so that rate is its link, and not just a floor under it.
        uptake: The share of its grants that it uses.
        stretch: How many times its proven rate to offer it.
    """

    proven_bps: float = 0.0
    limited: bool = False
    uptake: float = 1.0
    stretch: float = STRETCH[1]
    _sent_bytes: float = 0.0  # these four add up the reports that have not been judged yet
    _allowed_bytes: float = 0.0
    _promised_bytes: float = 0.0
    _time_s: float = 0.0

    def learn(self, sent_bytes: float, allowed_bytes: float, promised_bytes: float, elapsed_s: float) -> None:
        """Take in the progress between two reports, of an upload that was not on hold.

        An enforcer that yields may withhold all but the promised bytes, so only those test the link.
        """
        self._sent_bytes += sent_bytes
        self._allowed_bytes += allowed_bytes
        self._promised_bytes += promised_bytes
        self._time_s += elapsed_s
        if self._allowed_bytes < TELLING_BYTES or self._time_s < TELLING_S:
            return
        self.uptake = min(1.0, self._sent_bytes / self._allowed_bytes)
        speed_bps = 8 * self._sent_bytes / self._time_s
        fell_short = self._sent_bytes < KEPT_UP * self._promised_bytes
        self._sent_bytes = self._allowed_bytes = self._promised_bytes = self._time_s = 0.0
        if fell_short:
            self.proven_bps, self.limited, self.stretch = speed_bps, True, STRETCH[0]
        elif speed_bps > 1.02 * self.proven_bps:
            self.proven_bps, self.limited, self.stretch = speed_bps, False, min(self.stretch**2, STRETCH[1])

    def offer_bps(self, target_bps: float, probe_bps: float) -> float:
        """The link to plan with. It errs high, or the device could never show that it can do more."""
        least_bps = LEAST_SHARE * target_bps
        if self.stretch == STRETCH[1]:
            least_bps = max(FIRST_SHARE * target_bps, min(probe_bps, target_bps))
        return max(self.stretch * self.proven_bps, least_bps)
