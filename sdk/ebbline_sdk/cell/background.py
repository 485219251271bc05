"""Synthetic backgrounds: days and weeks, correlated noise, bursts, spikes and busy spells."""

import numpy as np
from scipy.signal import lfilter

from ebbline.arrays import Floats
from ebbline_sdk.cell.scenario import Synthetic


def synthesise(
    shape: Synthetic, mean_bps: float, slots: int, slot_s: float, rng: np.random.Generator
) -> Floats:
    cycle = _cycle(shape, np.arange(slots) * slot_s / shape.period, rng)
    noise = _log_normal(shape.noise, rng.uniform(0.0, 0.6), slots, rng)
    drift = _log_normal(shape.drift, 1 - 1 / np.exp(rng.uniform(np.log(4), np.log(80))), slots, rng)

    starts = np.flatnonzero(rng.random(slots) < shape.bursts * cycle)
    ends = np.minimum(starts + rng.geometric(1 / shape.burst_slots, len(starts)), slots)
    heights = shape.burst_size * rng.lognormal(-0.32, 0.8, len(starts))
    steps = np.bincount(starts, heights, slots + 1) - np.bincount(ends, heights, slots + 1)
    bursts = np.maximum(steps.cumsum()[:slots], 0.0) * np.sqrt(noise)
    expected = 1 + shape.bursts * shape.burst_slots * shape.burst_size
    background: Floats = mean_bps / expected * (cycle * noise * drift + bursts)
    clusters = cycle * _log_normal(1.0, 0.99, slots, rng)
    for start in np.flatnonzero(rng.random(slots) < shape.spells / shape.spell_slots * clusters):
        spell = background[start : start + rng.geometric(1 / shape.spell_slots)]
        spell += mean_bps * shape.spell_size * _spell(len(spell), rng)
    if shape.spikes:
        spiking = rng.random(slots) < shape.spikes * cycle ** rng.uniform(0.5, 1.5)
        background += mean_bps * shape.spike_size * spiking * np.sqrt(cycle) * (0.5 + rng.pareto(1.3, slots))
    if shape.jobs:
        background += mean_bps * shape.jobs * _jobs(slots, slot_s, rng)
    if shape.shifts:
        shifting = rng.random(slots) < shape.shifts * slot_s / shape.period
        background *= np.exp(np.cumsum(0.35 * rng.standard_normal(slots) * shifting).clip(-1, 1))
    return shape.steady * mean_bps + (1 - shape.steady) * background


def _cycle(shape: Synthetic, periods: Floats, rng: np.random.Generator) -> Floats:
    """The daily cycle, with mean 1, at times counted in periods."""
    phase = rng.random()
    if shape.start == "night":
        phase = 0.55 + 0.2 * phase  # up to a fifth of a day before the trough
    second, offset = rng.uniform(0.0, 0.3), rng.uniform(0, 7)  # a second harmonic gives two peaks a day
    knots = np.arange(rng.integers(6, 25) if shape.ragged else 1)
    bumps = rng.normal(0.0, shape.ragged, len(knots)) if shape.ragged else [0.0]

    def level(angle: Floats) -> Floats:
        dip = (1 - (1 - second) * np.sin(angle) - second * np.sin(2 * angle + offset)) / 2
        bump: Floats = np.exp(np.interp(angle / (2 * np.pi) * len(knots), knots, bumps, period=len(knots)))
        return (1 + shape.daily * (1 - 2 * dip**shape.plateau)) * bump

    cycle: Floats = level(2 * np.pi * (periods + phase)) / level(np.arange(64) * np.pi / 32).mean()
    if shape.weekend != 1 or shape.days:
        day = (periods + phase + 0.25).astype(int)  # each starts near its trough
        rise = rng.lognormal(0.0, shape.days, day[-1] + 1)
        rise[(np.arange(len(rise)) + rng.integers(7)) % 7 < 2] *= shape.weekend
        cycle = cycle.min() + (cycle - cycle.min()) * rise[day]
    return cycle


def _jobs(slots: int, slot_s: float, rng: np.random.Generator) -> Floats:
    """About 1 in the minutes of a job that runs once or twice an hour, and 0 in the others."""
    every_s, length_s = rng.choice([1800.0, 3600.0]), rng.uniform(300, 900)
    edges_s = np.arange(slots + 1) * slot_s + rng.uniform(0, every_s)
    run_s = edges_s // every_s * length_s + np.minimum(edges_s % every_s, length_s)
    running: Floats = np.diff(run_s) / slot_s
    return running * _log_normal(rng.uniform(0.1, 0.6), 0.8, slots, rng)


def _spell(slots: int, rng: np.random.Generator) -> Floats:
    """A heavy user's load, about 1 while it is on. Some are steady, and some pause often."""
    off = _log_normal(1.0, rng.uniform(0.2, 0.9), slots, rng) < rng.uniform(-0.5, 1.5)
    return (
        rng.lognormal(0.0, 0.4) * _log_normal(rng.uniform(0.1, 0.8), rng.uniform(0.1, 0.7), slots, rng) * ~off
    )


def _log_normal(deviation: float, correlation: float, slots: int, rng: np.random.Generator) -> Floats:
    """Noise with mean 1, whose logarithm is a stationary first-order autoregression."""
    shocks = rng.standard_normal(slots)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    noise: Floats = np.exp(deviation * lfilter([1.0], [1.0, -correlation], shocks) - deviation**2 / 2)
    return noise
