"""The cell paper's policy: a network gives each row a QoS level, and levels take bandwidth in turn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.cell import allocator
from ebbline.cell.batch import Batch
from ebbline.cell.core import CellPolicy
from ebbline.cell.groups import Groups, PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History
from ebbline.cell.pricing import Interface, Network
from ebbline.cell.state import Floats, Levels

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

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        cells = batch.cells
        qos = self.choose(batch, history)
        room_bps = cells.least(available_bps(batch, history) - cells.total(duty.must_bps), most_bps)
        return by_level(cells, qos, duty.spare_bps, room_bps), qos

    def choose(self, batch: Batch, history: History) -> Levels:
        """Each row's greedy level."""
        (q,) = self._network({"row": features(batch, history, self._scaling)})
        qos: Levels = q.argmax(1).astype(np.uint8) + 1
        return qos


def available_bps(batch: Batch, history: History) -> PerGroup:
    """The paper's ABW: what the last slot's background left of the target."""
    return batch.cells.most(batch.target_bps - history.last, 0.0)


def features(batch: Batch, history: History, scaling: Scaling) -> NDArray[np.float32]:
    """(rows, 12). The time is reduced in float64, since epoch seconds move in steps of 128 in float32."""
    cells = batch.cells
    remaining, deadline = batch.exact_bits / (8 * scaling.size_bytes), batch.deadline_s / scaling.deadline_s
    columns = (
        remaining,
        deadline,
        *_max_median_min(cells, remaining),
        *_max_median_min(cells, deadline),
        cells.spread(available_bps(batch, history) / scaling.rate_bps),
        cells.spread((history.last + history.sent) / scaling.rate_bps),
        cells.spread(batch.target_bps / scaling.rate_bps),
        cells.spread(batch.time_s % scaling.period_s / scaling.period_s),
    )
    inputs = np.empty((len(remaining), len(INPUTS)), np.float32)
    for place, column in enumerate(columns):
        inputs[:, place] = column
    return inputs


def by_level(cells: Groups, qos: Levels, wish_bps: Floats, room_bps: PerGroup) -> Floats:
    """Levels 1 to 3 take from the room in that order, and the rows of a level share equally."""
    rate_bps = np.zeros_like(wish_bps)
    for level in range(1, allocator.HOLD):
        wanted_bps = wish_bps * (qos == level)
        if np.count_nonzero(wanted_bps):
            rate_bps += allocator.equally(cells, wanted_bps, room_bps)
            room_bps = room_bps - cells.total(wanted_bps)
    return rate_bps


def _max_median_min(cells: Groups, column: Floats) -> tuple[Floats, Floats, Floats]:
    """For each row, these three over the rows of its cell."""
    ascending = column[np.lexsort((column, cells.index))]
    first, size = cells.index.searchsorted(cells.index), cells.spread(cells.sizes)
    median = (ascending[first + (size - 1) // 2] + ascending[first + size // 2]) / 2
    return ascending[first + size - 1], median, ascending[first]
