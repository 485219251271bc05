"""What the default network sees.

Rates are scaled by the target or the background's own swing, and times by the slot, so that one policy serves any
cell size, row count and target. Each feature then goes through asinh, which keeps small values as they are and
large ones within reach.
"""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.guard import find_paces
from ebbline.cell.slot import Row, Slot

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

USUAL_SLOTS = 120.0
"""Where the backlog's mean deadline lies further off than this, the network is shown longer slots, as in training.
One row cannot stretch them without end, for it counts as due within `_FARTHEST_SLOTS`."""
_FARTHEST_SLOTS = 1e5

MAX_SLOTS = 1000.0
"""Any wait longer than this looks the same to the network, as in training."""


def centre_bps(slot: Slot) -> float:
    """The network speaks of the next background as centre + headroom × scale.

    Only levels under the target matter, so a wild or high background keeps a frame that is fine enough there.
    """
    history = slot.history
    return min(0.5 * (history.last + history.mean), 0.9 * slot.target_bps)


def scale_bps(slot: Slot) -> float:
    """Zero where no background has been seen, so that no headroom is kept there."""
    history = slot.history
    return min(0.5 * (history.swing + history.slow_swing), 0.1 * slot.target_bps)


def features(slots: list[Slot], asked: list[list[Row]]) -> dict[str, NDArray[Any]]:
    """The model's inputs, for the `asked` rows of each slot: `cell`, `row`, and each row's cell as `index`."""
    count = sum([len(rows) for rows in asked])
    cell_inputs = cell_lines = np.empty((len(slots), len(CELL)), np.float32)
    row_inputs = row_lines = np.empty((count, len(ROW)), np.float32)
    index = cell_of = np.empty(count, np.int64)
    line = 0
    for place, slot in enumerate(slots):
        unit_s = _unit_s(slot)
        _describe_cell(slot, unit_s, cell_lines[place])
        find_paces(slot, unit_s)
        for row in asked[place]:
            _describe_row(row, unit_s, slot.target_bps, row_lines[line])
            cell_of[line] = place
            line += 1
    # asinh(x) is the logarithm of `_lifted(x)`, and NumPy takes many logarithms far sooner than many asinh.
    return {"cell": np.log(cell_inputs), "row": np.log(row_inputs), "index": index}


def _lifted(value: float) -> float:
    lifted = abs(value) + sqrt(value * value + 1.0)
    return lifted if value >= 0 else 1.0 / lifted


def _unit_s(slot: Slot) -> float:
    """The slot that the network is shown."""
    history, weighted_s = slot.history, 0.0
    for row in slot.rows:
        weighted_s += row.bits * min(max(row.deadline_s, 0.0), _FARTHEST_SLOTS * slot.slot_s)
    return max(slot.slot_s, weighted_s / (history.backlog_bits + 1.0) / USUAL_SLOTS)


def _describe_cell(slot: Slot, unit_s: float, line: Inputs) -> None:
    h, centre, scale = slot.history, centre_bps(slot), scale_bps(slot)
    per_target = 1.0 / (slot.target_bps + 1.0)
    per_scale = 1.0 / (scale + 1e-4 * slot.target_bps + 1e-3)
    line[0] = (h.last - centre) * per_scale
    line[1] = (h.second - centre) * per_scale
    line[2] = (h.third - centre) * per_scale
    line[3] = (h.mean - centre) * per_scale
    line[4] = (h.slow - centre) * per_scale
    line[5] = (h.slower - centre) * per_scale
    line[6] = (h.slowest - centre) * per_scale
    line[7] = (h.trough - centre) * per_scale
    line[8] = (h.low - centre) * per_scale
    line[9] = (h.peak - centre) * per_scale
    line[10] = 0.3 * centre * per_scale
    line[11] = 2.0 * (h.swing - scale) * per_scale
    line[12] = 2.0 * (h.jitter - scale) * per_scale
    line[13] = 8.0 / (h.slots + 4.0)
    line[14] = 20.0 * scale * per_target
    line[15] = 3.0 - 3.0 * centre * per_target
    line[16] = 3.0 * h.room * per_target
    line[17] = 3.0 * h.slow_room * per_target
    line[18] = 10.0 * h.busy
    line[19] = 3.0 * h.offered * per_target
    line[20] = 0.05 * len(slot.rows)

    bands = line[21:]
    bands[:] = 0.0
    for row in slot.rows:
        band, top_s = 0, unit_s
        while band < LAXITY_BANDS - 1 and row.wait_s >= top_s:
            band, top_s = band + 1, 2.0 * top_s + unit_s
        bands[band] += row.bits
    backlog_bits, span_s = 0.0, unit_s
    for band in range(LAXITY_BANDS):
        backlog_bits += float(bands[band])
        span_s *= 2.0
        bands[band] = 5.0 * backlog_bits / span_s * per_target
    for place in range(len(line)):
        line[place] = _lifted(float(line[place]))


def _describe_row(row: Row, unit_s: float, target_bps: float, line: Inputs) -> None:
    wait, deadline = row.wait_s / unit_s, max(row.deadline_s / unit_s, 1.0)
    per_target = 10.0 / (target_bps + 1.0)
    line[0] = _lifted(min(wait, MAX_SLOTS))
    line[1] = _lifted(min(deadline, MAX_SLOTS))
    line[2] = _lifted(min(row.bits / unit_s / (row.link.bps + 1.0), MAX_SLOTS))
    line[3] = _lifted(min(4.0 * wait / deadline, MAX_SLOTS))
    line[4] = _lifted(min(row.link.bps * per_target, MAX_SLOTS))
    line[5] = _lifted(min(row.pace_bps * per_target, MAX_SLOTS))
