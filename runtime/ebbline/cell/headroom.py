"""The tuned rule as a policy file: least laxity first, within a room that a linear model gives."""

import numpy as np

from ebbline.cell.core import CellPolicy
from ebbline.cell.model import Interface, Network
from ebbline.cell.rules import by_laxity
from ebbline.cell.slot import Slot


class Headroom(CellPolicy):
    """The model's inputs and output are shares of the target."""

    interface = Interface("cell", {"cell": ["last", "mean", "swing"]}, ["room"])

    def __init__(self, network: Network) -> None:
        self._network = network

    def propose(self, slots: list[Slot]) -> None:
        levels = np.array([(slot.history.last, slot.history.mean, slot.history.swing) for slot in slots])
        levels /= [[slot.target_bps + 1e-9] for slot in slots]
        (rooms,) = self._network({"cell": levels.astype(np.float32)})
        for slot, room in zip(slots, rooms.ravel().tolist(), strict=True):
            by_laxity(slot, room * slot.target_bps, self.guarded)
