"""Episodes made shorter, for questions that take many simulations or concern weeks."""

import math
from dataclasses import replace

import numpy as np

from ebbline_sdk.cell.episodes import Episode, Episodes

SAMPLE_SLOTS = 4_000
"""The most slots that a sample has in all. It has fewer if over 500 uploads can wait at once."""

_SAMPLE_ROWS, _FEWEST_SLOTS = 500 * SAMPLE_SLOTS, 400
_FEWEST_SLOTS_TO_WAIT, _WINDOW_TOLERANCES, _WINDOWS = 10, 6, 4


def coarsened(episodes: Episodes, factor: int) -> Episodes:
    """The same episodes with `factor` slots taken as one, whose background is their mean."""

    def coarse(episode: Episode) -> Episode:
        starts = np.arange(0, episodes.slots, factor)
        means = np.add.reduceat(episode.background_bps[1:], starts) / np.diff(starts, append=episodes.slots)
        load = replace(episode.workload, arrival=episode.workload.arrival // factor)
        return replace(episode, background_bps=np.append(means[0], means), workload=load)

    if factor == 1:
        return episodes
    return replace(episodes, each=list(map(coarse, episodes.each)), slot_s=episodes.slot_s * factor)


def sampled(episodes: Episodes) -> Episodes:
    """Stretches spread evenly over the episodes, on slots that stay short beside the tolerances if they can."""
    tolerances_s = np.concatenate([episode.workload.tolerance_s for episode in episodes.each])
    slots, slot_s = episodes.slots * len(episodes.each), episodes.slot_s
    crowd = np.minimum(tolerances_s / slot_s, episodes.slots).sum() / slots
    most = int(np.clip(_SAMPLE_ROWS / max(crowd, 1), _FEWEST_SLOTS, SAMPLE_SLOTS))
    if slots <= most or not len(tolerances_s):
        return episodes
    shortest_s, longest_s = np.percentile(tolerances_s, [5, 99])
    needed = min(episodes.slots, _WINDOW_TOLERANCES * longest_s / slot_s)  # for a stretch to be worth having
    harmless = min(int(shortest_s / slot_s / _FEWEST_SLOTS_TO_WAIT), episodes.slots * _WINDOWS // most)
    factor = max(harmless, math.ceil(needed / most))
    episodes = coarsened(episodes, factor)
    length = min(episodes.slots, max(math.ceil(needed / factor), most // _WINDOWS))
    places = [(e, first) for e in episodes.each for first in range(0, episodes.slots - length + 1, length)]
    count = min(len(places), max(1, most // length))
    chosen = [places[int((place + 0.5) * len(places) / count)] for place in range(count)]
    return replace(episodes, each=[_window(e, first, length, episodes.slot_s) for e, first in chosen])


def _window(episode: Episode, first: int, slots: int, slot_s: float) -> Episode:
    """A stretch of an episode, with the uploads that start and fall due within it."""
    load = episode.workload
    arrival = load.arrival - first
    inside = np.flatnonzero((arrival >= 0) & (arrival * slot_s + load.tolerance_s <= slots * slot_s))
    return replace(
        episode,
        background_bps=episode.background_bps[first : first + slots + 1],
        workload=replace(load.of(inside, np.arange(len(load.link_bps))), arrival=arrival[inside]),
        start_s=episode.start_s + first * slot_s,
    )
