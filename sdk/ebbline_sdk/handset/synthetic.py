"""Made-up links: Wi-Fi in spells of very uneven length, and cellular that drifts, fades and drops."""

from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BeforeValidator

from ebbline.arrays import Floats
from ebbline.quantities import Duration, Rate
from ebbline_sdk.schema import Section

_T = TypeVar("_T")


def _both_ends(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


Range = Annotated[tuple[_T, _T], BeforeValidator(_both_ends)]
"""One value, or two between which each stretch draws its own, evenly on a log scale."""

SPELL_SPREAD = 1.2
"""σ of the log of a spell's length. At this spread, the longer one has lasted, the longer it has to go."""

CELLULAR_FADING = ((0.25, 10.0), (0.35, 90.0), (0.35, 1200.0))
WIFI_FADING = ((0.2, 10.0), (0.3, 300.0))
"""σ of the log of a rate, and the time constant in seconds, for each way in which it wanders."""

OUTAGE_S, OUTAGE_GAP_S = 15.0, 1800.0
"""The mean length of a cellular outage, and the mean time between two."""


class Synthetic(Section):
    """A life made of stretches, each with its own median rates and mean spells with and without Wi-Fi."""

    cellular_rate: Range[Rate]
    wifi_rate: Range[Rate]
    wifi_spell: Range[Duration]
    wifi_gap: Range[Duration]
    stretch: Duration = 4 * 3600.0

    def draw(self, slots: int, slot_s: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The cellular and the Wi-Fi rate in each of `slots` slots."""
        length = min(max(1, round(self.stretch / slot_s)), slots)
        cellular, wifi = [], []
        for _ in range(-(-slots // length)):
            cellular_bps, wifi_bps, spell_s, gap_s = (
                float(np.exp(rng.uniform(*sorted(np.log(ends)))))
                for ends in (self.cellular_rate, self.wifi_rate, self.wifi_spell, self.wifi_gap)
            )
            cellular.append(cellular_bps * _coverage(length, slot_s, OUTAGE_GAP_S, OUTAGE_S, rng))
            wifi.append(wifi_bps * _coverage(length, slot_s, spell_s, gap_s, rng))
        return (
            np.concatenate(cellular)[:slots] * _fading(slots, slot_s, CELLULAR_FADING, rng),
            np.concatenate(wifi)[:slots] * wifi_factor(slots, slot_s, rng),
        )


def cellular_factor(slots: int, slot_s: float, rng: np.random.Generator) -> Floats:
    """What outages and fading make of a median rate of 1."""
    up = _coverage(slots, slot_s, OUTAGE_GAP_S, OUTAGE_S, rng)
    return up * _fading(slots, slot_s, CELLULAR_FADING, rng)


def wifi_factor(slots: int, slot_s: float, rng: np.random.Generator) -> Floats:
    return _fading(slots, slot_s, WIFI_FADING, rng)


def _coverage(slots: int, slot_s: float, on_s: float, off_s: float, rng: np.random.Generator) -> Floats:
    """The share of each slot for which a link is up, given the mean lengths of its spells."""
    span_s = slots * slot_s
    pairs = min(int(4 * span_s / (on_s + off_s)), 4 * slots) + 50
    spells_s = np.array([on_s, off_s]) * rng.lognormal(-(SPELL_SPREAD**2) / 2, SPELL_SPREAD, (pairs, 2))
    ends_s, up_s = spells_s.cumsum(), (spells_s * [1, 0]).cumsum()
    start_s = rng.uniform(ends_s[0], max(ends_s[-1] - span_s, ends_s[0]))
    shares: Floats = np.diff(np.interp(start_s + np.arange(slots + 1) * slot_s, ends_s, up_s)) / slot_s
    return shares.round(6)


def _fading(
    slots: int, slot_s: float, ways: tuple[tuple[float, float], ...], rng: np.random.Generator
) -> Floats:
    """A factor with median 1, whose log is a sum of first-order autoregressions."""
    from scipy.signal import lfilter

    log = np.zeros(slots)
    for spread, time_s in ways:
        kept = np.exp(-slot_s / time_s)
        noise = rng.normal(0, spread * np.sqrt(1 - kept**2), slots)
        log += lfilter([1], [1, -kept], noise, zi=[rng.normal(0, spread)])[0]
    return np.exp(log)
