"""The states of many cells as flat columns, in the one row order that the core works in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ebbline.cell.groups import ZERO, Groups, PerGroup, Runs
from ebbline.cell.sorting import SHORT
from ebbline.cell.state import Floats, Ints


@dataclass(slots=True)
class Batch:
    """One slot of some cells. Rows are sorted by cell, UE, deadline and size, whatever order they came in."""

    cells: Groups
    time_s: PerGroup
    slot_s: PerGroup
    capacity_bps: PerGroup
    target_bps: PerGroup
    ues: Runs | None
    """The rows of each UE, or None when every row has a link to itself."""
    given: Ints
    """Where each row stood when it was given."""
    ue: Ints
    """A number for the row's UE, which is the same in every slot."""
    exact_bits: Floats
    bits: Floats
    """What each row has left, rounded up."""
    deadline_s: Floats
    link_bps: Floats
    """The least that any row of the UE reported, rounded down."""

    def within_link(self, wish_bps: Floats, link_bps: Floats) -> Floats:
        """Whole rates, cut so that each UE's rows share `link_bps`, earliest deadline first."""
        if self.ues is not None:
            link_bps = np.maximum(link_bps - self.ues.before(wish_bps), ZERO)
        return np.minimum(wish_bps, link_bps)

    def on_link(self, whole: Floats) -> Floats:
        """For each row, the sum over all the rows of its UE."""
        return whole if self.ues is None else self.ues.spread(self.ues.total(whole))

    def as_given(self, column: Any) -> Any:
        """A column, back in the order in which the rows were given."""
        result = column.copy()
        result[self.given] = column
        return result


def make_batch(
    cells: Groups,
    time_s: PerGroup,
    slot_s: PerGroup,
    capacity_bps: PerGroup,
    target_bps: PerGroup,
    ue: Ints,
    columns: Floats,
) -> Batch:
    """A batch from rows that are grouped by cell. `columns` is (3, rows): bytes left, deadline and link."""
    owner = ue if cells.count == 1 else _owners(cells, ue)
    short = len(ue) <= SHORT
    given = np.lexsort((columns[0], columns[1], owner)) if short else owner.argsort()
    ues = _shared_links(owner[given])
    if ues is not None and not short:
        given = given[_by_deadline(ues, given, columns)]
    columns = columns.take(given, 1)
    link_bps = np.floor(columns[2])
    if ues is not None and np.count_nonzero(ues.spread(link_bps) != link_bps):
        link_bps = ues.spread(ues.least_onwards(link_bps))
    bits = columns[0] * 8.0
    target_bps = cells.least(target_bps, capacity_bps)
    return Batch(
        cells,
        time_s,
        slot_s,
        capacity_bps,
        target_bps,
        ues,
        given,
        ue[given],
        bits,
        np.ceil(bits),
        columns[1],
        link_bps,
    )


def _shared_links(owner: Ints) -> Runs | None:
    """The runs of a sorted column, or None if no value repeats."""
    opens = owner[1:] != owner[:-1]
    if np.count_nonzero(opens) == len(opens):
        return None
    first = np.arange(len(owner))
    first[1:] *= opens
    return Runs(np.maximum.accumulate(first))


def _owners(cells: Groups, ue: Ints) -> Ints:
    """A number for each UE of each cell, which sorts as (cell, UE) does."""
    if len(ue) and not 0 <= ue.min() <= ue.max() < 2**40:
        ue = np.unique(ue, return_inverse=True)[1]
    return (cells.index << 40) | ue


def _by_deadline(ues: Runs, given: Ints, columns: Floats) -> Ints:
    """The order that sorts each UE's rows by deadline, size and place. One quick sort does, but for near ties."""
    deadline_s = columns[1][given]
    order = ues.order(deadline_s)
    sorted_s = deadline_s[order]
    if np.count_nonzero((sorted_s[1:] <= sorted_s[:-1]) & (ues.index[1:] == ues.index[:-1])):
        return np.lexsort((given, columns[0][given], deadline_s, ues.index))
    return order
