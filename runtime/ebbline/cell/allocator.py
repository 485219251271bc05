"""Ways to share a cell's room among its rows. Rates are whole bits per second, and never add up to more."""

import numpy as np

from ebbline.cell.groups import ONE, ZERO, Groups, PerGroup
from ebbline.cell.state import Floats, Ints, Levels

FORCED, HOLD = 0, 4
"""The QoS levels at either end. Levels 1 to 3 are served in that order."""

_LEVELS = np.array(3.0)


def in_order(cells: Groups, order: Ints, wish_bps: Floats, room_bps: Floats) -> tuple[Floats, Levels]:
    """Serve rows one after another, each for as long as the total stays within that row's `room_bps`.

    `room_bps` is one value, or one for each row that does not rise along `order`. The QoS level says in which
    third of its room a row's turn came.
    """
    ahead = wish_bps.copy()
    ahead[order] = cells.before(wish_bps[order])
    room_bps = np.floor(room_bps)
    rate_bps = np.minimum(np.maximum(room_bps - ahead, ZERO), wish_bps)
    level = np.minimum(ahead * _LEVELS / np.maximum(room_bps, ONE) + ONE, _LEVELS)
    return rate_bps, level.astype(np.uint8)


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
