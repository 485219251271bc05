"""Fresh episodes from a few days of trace, which a network would otherwise learn by heart."""

from dataclasses import replace

import numpy as np

from ebbline_sdk.cell.episodes import Episodes, Part, blocks, episodes
from ebbline_sdk.cell.scenario import CellScenario

SCALE = 1.4
"""A background is scaled by up to this much, either way."""


def varied(scenario: CellScenario, part: Part, count: int, rng: np.random.Generator) -> Episodes:
    """`count` episodes on the part's blocks, each from a random start and at a random scale."""
    days = len(blocks(scenario, part))
    drawn = episodes(scenario, part, -(-count // days), int(rng.integers(1, 2**31)))
    each = [drawn.each[place] for place in rng.permutation(len(drawn.each))[:count]]
    if scenario.measured is None:
        return replace(drawn, each=each)
    ring = np.concatenate([episode.background_bps[1:] for episode in drawn.each[:days]])
    for place, episode in enumerate(each):
        background_bps = episode.background_bps
        if scenario.uploads is None:  # logged uploads keep their place in the day
            background_bps = ring.take(np.arange(drawn.slots + 1) + rng.integers(len(ring)), mode="wrap")
        background_bps = background_bps * SCALE ** rng.uniform(-1, 1)
        each[place] = replace(episode, background_bps=np.minimum(background_bps, drawn.capacity_bps))
    return replace(drawn, each=each)
