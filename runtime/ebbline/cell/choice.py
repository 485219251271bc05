"""A policy that chooses one headroom for the whole cell, as an agent in the Gymnasium environment does.

Rows come and go, so no fixed-size action could speak of each. But least laxity first nearly settles their order,
and what is left to decide is how much room to use now.
"""

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.core import CellPolicy
from ebbline.cell.model import Interface, Network
from ebbline.cell.rules import by_laxity
from ebbline.cell.slot import Slot

Observation = NDArray[np.float32]

HEADROOMS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, -1.0)
"""For each action, the room is target − last background − this many swings. Action 0 is the laxity rule."""

HORIZONS = (2, 8, 32, 128)
"""The backlog is told apart by whether it is due within this many slots."""

_LEVELS = ("last", "mean", "slow", "slower", "swing", "offered")
OBSERVED = (*_LEVELS, *(f"pace_{slots}" for slots in HORIZONS))
LARGEST = 10.0


def observation(slot: Slot) -> Observation:
    """`_LEVELS`, then the pace that clears what is due within each horizon, all over the target."""
    rates = [getattr(slot.history, level) for level in _LEVELS]
    for slots in HORIZONS:
        span_s = slots * slot.slot_s
        rates.append(sum(row.bits for row in slot.rows if row.deadline_s <= span_s) / span_s)
    seen: Observation = (np.array(rates) / max(slot.target_bps, 1.0)).clip(0, LARGEST).astype(np.float32)
    return seen


def room_bps(slot: Slot, action: int) -> float:
    return slot.target_bps - slot.history.last - HEADROOMS[action] * slot.history.swing


class Choice(CellPolicy):
    """Its model gives each action a score, and the highest is taken."""

    interface = Interface("cell", {"cell": list(OBSERVED)}, ["scores"])

    def __init__(self, network: Network) -> None:
        self._network = network

    def propose(self, slots: list[Slot]) -> None:
        (scores,) = self._network({"cell": np.stack([observation(slot) for slot in slots])})
        for slot, action in zip(slots, scores.argmax(1).tolist(), strict=True):
            by_laxity(slot, room_bps(slot, action), self.guarded)
