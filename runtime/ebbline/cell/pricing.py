"""The default policy: a row is sent when waiting would cost more than sending.

The network's Q-values are minus the expected excess for each byte. For each cell it gives Q(send) at a range
of headrooms, which is the chance that the background leaves less room than that. For each row it gives
Q(hold), the price that the row's bytes can expect to pay later. The row's greedy action is to send for as long
as the cell stays within the headroom at which the two are equal. The network gives each value as the
log-odds of its cost, in which small prices are as sharp as large ones: Q = −sigmoid(output).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.cell import allocator
from ebbline.cell.batch import Batch
from ebbline.cell.core import CellPolicy
from ebbline.cell.features import CELL, ROW, Inputs, features, outlook
from ebbline.cell.groups import Groups, PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History
from ebbline.cell.state import Floats, Ints, Levels

HEADROOMS = (-9, -7, -5.5, -4, -2.8, -1.8, -1, -0.4, 0.2, 0.8, 1.5, 2.3, 3.4, 5, 9, 20)
"""The send actions, in swings above the background's centre. They lie closest where most backgrounds fall."""
_FALLING = np.array(HEADROOMS[::-1], np.float64)

STILL, SLIGHT = 1e-3, 0.015
"""Shares of the target. A background that has moved by less than the first, or stays under the second, is as good
as known: it needs no headroom, and laxity is then the best order."""

Network = Callable[[dict[str, NDArray[Any]]], list[NDArray[np.float32]]]


class Interface(NamedTuple):
    """How a kind of policy talks to its model. A policy file must match all three."""

    acts_per: str
    features: dict[str, list[str]]
    outputs: list[str]


class Pricing(CellPolicy):
    interface = Interface("row", {"cell": list(CELL), "row": list(ROW)}, ["send", "hold"])

    def __init__(self, network: Network) -> None:
        self._network = network

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        # No plan counts on a background lower than any that has been seen of late.
        left_bps = most_bps - duty.free_bps + batch.target_bps - 2.0 * history.spill
        ceiling_bps = batch.cells.least(left_bps - history.trough, most_bps)
        rate_bps, qos = np.zeros(len(batch.bits)), np.zeros(len(batch.bits), np.uint8)
        rows = self.bidders(duty.spare_bps * batch.cells.spread(ceiling_bps > 0))
        if not len(rows):
            return rate_bps, qos

        cells, frame = batch.cells.of(rows), outlook(batch, history)
        cell, row = features(batch, history, duty, frame)
        rank, headroom = self.bids(cells, cell, row.take(rows, 0))
        scale_bps = frame.scale_bps
        quiet = (history.peak - history.trough <= STILL * batch.target_bps) | (
            history.peak <= SLIGHT * batch.target_bps
        )
        if cells.any(quiet):
            rank = np.where(cells.spread(quiet), duty.start_s[rows], rank)
            scale_bps = scale_bps * (1 - quiet)
        room_bps = cells.spread(left_bps - frame.centre_bps) - headroom * cells.spread(scale_bps)
        room_bps = np.minimum(room_bps, cells.spread(ceiling_bps))
        rate_bps[rows], qos[rows] = allocator.in_order(
            cells, cells.order(rank), duty.spare_bps[rows], room_bps
        )
        return rate_bps, qos

    def bidders(self, open_bps: Floats) -> Ints:
        """The rows to ask the network about: no answer could change the plan for the rest."""
        return open_bps.nonzero()[0]

    def bids(self, cells: Groups, cell: Inputs, row: Inputs) -> tuple[Floats, Floats]:
        """How cheap it is for each row to wait, and the headroom at which sending costs as much."""
        send, hold = self._network({"cell": cell, "row": row, "index": cells.index})
        price = hold.ravel().astype(np.float64)
        return -price, cells.interpolate(price, send[:, ::-1], _FALLING)
