"""A choice to idle holds for its `recheck_s`, so a device that asks sooner need not be weighed again."""

from dataclasses import dataclass

from ebbline.handset.state import HandsetState

Terms = tuple[str, list[float], float | None, float | None, int, int, int]
"""All that must stay the same: the policy's digest, the sizes, the budget, the cell's room and the flags."""

_ROUNDING_S = 0.01


@dataclass(slots=True)
class Sleep:
    """A choice to idle without Wi-Fi, and what it rested on.

    Attributes:
        last_s: The last time at which it still has a whole step to run. It ends at `until_s`.
        least_bps: The slowest cellular rate for which it holds.
        dues_s: When each transfer is due, on the device's clock.
    """

    until_s: float
    last_s: float
    least_bps: float
    dues_s: list[float]
    terms: Terms

    def stands(self, now_s: float, state: HandsetState, cellular_bps: float | None, digest: str) -> bool:
        """Whether nothing has changed for the worse."""
        if cellular_bps is None or cellular_bps < self.least_bps or now_s > self.last_s:
            return False
        if terms(state, digest) != self.terms:
            return False
        for row, deadline_s in enumerate(state.deadlines_s):
            if not -_ROUNDING_S < now_s + deadline_s - self.dues_s[row] < _ROUNDING_S:
                return False
        return True


def terms(state: HandsetState, digest: str) -> Terms:
    return (
        digest,
        state.sizes_bytes,
        state.cellular_budget_bytes,
        state.cell_room_bps,
        state.low_power,
        state.wifi_metered,
        state.cellular_metered,
    )
