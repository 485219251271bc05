"""The cell paper's policy: a network gives each row a QoS level, and levels take bandwidth in turn."""

from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.allocator import HOLD, equally, wished_bps
from ebbline.cell.core import CellPolicy
from ebbline.cell.model import Interface, Network
from ebbline.cell.slot import Slot

INPUTS = (
    *("remaining", "deadline"),
    *("max_remaining", "median_remaining", "min_remaining"),
    *("max_deadline", "median_deadline", "min_deadline"),
    *("available", "load", "target", "time"),
)
"""The paper's Table 1, in its order."""


class Scaling(NamedTuple):
    """What an input of 1 stands for."""

    size_bytes: float
    deadline_s: float
    rate_bps: float
    period_s: float
    """The input `time` is the position within this period."""


class Paper(CellPolicy):
    """Its model gives each row four Q-values, for QoS 1 to 4."""

    interface = Interface("row", {"row": list(INPUTS)}, ["q"])

    def __init__(self, network: Network, **scaling: float) -> None:
        self._network, self._scaling = network, Scaling(**scaling)
        if min(self._scaling) <= 0:
            raise ValueError(f"its scaling is {scaling}; each must be above zero")

    def propose(self, slots: list[Slot]) -> None:
        slots = [slot for slot in slots if slot.rows]
        if not slots:
            return
        rows = [row for slot in slots for row in slot.rows]
        for row, qos in zip(rows, self.choose(slots), strict=True):
            row.qos = qos
        for slot in slots:
            by_level(slot)

    def choose(self, slots: list[Slot]) -> list[int]:
        """Each row's greedy level."""
        (q,) = self._network({"row": np.concatenate([features(slot, self._scaling) for slot in slots])})
        levels: list[int] = (q.argmax(1) + 1).tolist()
        return levels


def available_bps(slot: Slot) -> float:
    """The paper's ABW: what the last slot's background left of the target."""
    return max(slot.target_bps - slot.history.last, 0.0)


def features(slot: Slot, scaling: Scaling) -> NDArray[np.float32]:
    """(rows, 12). The time is reduced in float64, since epoch seconds move in steps of 128 in float32."""
    remaining = [row.exact_bits / (8 * scaling.size_bytes) for row in slot.rows]
    deadline = [row.deadline_s / scaling.deadline_s for row in slot.rows]
    inputs = np.empty((len(slot.rows), len(INPUTS)), np.float32)
    inputs[:, 0], inputs[:, 1] = remaining, deadline
    inputs[:, 2:] = (
        *(max(remaining), median(remaining), min(remaining)),
        *(max(deadline), median(deadline), min(deadline)),
        available_bps(slot) / scaling.rate_bps,
        (slot.history.last + slot.history.sent) / scaling.rate_bps,
        slot.target_bps / scaling.rate_bps,
        slot.time_s % scaling.period_s / scaling.period_s,
    )
    return inputs


def by_level(slot: Slot) -> None:
    """Levels 1 to 3 take from the room in that order, and the rows of a level share equally."""
    room_bps = min(available_bps(slot), slot.free_bps) - slot.forced_bps
    for level in range(1, HOLD):
        rows = [row for row in slot.rows if row.qos == level]
        wanted_bps = wished_bps(rows)
        equally(rows, room_bps)
        room_bps -= wanted_bps
