"""What a device's link can carry, judged from behind the radio."""

import math
from dataclasses import dataclass

_HALF_LIFE_S = 600.0
"""A rate that was once seen counts for half as much after this long."""

_SLOW_SLOTS = 2
"""One slow slot may only be TCP finding its feet."""


@dataclass(slots=True)
class Uplink:
    """While packets wait in the shaper, their rate says only that the link is no slower. Otherwise it is the link's."""

    shown_bps: float = 0.0
    limit_bps: float = math.inf
    _slow: int = 0

    def observe(self, rate_bps: float, held_back: bool, elapsed_s: float) -> None:
        """Take in a slot in which the device had bytes to send throughout."""
        self.shown_bps = max(rate_bps, self.shown_bps * 0.5 ** (elapsed_s / _HALF_LIFE_S))
        self._slow = 0 if held_back else self._slow + 1
        if self._slow >= _SLOW_SLOTS:
            self.shown_bps = self.limit_bps = (rate_bps + min(self.shown_bps, self.limit_bps)) / 2
        elif rate_bps > 0.8 * self.limit_bps:  # the limit may be what now holds it back
            self.limit_bps = 1.5 * rate_bps

    def tried(self, hoped_bps: float) -> bool:
        return self.shown_bps >= hoped_bps or self.limit_bps < math.inf

    def guess_bps(self, stated_bps: float | None, hoped_bps: float) -> float:
        """What to plan on. `hoped_bps` is taken on trust until the link has shown less."""
        return min(stated_bps or max(self.shown_bps, hoped_bps), self.limit_bps)
