"""Means and ratios of independent samples, with 95% confidence intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ebbline.cell.state import Floats


class Estimate(NamedTuple):
    """A figure and its 95% interval. What cannot be known, such as the interval of one sample, is NaN."""

    mean: float
    low: float
    high: float

    def to_json(self) -> dict[str, float | None]:
        return {key: value if math.isfinite(value) else None for key, value in self._asdict().items()}


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def mean_of(samples: Floats) -> Estimate:
    """Student's interval: mean ± t(0.975, n − 1) · s / √n. A NaN is a sample that is missing."""
    samples = samples[~np.isnan(samples)]
    if not len(samples):
        return UNKNOWN
    mean, half = float(samples.mean()), _half_width(samples)
    return Estimate(mean, mean - half, mean + half)


def ratio_of(samples: Floats, reference: Floats) -> Estimate:
    """r = mean(samples) / mean(reference), for samples taken in pairs.

    By the delta method, r varies as the mean of (samples − r · reference) / mean(reference) does (Cochran,
    Sampling Techniques, chapter 6). Luck that both sides of a pair share cancels there.
    """
    scale = float(reference.mean())
    if not scale > 0:
        return UNKNOWN
    ratio = float(samples.mean()) / scale
    half = _half_width((samples - ratio * reference) / scale)
    return Estimate(ratio, ratio - half, ratio + half)


def _half_width(samples: Floats) -> float:
    count = len(samples)
    return (
        float(stdtrit(count - 1, 0.975) * samples.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan
    )
