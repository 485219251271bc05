"""The default policy: a row is sent when waiting would cost more than sending.

The network's Q-values are minus the expected excess for each byte. For each cell it gives Q(send) at a range
of headrooms, which is the chance that the background leaves less room than that. For each row it gives
Q(hold), the price that the row's bytes can expect to pay later. The row's greedy action is to send for as long
as the cell stays within the headroom at which the two are equal.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.cell import allocator
from ebbline.cell.batch import Batch
from ebbline.cell.core import CellPolicy
from ebbline.cell.features import CELL, ROW, features, outlook
from ebbline.cell.groups import PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History
from ebbline.cell.state import Floats, Levels

STILL, SLIGHT = 1e-3, 0.015
"""Shares of the target. A background that has moved by less than the first, or stays under the second, is as good
as known: it needs no headroom, and laxity is then the best order."""

Network = Callable[[dict[str, NDArray[Any]]], list[NDArray[np.float32]]]


class Interface(NamedTuple):
    """How a kind of policy talks to its model. A policy file records the first two, and they must match."""

    acts_per: str
    features: dict[str, list[str]]
    outputs: list[str]


class Pricing(CellPolicy):
    interface = Interface("row", {"cell": list(CELL), "row": list(ROW)}, ["hold", "headroom"])

    def __init__(self, network: Network) -> None:
        self._network = network

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        cells = batch.cells
        cell, row = features(batch, history, duty)
        hold, headroom = self._network({"cell": cell, "row": row, "index": cells.index})
        centre_bps, scale_bps = outlook(batch, history)
        rank = hold.ravel() + 1.0
        quiet = (history.peak - history.trough <= STILL * batch.target_bps) | (
            history.peak <= SLIGHT * batch.target_bps
        )
        if cells.any(quiet):
            rank = np.where(cells.spread(quiet), duty.start_s, rank)
            scale_bps = scale_bps * (1 - quiet)

        # No plan counts on a background lower than any that has been seen of late.
        left_bps = most_bps - duty.free_bps + batch.target_bps - 2.0 * history.spill
        ceiling_bps = cells.least(left_bps - history.trough, most_bps)
        kept_bps = headroom.ravel().astype(np.float64) * cells.spread(scale_bps)
        room_bps = np.minimum(cells.spread(left_bps - centre_bps) - kept_bps, cells.spread(ceiling_bps))
        return allocator.in_order(cells, cells.order(rank), duty.spare_bps, room_bps)
