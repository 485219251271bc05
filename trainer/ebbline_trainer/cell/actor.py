"""The runtime's own policy, on a network that is still in torch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ebbline.cell.batch import Batch
from ebbline.cell.features import Inputs, outlook
from ebbline.cell.groups import Groups, PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History
from ebbline.cell.pricing import Pricing
from ebbline.cell.state import Floats, Ints, Levels
from ebbline_trainer.cell.network import QNetwork


class Greedy(Pricing):
    def __init__(self, network: QNetwork) -> None:
        super().__init__(self._run)
        self.network = network

    def _run(self, inputs: dict[str, NDArray[Any]]) -> list[NDArray[np.float32]]:
        with torch.inference_mode():
            logits = self.network(**{name: torch.from_numpy(x) for name, x in inputs.items()})
        self.inputs = inputs
        return [values.numpy() for values in logits]


class Explorer(Greedy):
    """Holds a few rows at random, so that rows that are always sent also learn what waiting costs.

    It keeps what the learner needs of the slot that it planned last, with rows in the batch's order.
    """

    def __init__(self, network: QNetwork, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(network)
        self._epsilon, self._rng = epsilon, rng

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        able_bps = duty.must_bps + duty.spare_bps
        duty.spare_bps *= self._rng.random(len(able_bps)) >= self._epsilon
        rate_bps, qos = super().propose(batch, history, duty, most_bps)
        self.given, self.outlook = batch.given, outlook(batch, history)
        self.can_end = able_bps >= duty.finish_bps
        self.marginal = (rate_bps > 0) & (rate_bps < duty.spare_bps)
        self.on_the_edge = (duty.must_bps > 0) & (duty.must_bps < able_bps) & (rate_bps == 0)
        return rate_bps, qos

    def bidders(self, open_bps: Floats) -> Ints:
        return np.arange(len(open_bps))

    def bids(self, cells: Groups, cell: Inputs, row: Inputs) -> tuple[Floats, Floats]:
        rank, self.bid = super().bids(cells, cell, row)
        return rank, self.bid
