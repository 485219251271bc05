"""The bound: the bytes that no schedule can fit under the target in time, even one that knows the future.

With x[c, t] the bytes of content c sent in slot t, between its arrival and its deadline, the programme is

    maximise Σ x  with  Σ_t x[c, t] ≤ size[c],  Σ_{c of UE u} x[c, t] ≤ link[t, u],  Σ_c x[c, t] ≤ room[t].

The last two limits nest, so this is a maximum flow, which is far quicker to find:

    source ─size→ content ─→ (UE, slot) ─link→ slot ─room→ sink
"""

import math
from itertools import islice

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from ebbline.arrays import Flags, Floats
from ebbline_sdk.cell.episodes import Episode

MOST_EDGES = 400_000
"""A fraction of a second of solving. A larger problem is solved on periods of several slots."""

_UNITS = 2**30
"""The solver counts in 32-bit integers, so all the contents together are this many units."""


class Hindsight:
    """One episode as a flow network, which can be solved for any target.

    Attributes:
        period: How many slots are taken as one. Above 1 the bound still holds, but may be lower than need be.

    Args:
        counted: The slots in which excess counts. The others have room for anything.
    """

    def __init__(self, episode: Episode, slot_s: float, counted: Flags | bool = True) -> None:
        load, self._slot_s, self._background_bps = episode.workload, slot_s, episode.background_bps[1:]
        self._counted = counted
        slots, ues, contents = len(self._background_bps), len(load.link_bps), len(load.ue)
        window = np.ceil(load.tolerance_s / slot_s - 1e-9).astype(np.int64).clip(1, slots - load.arrival)
        self.period = max(1, math.ceil(max(window.sum(), slots * ues / 20) / MOST_EDGES))
        self._starts = np.arange(0, slots, self.period)

        first = load.arrival // self.period
        spans = (load.arrival + window - 1) // self.period + 1 - first
        content = np.arange(contents).repeat(spans)
        when = np.arange(len(content)) - (spans.cumsum() - spans - first).repeat(spans)
        pairs, pair = np.unique(when * ues + load.ue[content], return_inverse=True)

        # Sizes round down and limits round up, so rounding can only lower the bound.
        self._unit_bytes = max(float(load.size_bytes.sum()), 1.0) / _UNITS
        self._size = np.floor(load.size_bytes / self._unit_bytes)
        link_bps = self._links_bps(episode).ravel()[pairs]
        usable = np.ones(len(content))  # a content that is due within a slot has only part of its link
        if self.period == 1:
            usable = np.minimum((load.arrival + load.tolerance_s / slot_s)[content] - when, 1.0)
        self._fixed = np.concatenate(
            [self._size, self._units(link_bps[pair] * usable), self._units(link_bps)]
        )

        pair_node, period_node = 1 + contents, 1 + contents + len(pairs)
        self._sink = period_node + len(self._starts)
        self._tails = np.concatenate([np.zeros(contents, int), 1 + content, np.arange(pair_node, self._sink)])
        into_sink = np.full(len(self._starts), self._sink)
        self._heads = np.concatenate(
            [1 + np.arange(contents), pair_node + pair, period_node + pairs // max(ues, 1), into_sink]
        )

    def unfitted_bytes(self, target_bps: float) -> float:
        """The least that any schedule which adds nothing above `target_bps` leaves unsent at a deadline."""
        return float(self.each_unfitted_bytes(target_bps).sum())

    def each_unfitted_bytes(self, target_bps: float) -> Floats:
        """How one such schedule leaves those bytes among the contents."""
        room_bps = np.where(self._counted, np.maximum(target_bps - self._background_bps, 0.0), 1e30)
        room_bps = np.add.reduceat(room_bps, self._starts)
        capacity = np.concatenate([self._fixed, self._units(room_bps)]).astype(np.int32)
        ends = self._tails.astype(np.int32), self._heads.astype(np.int32)  # older SciPy takes no others
        graph = csr_array((capacity, ends), shape=(self._sink + 1,) * 2)
        sent: Floats = maximum_flow(graph, 0, self._sink).flow[[0]].toarray()[0, 1 : 1 + len(self._size)]
        return (self._size - sent) * self._unit_bytes

    def _links_bps(self, episode: Episode) -> Floats:
        """(periods, UEs): each link, summed over each period's slots."""
        lengths = np.diff(self._starts, append=len(self._background_bps))
        if episode.workload.steady:
            return np.outer(lengths, episode.workload.link_bps).astype(float)
        links = islice(episode.links_bps(), 1, None)
        return np.array([sum(islice(links, length)) for length in lengths.tolist()])

    def _units(self, rate_bps: Floats) -> Floats:
        return np.minimum(np.ceil(rate_bps * (self._slot_s / 8) / self._unit_bytes), _UNITS)
