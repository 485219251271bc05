"""Fresh episodes from a few days of trace, which a network would otherwise learn by heart."""

from dataclasses import replace

import numpy as np

from ebbline.units import DAY_S
from ebbline_sdk.cell.episodes import Episode, Episodes, check_uploads, episodes, over
from ebbline_sdk.cell.parts import Part, span
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.traces import Slots

SCALE = 1.25
"""A background is scaled by up to this much, either way."""


def drawn(scenario: CellScenario, part: Part, count: int, rng: np.random.Generator) -> Episodes:
    """Up to `count` fresh episodes that have uploads, on the part's blocks."""
    draws = -(-count * scenario.slots // max(len(span(scenario, part)), scenario.slots))
    every = episodes(scenario, part, draws, int(rng.integers(1, 2**31)))
    busy = [episode for episode in every.each if len(episode.workload.ue)]
    check_uploads(scenario, part, bool(busy))
    return replace(every, each=[busy[place] for place in rng.permutation(len(busy))[:count]])


def varied(scenario: CellScenario, part: Part, count: int, rng: np.random.Generator) -> Episodes:
    """Up to `count` episodes on the part, each with a trace that is scaled at random.

    The part's whole days are joined into a ring. An episode starts anywhere on it, and the rest of the ring fills
    its profile. Logged uploads keep their own days.
    """
    if scenario.measured is None or scenario.uploads is not None:
        return drawn(scenario, part, count, rng)
    slots, day = span(scenario, part), max(round(DAY_S / scenario.slot_s), 1)
    slots = slots[len(slots) % day :] or slots
    ring_bps = scenario.measured.rate_bps[slots.start : slots.stop]
    each: list[Episode] = []
    last = range(len(slots))[-scenario.slots :]
    for _ in range(count):
        turn = int(rng.integers(len(slots)))
        rate_bps = np.roll(ring_bps, -turn) * SCALE ** rng.uniform(-1, 1)
        turned = Slots(turn * scenario.slot_s, rate_bps, np.zeros(len(slots), np.bool_))
        trials = over(scenario.with_measured(turned), [last], part, 1, int(rng.integers(1, 2**31)))
        each += trials.each
    check_uploads(scenario, part, any(len(episode.workload.ue) for episode in each))
    return replace(trials, each=each)
