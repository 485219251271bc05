"""What the default network sees. Rates are scaled by the target or the background's own swing, and times by
the slot, so that one policy serves any cell size, row count and target. asinh keeps small values as they are
and large ones within reach.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.batch import Batch
from ebbline.cell.groups import ONE, ZERO, PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History

Inputs = NDArray[np.float32]

BACKGROUND = (
    *("last", "second", "third", "mean", "slow", "slower", "slowest", "trough", "low", "peak"),
    *("level", "swing", "jitter", "age", "scale", "centre", "room", "slow_room", "busy"),
)
"""The first cell features describe the background alone."""

LAXITY_BANDS = 9
"""The backlog is told apart by how long it can wait: under 1 slot, under 3, 7, 15, and so on."""

CELL = (*BACKGROUND, "offered", "rows", *(f"backlog_{band}" for band in range(LAXITY_BANDS)))
ROW = ("wait", "deadline", "slots_needed", "slack", "link", "pace")
"""`pace` is the even rate that the cell needs to meet the row's deadline and every later one."""

USUAL_SLOTS = 120.0
"""Where the backlog's mean deadline lies further off than this, the network is shown longer slots, as in training.
One row cannot stretch them without end, for it counts as due within `_FARTHEST_SLOTS`."""
_FARTHEST_SLOTS = 1e5

MAX_SLOTS = np.array(1000.0, np.float32)
"""Any wait longer than this looks the same to the network, as in training."""

_BAND_SLOTS = [2.0 ** (band + 1) for band in range(LAXITY_BANDS)]
_LAST_BAND, _FOUR = np.array(2.0 ** (LAXITY_BANDS - 1)), np.array(4.0)


class Outlook(NamedTuple):
    """The frame in which the network speaks of the next background: centre + headroom × scale."""

    centre_bps: PerGroup
    scale_bps: PerGroup
    """Zero where no background has been seen, so that no headroom is kept there."""


def outlook(batch: Batch, history: History) -> Outlook:
    """Only levels under the target matter, so a wild or high background keeps a frame that is fine enough there."""
    least, target_bps = batch.cells.least, batch.target_bps
    centre_bps = least(0.5 * (history.last + history.mean), 0.9 * target_bps)
    return Outlook(centre_bps, least(0.5 * (history.swing + history.slow_swing), 0.1 * target_bps))


def features(batch: Batch, history: History, duty: Duty, frame: Outlook) -> tuple[Inputs, Inputs]:
    """`CELL` as (cells, features), and `ROW` as (rows, features)."""
    cells = batch.cells
    per_target = 1.0 / (batch.target_bps + 1.0)
    due_s = np.minimum(np.maximum(batch.deadline_s, ZERO), cells.spread(_FARTHEST_SLOTS * batch.slot_s))
    usual_s = cells.total(np.ceil(batch.bits * due_s)) / (history.backlog_bits + 1.0)
    slot_s = cells.most(batch.slot_s, usual_s / USUAL_SLOTS)
    per_slot = np.asarray(cells.spread(1.0 / slot_s))

    wait = duty.start_s * per_slot
    deadline = np.maximum(batch.deadline_s * per_slot, ONE)
    order = cells.order(deadline)
    bits = batch.bits[order]
    pace = wait.copy()
    pace[order] = cells.least_onwards((cells.before(bits) + bits) / -deadline[order])
    row = (
        wait,
        deadline,
        batch.bits * per_slot / (batch.link_bps + ONE),
        wait * _FOUR / deadline,
        batch.link_bps * cells.spread(10.0 * per_target),
        pace * cells.spread(-10.0 * per_target / slot_s),
    )

    band = np.frexp(np.minimum(wait, _LAST_BAND) + ONE)[1]
    backlog = accumulate(cells.totals(batch.bits, band, LAXITY_BANDS + 1)[1:])
    per_backlog = 5.0 * per_target / slot_s
    h, (centre, scale) = history, frame
    per_scale = 1.0 / (scale + 1e-4 * batch.target_bps + 1e-3)
    levels = (h.last, h.second, h.third, h.mean, h.slow, h.slower, h.slowest, h.trough, h.low, h.peak)
    cell = (
        *[(level - centre) * per_scale for level in levels],
        0.3 * centre * per_scale,
        2.0 * (h.swing - scale) * per_scale,
        2.0 * (h.jitter - scale) * per_scale,
        8.0 / (h.slots + 4.0),
        20.0 * scale * per_target,
        3.0 - 3.0 * centre * per_target,
        3.0 * h.room * per_target,
        3.0 * h.slow_room * per_target,
        10.0 * h.busy,
        3.0 * h.offered * per_target,
        0.05 * cells.sizes,
        *[total / slots * per_backlog for total, slots in zip(backlog, _BAND_SLOTS, strict=True)],
    )
    cell_inputs = np.arcsinh(np.array(cell, np.float32)).T.reshape(-1, len(CELL))
    row_inputs = np.arcsinh(np.minimum(np.array(row, np.float32), MAX_SLOTS)).T
    return np.ascontiguousarray(cell_inputs), row_inputs
