"""Fresh episodes from a few days of trace, which a network would otherwise learn by heart."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from ebbline.cell.state import Floats
from ebbline_sdk.cell.episodes import Episodes, Part, blocks, episodes
from ebbline_sdk.cell.scenario import CellScenario

SCALE = 1.25
"""A background is scaled by up to this much, either way."""

JUMP = 0.02
"""The chance, in each slot, that a background carries on from another moment at a like level."""


def drawn(
    scenario: CellScenario, part: Part, count: int, rng: np.random.Generator
) -> tuple[Episodes, Episodes]:
    """Fresh episodes on all the part's blocks in turn, and up to `count` of them that have uploads."""
    every = episodes(scenario, part, -(-count // len(blocks(scenario, part))), int(rng.integers(1, 2**31)))
    busy = [episode for episode in every.each if len(episode.workload.ue)]
    return every, replace(every, each=[busy[place] for place in rng.permutation(len(busy))[:count]])


def varied(
    scenario: CellScenario, part: Part, count: int, rng: np.random.Generator, jump: float = JUMP
) -> Episodes:
    """Up to `count` episodes on the part's blocks. A trace's are spliced, and scaled at random."""
    every, some = drawn(scenario, part, count, rng)
    if scenario.measured is None:
        return some
    each = some.each
    if scenario.uploads is None:
        ring = np.concatenate([episode.background_bps[1:] for episode in every.each if episode.draw == 0])
        backgrounds = spliced(ring, 1.5 * some.target_bps, (len(each), some.slots + 1), jump, rng)
    else:  # logged uploads keep their place in the day
        backgrounds = np.stack([episode.background_bps for episode in each])
    backgrounds = np.minimum(backgrounds * SCALE ** rng.uniform(-1, 1, (len(each), 1)), some.capacity_bps)
    return replace(some, each=[replace(e, background_bps=b) for e, b in zip(each, backgrounds, strict=True)])


def spliced(
    ring: Floats, ceiling: float, shape: tuple[int, int], jump: float, rng: np.random.Generator
) -> Floats:
    """Walks along `ring` from random starts, which now and then jump to where the recent level is much the same.

    How the load moves in the short term is kept, but which spell follows which is not. Levels above `ceiling`
    count as alike.
    """
    by_level = lfilter([0.15], [1, -0.85], np.minimum(ring, ceiling)).argsort()
    rank, reach = by_level.argsort(), max(2, len(ring) // 50)
    shifts, jumps = rng.integers(-reach, reach + 1, shape).T, jump > rng.random(shape).T
    places = [rng.integers(len(ring), size=shape[0])]
    for shift, jumping in zip(shifts[1:], jumps[1:], strict=True):
        alike = by_level.take(rank[places[-1]] + shift, mode="clip")
        places.append((np.where(jumping, alike, places[-1]) + 1) % len(ring))
    return ring[np.array(places).T]
