"""The tuned rule as a policy file: least laxity first, within a room that a linear model gives."""

import numpy as np

from ebbline.cell.batch import Batch
from ebbline.cell.groups import OneGroup, PerGroup
from ebbline.cell.history import History
from ebbline.cell.pricing import Interface, Network
from ebbline.cell.rules import Laxity


class Headroom(Laxity):
    interface = Interface("cell", {"cell": ["last", "mean", "swing"]}, ["room"])

    def __init__(self, network: Network) -> None:
        self._network = network

    def room_bps(self, batch: Batch, history: History) -> PerGroup:
        """Inputs and output are shares of the target."""
        levels = np.array([history.last, history.mean, history.swing]) / (batch.target_bps + 1e-9)
        (room,) = self._network({"cell": np.ascontiguousarray(levels.reshape(3, -1).T, np.float32)})
        return (room.item() if isinstance(batch.cells, OneGroup) else room.ravel()) * batch.target_bps
