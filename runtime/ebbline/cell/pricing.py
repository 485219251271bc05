"""The default policy: a row is sent when waiting would cost more than sending.

The network's Q-values are minus the expected excess for each byte. For each cell it gives Q(send) at a range
of headrooms, which is the chance that the background leaves less room than that. For each row it gives
Q(hold), the price that the row's bytes can expect to pay later. The row's greedy action is to send for as long
as the cell stays within the headroom at which the two are equal. The network gives each value as the
log-odds of its cost, in which small prices are as sharp as large ones: Q = −sigmoid(output).
"""

import numpy as np

from ebbline.cell.allocator import serve
from ebbline.cell.core import CellPolicy
from ebbline.cell.features import CELL, ROW, Inputs, centre_bps, features, scale_bps
from ebbline.cell.model import Interface, Network
from ebbline.cell.slot import Row, Slot, sort

HEADROOMS = (-9, -7, -5.5, -4, -2.8, -1.8, -1, -0.4, 0.2, 0.8, 1.5, 2.3, 3.4, 5, 9, 20)
"""The send actions, in swings above the background's centre. They lie closest where most backgrounds fall."""
_HEADROOMS = np.array(HEADROOMS, np.float64)

STILL = 1e-3
SLIGHT = 0.015
"""Shares of the target. A background that has moved by less than the first, or stays under the second, is as good
as known: it needs no headroom, and laxity is then the best order."""


class Pricing(CellPolicy):
    interface = Interface("row", {"cell": list(CELL), "row": list(ROW)}, ["send", "hold"])

    def __init__(self, network: Network) -> None:
        self._network = network

    def propose(self, slots: list[Slot]) -> None:
        """The network is asked only about rows whose plan its answer could change."""
        slots, bidders = _bidders(slots)
        if slots:
            allocate(slots, bidders, *self._network(features(slots, bidders)))


def _bidders(slots: list[Slot]) -> tuple[list[Slot], list[list[Row]]]:
    open_slots, bidders = [], []
    for slot in slots:
        if _ceiling_bps(slot) > 0 and (rows := [row for row in slot.rows if row.wish_bps > 0]):
            open_slots.append(slot)
            bidders.append(rows)
    return open_slots, bidders


def allocate(slots: list[Slot], bidders: list[list[Row]], send: Inputs, hold: Inputs) -> None:
    """Serve each slot's bidders by the network's outputs. Each row is left with its `headroom`."""
    line = 0
    for place, slot in enumerate(slots):
        rows, risks = bidders[place], send[place]
        for row in rows:
            price = float(hold[line, 0])
            row.rank, row.headroom = -price, _headroom(risks, price)
            line += 1
        _by_price(slot, rows.copy())


def _headroom(send: Inputs, price: float) -> float:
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
    """No plan counts on a background lower than any that has been seen of late."""
    history = slot.history
    return min(_left_bps(slot) - history.trough, slot.free_bps - slot.forced_bps)
