"""The runtime's own policy, on a network that is still in torch."""

from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ebbline.arrays import Floats
from ebbline.cell.pricing import Pricing, Sheet, allocate
from ebbline.cell.slot import Row, Slot
from ebbline_trainer.cell.network import QNetwork

SCALING = {"asked": 32.0, "patience": 0.2, "first_patience": 0.6}
"""How a trained network is served. On the synthetic family, it does 1% better with prices a little under its own.
On a first day it expects a rush, which costs a cell that has none more than the extra patience costs the others."""


class Greedy(Pricing):
    def __init__(self, network: QNetwork) -> None:
        super().__init__(self._run, **SCALING)
        self.network = network

    def _run(self, inputs: dict[str, NDArray[Any]]) -> list[NDArray[np.float32]]:
        with torch.inference_mode():
            logits = self.network(**{name: torch.from_numpy(x) for name, x in inputs.items()})
        return [values.numpy() for values in logits]


class Explorer(Greedy):
    """Holds a few rows at random, so that rows that are always sent also learn what waiting costs.

    It keeps what the learner needs of the slot that it planned last, with the slots' rows end to end.
    """

    def __init__(self, network: QNetwork, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(network)
        self._epsilon, self._rng = epsilon, rng

    def propose(self, slots: list[Slot]) -> None:
        rows = [row for slot in slots for row in slot.rows]
        if not rows:
            return
        floor_bps, wish_bps = column(rows, "floor_bps"), column(rows, "wish_bps")
        self.can_end = floor_bps + wish_bps >= column(rows, "finish_bps")
        for place in np.flatnonzero(self._rng.random(len(rows)) < self._epsilon).tolist():
            rows[place].wish_bps = 0.0
        bidders = [slot.rows for slot in slots]
        sheet = Sheet(self._run, len(slots), len(rows))
        sheet.ask(slots, bidders)
        allocate(slots, [each.copy() for each in bidders], bidders, sheet, 0.0, 0.0)
        self.inputs = sheet.inputs.arrays
        granted = column(rows, "rate_bps") > floor_bps
        self.given = column(rows, "given").astype(np.int64)
        self.on_the_edge = (floor_bps > 0) & (wish_bps > 0) & ~granted


def column(rows: list[Row], field: str) -> Floats:
    return np.fromiter(map(attrgetter(field), rows), float, len(rows))
