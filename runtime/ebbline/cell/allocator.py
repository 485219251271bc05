"""Ways to share a cell's room among its rows. Rates are whole bits per second, and never add up to more."""

import numpy as np

from ebbline.cell.groups import Groups, PerGroup
from ebbline.cell.state import Floats, Ints, Levels

FORCED, HOLD = 0, 4
"""The QoS levels at either end. Levels 1 to 3 are served in that order."""


def in_order(cells: Groups, order: Ints, wish_bps: Floats, room_bps: Floats) -> tuple[Floats, Levels]:
    """Serve rows one after another, each for as long as the total stays within that row's `room_bps`.

    `room_bps` is one value, or one for each row that does not rise along `order`. The QoS level says in which
    third of its room a row's turn came.
    """
    ahead = np.empty_like(wish_bps)
    ahead[order] = cells.before(wish_bps[order])
    room_bps = np.floor(room_bps)
    rate_bps = np.minimum(np.maximum(room_bps - ahead, 0.0), wish_bps)
    third = np.minimum(ahead * 3.0 / np.maximum(room_bps, 1.0), 2.0)
    return rate_bps, (third + 1.0).astype(np.uint8)


def equally(cells: Groups, wish_bps: Floats, room_bps: PerGroup) -> Floats:
    """Max-min fair shares: every row gets its wish or one common rate, whichever is less."""
    ascending = wish_bps[cells.order(wish_bps)]
    sharing = cells.spread(cells.sizes) - cells.before(np.ones_like(wish_bps))
    common = cells.largest((cells.spread(room_bps) - cells.before(ascending)) / sharing)
    rate_bps: Floats = np.minimum(wish_bps, np.floor(cells.spread(common)))
    return rate_bps


def in_proportion(cells: Groups, wish_bps: Floats, room_bps: PerGroup) -> Floats:
    """Every wish shrunk by the same factor, if they do not all fit."""
    share = cells.least(room_bps / cells.most(cells.total(wish_bps), 1.0), 1.0)
    rate_bps: Floats = np.floor(wish_bps * cells.spread(share))
    return rate_bps
