"""The cell paper's policy: a network gives each UE a QoS level, and levels take bandwidth in turn."""

from itertools import groupby
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.cell.allocator import HOLD, equally, wished_bps
from ebbline.cell.core import CellPolicy
from ebbline.cell.model import Interface, Network
from ebbline.cell.slot import Row, Slot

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
    """Its model gives each agent four Q-values, for QoS 1 to 4. In this design, each row is an agent."""

    interface = Interface("row", {"row": list(INPUTS)}, ["q"])

    def __init__(self, network: Network, **scaling: float) -> None:
        self._network, self._scaling = network, Scaling(**scaling)
        if min(self._scaling) <= 0:
            raise ValueError(f"its scaling is {scaling}; each must be above zero")

    def propose(self, slots: list[Slot]) -> None:
        slots = [slot for slot in slots if slot.rows]
        if not slots:
            return
        agents = [rows for slot in slots for rows in self.agents(slot)]
        for rows, qos in zip(agents, self.choose(slots), strict=True):
            for row in rows:
                row.qos = qos
        for slot in slots:
            by_level(slot)

    def agents(self, slot: Slot) -> list[list[Row]]:
        """The rows of each, earliest deadline first."""
        return [[row] for row in slot.rows]

    def choose(self, slots: list[Slot]) -> list[int]:
        """Each agent's greedy level."""
        inputs = [features(slot, self.agents(slot), self._scaling) for slot in slots]
        (q,) = self._network({"row": np.concatenate(inputs)})
        levels: list[int] = (q.argmax(1) + 1).tolist()
        return levels


class PaperByUe(Paper):
    """Each UE is an agent, as in the paper, and its rows share its level."""

    interface = Paper.interface._replace(acts_per="ue")

    def agents(self, slot: Slot) -> list[list[Row]]:
        return [list(rows) for _, rows in groupby(slot.rows, lambda row: row.link.ue)]


def available_bps(slot: Slot) -> float:
    """The paper's ABW: what the last slot's background left of the target."""
    return max(slot.target_bps - slot.history.last, 0.0)


def features(slot: Slot, agents: list[list[Row]], scaling: Scaling) -> NDArray[np.float32]:
    """(agents, 12). The time is reduced in float64, since epoch seconds move in steps of 128 in float32."""
    remaining = [sum(row.exact_bits for row in rows) / (8 * scaling.size_bytes) for rows in agents]
    deadline = [rows[0].deadline_s / scaling.deadline_s for rows in agents]
    inputs = np.empty((len(agents), len(INPUTS)), np.float32)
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
