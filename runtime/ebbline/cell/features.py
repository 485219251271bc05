"""What the default network sees.

Rates are scaled by the target or the background's own swing, and times by the slot, so that one policy serves any
cell size, row count and target. Each feature then goes through asinh, which keeps small values as they are and
large ones within reach. Those from the profile are zero for a cell that has none.
"""

from math import log, log2, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.guard import find_paces
from ebbline.cell.outlook import expected_arrivals, in_bins, outlook_of
from ebbline.cell.profile import BIN_S, DAY_BINS
from ebbline.cell.slot import Row, Slot

Lines = NDArray[np.float32]

BACKGROUND = (
    *("last", "second", "third", "mean", "slow", "slower", "slowest", "trough", "low", "peak"),
    *("level", "swing", "jitter", "age", "scale", "centre", "room", "slow_room", "busy"),
    *("known", "skill", "usual", "usual_level", "usual_step", "usual_trend", "usual_jump"),
    *("usual_jump_level", "usual_busy", "lately", "surprise", "slot_bins"),
    *("usual_hour", "minute", "last_minute", "usual_hour_busy", "usual_spread"),
)
"""The first cell features describe the background alone. From `known` on, all but `slot_bins` come from its profile."""

LAXITY_BANDS = 9
"""The backlog is told apart by how long it can wait: under 1 slot, under 3, 7, 15, and so on."""

CELL = (*BACKGROUND, "offered", "rows", *(f"backlog_{band}" for band in range(LAXITY_BANDS)))
ROW = (
    *("wait", "deadline", "slots_needed", "slack", "link", "pace"),
    *("pressure_2", "pressure_1", "pressure_0", "room_ahead", "busy_ahead", "spread_ahead"),
    *("pressure_3", "busy_in_room"),
)
"""From `pressure_2` on, these are what the profile expects before the row's deadline. A pressure is what must be
sent by then, or by a later deadline, over the room that is left with so many usual jumps kept clear."""

USUAL_SLOTS = 120.0
"""Where the backlog's mean deadline lies further off than this, the network is shown longer slots, as in training.
One row cannot stretch them without end, for it counts as due within `_FARTHEST_SLOTS`."""
_FARTHEST_SLOTS = 1e5

_DEADLINES = 48
"""Among many rows, pressures are worked out at about this many deadlines besides those that are asked about."""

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


class Inputs:
    """What the model is given: a line of `cell` for each cell, a line of `row` for each row, and each row's cell.

    Attributes:
        arrays: The three, by the model's names for them.
    """

    def __init__(self, cells: int, rows: int) -> None:
        self.arrays: dict[str, NDArray[Any]] = {
            "cell": np.zeros((cells, len(CELL)), np.float32),
            "row": np.zeros((rows, len(ROW)), np.float32),
            "index": np.zeros(rows, np.int64),
        }
        self._cell, self._row, self._index = self.arrays.values()

    def describe(self, slots: list[Slot], asked: list[list[Row]]) -> None:
        """Fill in every line, for the `asked` rows of each slot."""
        line = 0
        for place, slot in enumerate(slots):
            unit_s = _unit_s(slot)
            _describe_cell(slot, unit_s, self._cell[place])
            if unit_s > slot.slot_s:
                find_paces(slot, unit_s)
            for row in asked[place]:
                _describe_row(row, unit_s, slot.target_bps, self._row[line])
                row.line, self._index[line] = line, place
                line += 1
            if slot.profile.closed:
                _describe_ahead(slot, self._row)


def _asinh(value: float) -> float:
    """By its definition: `math.asinh` would go through Python in the compiled loops."""
    size = log(abs(value) + sqrt(value * value + 1.0))
    return size if value >= 0 else -size


def _unit_s(slot: Slot) -> float:
    """The slot that the network is shown."""
    history, weighted_s = slot.history, 0.0
    for row in slot.rows:
        weighted_s += row.bits * min(max(row.deadline_s, 0.0), _FARTHEST_SLOTS * slot.slot_s)
    return max(slot.slot_s, weighted_s / (history.backlog_bits + 1.0) / USUAL_SLOTS)


def _describe_cell(slot: Slot, unit_s: float, line: Lines) -> None:
    h, centre, scale = slot.history, centre_bps(slot), scale_bps(slot)
    per_target = 1.0 / (slot.target_bps + 1.0)
    per_scale = 1.0 / (scale + 1e-4 * slot.target_bps + 1e-3)
    line[:] = 0.0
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
    if slot.profile.closed:
        _describe_usual(slot, per_scale, line)
    line[30] = min(slot.slot_s / BIN_S, 12.0)
    line[36] = 3.0 * h.offered * per_target
    line[37] = 0.05 * len(slot.rows)

    bands = line[38:]
    for row in slot.rows:
        band = int(min(log2(row.wait_s / unit_s + 1.0), LAXITY_BANDS - 1.0))
        bands[band] += row.bits
    backlog_bits, span_s = 0.0, unit_s
    for band in range(LAXITY_BANDS):
        backlog_bits += float(bands[band])
        span_s *= 2.0
        bands[band] = 5.0 * backlog_bits / span_s * per_target
    for place in range(len(line)):
        line[place] = _asinh(float(line[place]))


def _describe_usual(slot: Slot, per_scale: float, line: Lines) -> None:
    profile, outlook, centre = slot.profile, outlook_of(slot), centre_bps(slot)
    per_target = 1.0 / (slot.target_bps + 1.0)
    start, end = in_bins(slot, slot.slot_s)
    level_bps, jump_bps = outlook.level.mean(start, end), outlook.jump.mean(start, max(end, start + 2.0))
    line[19] = outlook.known.mean(0.0, DAY_BINS)
    line[20] = (
        2.0 * (profile.flat_miss - profile.miss) / (profile.flat_miss + profile.miss + 0.01 / per_target)
    )
    line[21] = (level_bps - centre) * per_scale
    line[22] = 2.0 * level_bps * per_target
    line[23] = outlook.step_bps(start, end, 1.0) * per_scale
    line[24] = 3.0 * outlook.step_bps(start, end, 4.0) * per_scale
    line[25] = jump_bps * per_scale
    line[26] = 8.0 * jump_bps * per_target
    line[27] = 5.0 * outlook.busy.mean(start, max(end, start + 3.0))
    line[28] = (profile.lately - centre) * per_scale
    line[29] = 5.0 * (profile.lately - profile.usually) * per_target
    hour_start = DAY_BINS + 0.5 * (start + end) - 3.0
    line[31] = (outlook.daily.mean(hour_start, hour_start + 6.0) - centre) * per_scale
    if end - start < 1.5:
        line[32] = outlook.minute_bps(0.5 * (start + end)) * per_scale
        line[33] = outlook.minute_bps(start - 0.5 * (end - start)) * per_scale
    line[34] = 40.0 * outlook.busy.mean(hour_start - 3.0, hour_start + 9.0)
    line[35] = outlook.level_spread.mean(hour_start, hour_start + 6.0) * per_scale


def _describe_row(row: Row, unit_s: float, target_bps: float, line: Lines) -> None:
    wait, deadline = row.wait_s / unit_s, max(row.deadline_s / unit_s, 1.0)
    per_target = 10.0 / (target_bps + 1.0)
    line[0] = _asinh(min(wait, MAX_SLOTS))
    line[1] = _asinh(min(deadline, MAX_SLOTS))
    line[2] = _asinh(min(row.bits / unit_s / (row.link.bps + 1.0), MAX_SLOTS))
    line[3] = _asinh(min(4.0 * wait / deadline, MAX_SLOTS))
    line[4] = _asinh(min(row.link.bps * per_target, MAX_SLOTS))
    line[5] = _asinh(min(row.pace_bps * per_target, MAX_SLOTS))
    line[6:] = 0.0


def _describe_ahead(slot: Slot, lines: Lines) -> None:
    history, profile, outlook = slot.history, slot.profile, outlook_of(slot)
    sure, safe, fair, bare = outlook.rooms[:4]
    per_target, slight_bps = 1.0 / (slot.target_bps + 1.0), 0.02 * slot.target_bps + 1.0
    due_bits, on_sure, on_safe, on_fair, on_bare = history.backlog_bits, 0.0, 0.0, 0.0, 0.0
    each, skipped = len(slot.rows) // _DEADLINES, len(slot.rows)
    for row in reversed(slot.by_deadline):
        skipped += 1
        if row.line >= 0 or skipped > each:
            span_s, skipped = max(row.deadline_s, slot.slot_s), 0
            start, end = in_bins(slot, span_s)
            need_bps = due_bits / span_s + expected_arrivals(slot, span_s) * profile.due_share(span_s)
            fair_bps = fair.mean(start, end)
            on_sure = max(on_sure, need_bps / (sure.mean(start, end) + slight_bps))
            on_safe = max(on_safe, need_bps / (safe.mean(start, end) + slight_bps))
            on_fair = max(on_fair, need_bps / (fair_bps + slight_bps))
            on_bare = max(on_bare, need_bps / (bare.mean(start, end) + slight_bps))
        if row.line >= 0:
            line = lines[row.line]
            line[6] = _asinh(min(1.5 * on_safe, MAX_SLOTS))
            line[7] = _asinh(min(1.5 * on_fair, MAX_SLOTS))
            line[8] = _asinh(min(1.5 * on_bare, MAX_SLOTS))
            line[9] = _asinh(4.0 * fair_bps * per_target)
            line[10] = _asinh(5.0 * outlook.busy.mean(start, end))
            line[11] = _asinh(8.0 * outlook.level_spread.mean(start, end) * per_target)
            line[12] = _asinh(min(1.5 * on_sure, MAX_SLOTS))
            line[13] = _asinh(40.0 * outlook.busy_room.mean(start, end) / (fair_bps + slight_bps))
        due_bits -= row.bits
