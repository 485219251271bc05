"""Several cells whose UEs move between them, and take their waiting uploads along.

Each cell is still planned alone, and knows nothing of where a UE will go. An upload that is held in a busy cell
simply meets more room when its UE reaches a quiet one. The cell paper calls that place-wise offloading.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.cell.slot import arrange
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import excess_bytes
from ebbline_sdk.cell.reports import ByStates
from ebbline_sdk.cell.simulator import Queue
from ebbline_sdk.cell.workload import Workload
from ebbline_sdk.schema import ScenarioError


class Roamed(NamedTuple):
    """Each has a value for each cell. A byte counts in the cell where it was sent, or fell due."""

    sent_bytes: Floats
    excess_bytes: Floats
    late_bytes: Floats


def homes(cells: Sequence[Episodes]) -> Ints:
    """The cell that each UE comes from. UEs are numbered through the cells, in turn."""
    return np.arange(len(cells)).repeat([len(cell.each[0].workload.link_bps) for cell in cells])


def wander(cells: Sequence[Episodes], stay_s: float, rng: np.random.Generator) -> Ints:
    """Each UE's cell in each slot. It starts at home, stays `stay_s` on average, and goes on to any other cell."""
    start, first = homes(cells), cells[0]
    leaves = rng.random((first.slots, len(start))) < first.slot_s / stay_s
    leaves[0] = False
    steps = leaves * rng.integers(1, max(len(cells), 2), leaves.shape)
    places: Ints = (start + steps.cumsum(0)) % len(cells)
    return places


def roam(cells: Sequence[Episodes], places: Ints, policy: Any) -> Roamed:
    """Run each cell's first episode, side by side. `places` is (slots, UEs): the cell that a UE is in.

    `policy` is a `CellPolicy`, or an object that keeps one history for each cell's name.
    """
    if len({(cell.slots, cell.slot_s) for cell in cells}) != 1:
        raise ScenarioError("cells that share their UEs must have the same slot and duration")
    load = _pooled([cell.each[0].workload for cell in cells])
    # Every cell knows of every content, and draws the same fading. Only its rows say which are there.
    own = [replace(cell.each[0], workload=load, seed=cells[0].each[0].seed) for cell in cells]
    queues = [Queue(cell, episode) for cell, episode in zip(cells, own, strict=True)]
    sites = [ByStates(queue.episodes, [queue], policy) for queue in queues]
    before = places[0]
    for now in places:
        _hand_over(queues, before[load.ue], now[load.ue])
        for site, queue in zip(sites, queues, strict=True):
            site.decide()
            queue.step()
        before = now
    totals = [
        (
            np.sum(queue.managed_bps) * cell.slot_s / 8,
            excess_bytes(
                np.asarray(queue.background_bps), np.asarray(queue.managed_bps), cell.target_bps, cell.slot_s
            ).sum(),
            np.sum(queue.late_bytes),
        )
        for cell, queue in zip(cells, queues, strict=True)
    ]
    return Roamed(*np.array(totals).T)


def _hand_over(queues: list[Queue], before: Ints, now: Ints) -> None:
    """Put each content's row in the cell where its UE now is. `before` and `now` have each content's cell.

    Every cell has opened a row for a new content. The one in the cell where the UE was is kept.
    """
    rows: list[list[Any]] = [[] for _ in queues]
    for cell, queue in enumerate(queues):
        for row in queue.slot.rows:
            if before[row.given] == cell:
                rows[now[row.given]].append(row)
                queues[now[row.given]].left_bytes[row.given] = queue.left_bytes[row.given]
    for queue, present in zip(queues, rows, strict=True):
        arrange(present)
        queue.slot.rows = present


def _pooled(loads: Sequence[Workload]) -> Workload:
    firsts = np.cumsum([0, *(len(load.link_bps) for load in loads)])
    loads = [replace(load, ue=load.ue + first) for load, first in zip(loads, firsts, strict=False)]
    return Workload(
        **{name: np.concatenate([getattr(load, name) for load in loads]) for name in vars(loads[0])}
    )
