"""The axes of a table for a scenario's links, and a table that follows any policy on them."""

import math
from array import array
from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.handset.state import HandsetState
from ebbline.handset.table import Axes, Table
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario

MAX_ENTRIES = 120_000
"""States in a table. Two float32 each keep the file under 1 MB."""

SIZE_OCTAVES = 9
"""A row's sizes reach this far down from the most that the links could send in its time."""


def axes_for(scenario: HandsetScenario, links: Links) -> Axes:
    """Rows that thin out with time, bands that cover the log's rates, and as many sizes as will fit."""
    slot_s, longest = scenario.slot_s, scenario.slots(scenario.longest_s)
    rows = [1]
    while rows[-1] < longest:  # steps are powers of two, so that a device can learn them from few windows
        rows.append(rows[-1] + max(1, 2 ** (rows[-1].bit_length() - (3 if rows[-1] < 256 else 2))))
    deadlines_s = [row * slot_s for row in rows]

    cellular, wifi = band_edges(links.cellular_bps, 9), band_edges(links.wifi_bps, 4)
    bands = Axes(deadlines_s, [[0.0]], cellular, wifi).shape[0]
    per_octave = min(8, (MAX_ENTRIES // (bands * len(rows)) - 3) // SIZE_OCTAVES)
    top_bps = max(float(np.quantile(np.maximum(links.cellular_bps, links.wifi_bps), 0.9)), 1.0)
    sizes_bytes = []
    for deadline_s in deadlines_s:
        # Every row's sizes lie on one lattice, so that idling from row to row blurs nothing.
        below = max(0, math.floor(per_octave * math.log2(8 * scenario.largest_bytes / top_bps / deadline_s)))
        steps = np.arange(-per_octave * SIZE_OCTAVES, 1) - below
        lattice = scenario.largest_bytes * 2.0 ** (steps / per_octave)
        sizes_bytes.append([0.0, *lattice.tolist(), 2 * scenario.largest_bytes])
    return Axes(deadlines_s, sizes_bytes, cellular, wifi)


def band_edges(rates_bps: Floats, bands: int) -> list[float]:
    """Edges evenly spaced in log over the usual rates, with a wide band at each end."""
    up = rates_bps[rates_bps >= 1]
    low, high = np.quantile(up, [0.06, 0.88]) if len(up) else (1e6, 1e6)
    inner = np.geomspace(min(low, high / 2), high, bands - 1).tolist()
    return [inner[0] / 8, *inner, float(high) * 8]


def link_states(links: Links, axes: Axes) -> Ints:
    """The link state that the agent would see in each slot. Rates beyond the table are pulled in."""
    cellular, wifi = links.seen()
    cellular = cellular.clip(axes.cellular_bps[0], axes.cellular_bps[-1] * 0.999) * (cellular > 0)
    wifi = wifi.clip(max=axes.wifi_bps[-1] * 0.999)
    return np.array(list(map(axes.link_state, cellular.tolist(), wifi.tolist())), np.int64)


def middles(edges: list[float]) -> list[float]:
    """The middle of each band, on a log scale."""
    return [math.sqrt(low * high) for low, high in pairwise(edges)]


def tabulated(scenario: HandsetScenario, axes: Axes, act: Callable[[list[HandsetState]], list[str]]) -> Table:
    """A table that takes cellular where `act` does, in the middle of each pair of bands."""
    q, longest_s = np.zeros(axes.shape, np.float32), max(scenario.deadlines_s)
    rates = product([0.0, None, *middles(axes.cellular_bps)], [0.0, *middles(axes.wifi_bps)])
    for link, (cellular, wifi) in enumerate(rates):
        states = [
            HandsetState(
                remaining_bytes=size, deadline_s=min(row_s, longest_s), cellular_bps=cellular, wifi_bps=wifi
            )
            for row_s, sizes in zip(axes.deadlines_s, axes.sizes_bytes, strict=True)
            for size in sizes[1:]
        ]
        spends = np.reshape(act(states), (len(axes.deadlines_s), -1)) == "cellular"
        q[link, :, 1:] = np.stack([spends, ~spends], axis=-1)
    return Table(axes, array("f", q.tobytes()))
