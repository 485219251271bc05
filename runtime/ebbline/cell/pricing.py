"""The default policy: a row is sent when waiting would cost more than sending.

The network's Q-values are minus the expected excess for each byte. For each cell it gives Q(send) at a range
of headrooms, which is the chance that the background leaves less room than that. For each row it gives
Q(hold), the price that the row's bytes can expect to pay later. The row's greedy action is to send for as long
as the cell stays within the headroom at which the two are equal. The network gives each value as the
log-odds of its cost, in which small prices are as sharp as large ones: Q = −sigmoid(output).
"""

from collections.abc import Callable
from math import isfinite

import numpy as np

from ebbline.cell.allocator import serve
from ebbline.cell.core import CellPolicy
from ebbline.cell.features import CELL, ROW, Inputs, Lines, centre_bps, scale_bps
from ebbline.cell.model import Interface, Model, Network
from ebbline.cell.outlook import expected_level
from ebbline.cell.profile import BIN_S, DAY_BINS
from ebbline.cell.slot import Row, Slot, sort
from ebbline.errors import PolicyError
from ebbline.limits import MAX_ROWS

HEADROOMS = (-9, -7, -5.5, -4, -2.8, -1.8, -1, -0.4, 0.2, 0.8, 1.5, 2.3, 3.4, 5, 9, 20)
"""The send actions, in swings above the background's centre. They lie closest where most backgrounds fall."""
_HEADROOMS = np.array(HEADROOMS, np.float64)

STILL = 1e-3
SLIGHT = 0.015
"""Shares of the target. A background that has moved by less than the first, or stays under the second, is as good
as known: it needs no headroom, and laxity is then the best order."""


LONE_ROWS = 32
"""A cell that comes alone, with up to this many rows to ask about, goes on a sheet that is kept for the next."""


class Sheet:
    """The network's inputs for so many cells and rows, and its answer."""

    def __init__(self, network: Network, cells: int, rows: int) -> None:
        self.inputs, self._network = Inputs(cells, rows), network
        self._again: Callable[[], object] | None = None

    def ask(self, slots: list[Slot], asked: list[list[Row]]) -> None:
        self.inputs.describe(slots, asked)
        if self._again is None:
            self._answer = self._network(self.inputs.arrays)
            self.send, self.hold = self._answer
        else:
            self._again()

    def bind(self, model: Model) -> None:
        """Once it has been asked, make the next answers come sooner."""
        if self._again is None:
            self._again = model.bind(self.inputs.arrays, self._answer)


class Pricing(CellPolicy):
    """A file's `scaling` gives the last three arguments.

    Args:
        asked: The most rows of a cell to ask the network about. Among more, each speaks for its neighbours.
        patience: This is taken off the log-odds of each price.
        first_patience: It is this on a cell's first day, if slots are shorter than the profile's bins.
    """

    interface = Interface("row", {"cell": list(CELL), "row": list(ROW)}, ["send", "hold"])

    def __init__(
        self, network: Network, asked: float = MAX_ROWS, patience: float = 0.0, first_patience: float = 0.0
    ) -> None:
        if asked < 1:
            raise ValueError(f"it is to be asked about {asked:g} rows")
        self._network, self._asked, self._patience = network, int(asked), (patience, first_patience)
        self._sheets: dict[int, Sheet] = {}  # one that is in use is taken out, as threads may share a policy

    def propose(self, slots: list[Slot]) -> None:
        """The network is asked only about rows whose plan its answer could change."""
        slots, bidders, asked = _bidders(slots, self._asked)
        rows = sum([len(each) for each in asked])
        if not rows:
            return
        lone = len(slots) == 1 and rows <= LONE_ROWS
        sheet = self._sheets.pop(rows, None) if lone else None
        sheet = sheet or Sheet(self._network, len(slots), rows)
        sheet.ask(slots, asked)
        allocate(slots, bidders, asked, sheet, *self._patience)
        if lone and isinstance(self._network, Model):
            sheet.bind(self._network)
            self._sheets[rows] = sheet


def _bidders(slots: list[Slot], most: int) -> tuple[list[Slot], list[list[Row]], list[list[Row]]]:
    """The slots that have room to give, the rows of each that could take some, and those of them to ask about."""
    open_slots, bidders, asked = [], [], []
    for slot in slots:
        if _ceiling_bps(slot) > 0 and (rows := [row for row in slot.rows if row.wish_bps > 0]):
            if len(rows) > most:
                rows = _most_urgent(rows, _ceiling_bps(slot))
            each = (len(rows) + most - 1) // most
            open_slots.append(slot)
            bidders.append(rows)
            asked.append(rows[each // 2 :: each])
    return open_slots, bidders, asked


def _most_urgent(rows: list[Row], room_bps: float) -> list[Row]:
    """By least laxity, as many as could fill the room."""
    for row in rows:
        row.rank = row.wait_s
    sort(rows)
    count = 0
    for row in rows:
        count, room_bps = count + 1, room_bps - row.wish_bps
        if room_bps <= 0:
            break
    return rows[:count]


def allocate(
    slots: list[Slot],
    bidders: list[list[Row]],
    asked: list[list[Row]],
    sheet: Sheet,
    usual: float,
    first: float,
) -> None:
    """Serve each slot's bidders by the network's answer, which is for those of them that were `asked`.

    The last two arguments are `Pricing`'s patiences.
    """
    for place, slot in enumerate(slots):
        rows, speakers, risks = bidders[place], asked[place], sheet.send[place]
        profile, total = slot.profile, 0.0
        patience = first if profile.closed < DAY_BINS and slot.slot_s < BIN_S else usual
        for action in range(len(_HEADROOMS)):
            total += float(risks[action])
        for turn, row in enumerate(rows):
            speaker = speakers[turn * len(speakers) // len(rows)]
            price = float(sheet.hold[speaker.line, 0]) - patience
            row.rank, row.headroom, total = -price, _headroom(risks, price), total + price
        if not isfinite(total):
            raise PolicyError("the model's answer is not finite")
        _by_price(slot, rows)


def _headroom(send: Lines, price: float) -> float:
    """Where sending costs `price`. The cost of sending falls as the headroom grows, in a line between actions."""
    if price >= send[0]:
        return float(_HEADROOMS[0])
    for action in range(1, len(send)):
        if price >= send[action]:
            above, below = float(send[action - 1]), float(send[action])
            least, most = float(_HEADROOMS[action - 1]), float(_HEADROOMS[action])
            return least + (most - least) * (above - price) / (above - below)
    return float(_HEADROOMS[len(send) - 1])


def _by_price(slot: Slot, rows: list[Row]) -> None:
    history, scale = slot.history, scale_bps(slot)
    if history.peak - history.trough <= STILL * slot.target_bps or history.peak <= SLIGHT * slot.target_bps:
        scale = 0.0
        for row in rows:
            row.rank = row.wait_s
    sort(rows)
    room_bps, ceiling_bps = _left_bps(slot) - centre_bps(slot), _ceiling_bps(slot)
    ahead_bps = 0.0
    for row in rows:
        wish_bps = row.wish_bps
        serve(row, ahead_bps, min(room_bps - row.headroom * scale, ceiling_bps))
        ahead_bps += wish_bps


def _left_bps(slot: Slot) -> float:
    """What the floors leave of the target, for the background and the bidders."""
    history = slot.history
    return slot.target_bps - slot.forced_bps - 2.0 * history.spill


def _ceiling_bps(slot: Slot) -> float:
    """No plan counts on a background lower than any that has been seen of late, or than is usual now."""
    history, profile = slot.history, slot.profile
    lowest_bps = history.trough
    if profile.closed:
        lowest_bps = min(lowest_bps, max(expected_level(slot, slot.slot_s, -2.0), 0.0))
    return min(_left_bps(slot) - lowest_bps, slot.free_bps - slot.forced_bps)
