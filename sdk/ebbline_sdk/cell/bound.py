"""The bound: the bytes that no schedule can fit under the target in time, even one that knows the future.

With x[c, t] the bytes of content c sent in slot t, between its arrival and its deadline, the programme is

    maximise Σ x    with    Σ_t x[c, t] ≤ size[c],    Σ_{c of UE u} x[c, t] ≤ link[t, u],    Σ_c x[c, t] ≤ room[t].

The last two limits nest, so this is a maximum flow, which is far quicker to find:

    source ─size→ content ─→ (UE, slot) ─link→ slot ─room→ sink
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from ebbline.cell.state import Floats, Ints

MOST_EDGES = 400_000
"""About half a second of solving. A larger problem is solved on periods of several slots."""

_UNITS = 2**30
"""The solver counts in 32-bit integers, so all the contents together are this many units."""


@dataclass(frozen=True)
class Demand:
    """One episode's contents, each of which may be sent in the slots `arrival` ≤ t < `due`.

    Attributes:
        link_bytes: (slots, UEs). What each UE can send in each slot.
    """

    ue: Ints
    arrival: Ints
    due: Ints
    size_bytes: Floats
    link_bytes: Floats

    def period(self) -> int:
        """How many slots to take as one. Beyond 1, the bound still holds but may be lower than the true one."""
        return max(1, math.ceil((self.due - self.arrival).sum() / MOST_EDGES))


def unfitted_bytes(demand: Demand, room_bytes: Floats) -> float:
    """The least that any schedule leaves unsent at its deadline, given the room in each slot."""
    total = float(demand.size_bytes.sum())
    if total == 0:
        return 0.0
    period, contents = demand.period(), len(demand.ue)
    slots, ues = demand.link_bytes.shape
    edges = np.append(np.arange(0, slots, period), slots)  # of the periods
    periods = len(edges) - 1

    first = demand.arrival // period
    spans = np.where(demand.due > demand.arrival, (demand.due - 1) // period + 1 - first, 0)
    content = np.repeat(np.arange(contents), spans)
    when = np.arange(len(content)) - np.repeat(spans.cumsum() - spans - first, spans)
    pairs, pair = np.unique(when * ues + demand.ue[content], return_inverse=True)
    link = np.add.reduceat(demand.link_bytes, edges[:-1]).ravel()[pairs]

    # Sizes round down and limits round up, so rounding can only lower the bound.
    unit = total / _UNITS
    size = np.floor(demand.size_bytes / unit)
    limits = np.ceil(np.concatenate([link, np.add.reduceat(room_bytes, edges[:-1])]) / unit).clip(0, _UNITS)

    content_node, pair_node, period_node = 1, 1 + contents, 1 + contents + len(pairs)
    sink = period_node + periods
    tails = np.concatenate([np.zeros(contents, int), content_node + content, np.arange(pair_node, sink)])
    heads = np.concatenate(
        [content_node + np.arange(contents), pair_node + pair, period_node + pairs // ues, [sink] * periods]
    )
    capacity = np.concatenate([size, size[content], limits]).astype(np.int32)
    graph = csr_array((capacity, (tails, heads)), shape=(sink + 1, sink + 1))
    return float(size.sum() - maximum_flow(graph, 0, sink).flow_value) * unit
