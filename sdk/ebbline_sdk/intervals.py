"""Means and ratios of independent samples, with 95% confidence intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ebbline.arrays import Floats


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
    if len(samples) < 2:
        return UNKNOWN._replace(mean=float(samples[0])) if len(samples) else UNKNOWN
    mean, half = float(samples.mean()), _reach(len(samples)) * float(samples.std(ddof=1))
    return Estimate(mean, mean - half, mean + half)


def ratio_of(samples: Floats, reference: Floats) -> Estimate:
    """mean(samples) / mean(reference), for samples taken in pairs.

    Fieller's interval: every r for which Student's interval of samples − r · reference holds 0. So it leaves
    out 1 just when the paired difference is clear, and has no ends unless the reference is clearly above 0.
    """
    scale = float(reference.mean())
    if not scale > 0:
        return UNKNOWN
    ratio = float(samples.mean()) / scale
    if len(samples) < 2:
        return UNKNOWN._replace(mean=ratio)
    # With r = ratio + d, the ends are the roots of d² = ee − 2·eb·d + bb·d².
    (ee, eb), (_, bb) = np.cov(samples - ratio * reference, reference) * (_reach(len(samples)) / scale) ** 2
    if bb >= 1:
        return UNKNOWN._replace(mean=ratio)
    root = math.sqrt(eb**2 + (1 - bb) * ee)
    return Estimate(ratio, ratio + float((-eb - root) / (1 - bb)), ratio + float((-eb + root) / (1 - bb)))


def _reach(count: int) -> float:
    """Half the interval of a mean, in standard deviations of one sample."""
    return float(stdtrit(count - 1, 0.975)) / math.sqrt(count)
