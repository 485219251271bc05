"""Rows of flat columns, in groups that lie end to end: the cells of a batch, or the UEs of those cells.

The core is written once, against `Groups`. A value of which each group has one is an array, except under
`OneGroup`, where it is a plain float: a lone cell then pays for no array call that it does not need.

Only whole numbers are summed. Their sums are exact in any order, so a batch equals its parts to the bit.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ebbline.cell import sorting
from ebbline.cell.state import Floats, Ints

PerGroup: TypeAlias = Any
"""An array with one entry for each group or, under `OneGroup`, a float."""

ZERO, ONE = np.array(0.0), np.array(1.0)
"""On a short column, NumPy takes nearly as long to convert a plain float as to do the sum."""

_FIRST_LANE, _LANE = np.array(2.0**32 * 1.5), 2.0**16
"""Curves are laid side by side, each in a lane of its own. All lanes share a power of two, so they round alike."""


class Runs:
    """Groups of one row or more, each known by the number of its first row."""

    def __init__(self, first: Ints) -> None:
        self.index = self._first = first
        self.count = len(first)

    def spread(self, value: PerGroup) -> Any:
        """Each group's value, for each of its rows."""
        return value[self.index]

    def total(self, whole: Floats) -> PerGroup:
        return np.bincount(self.index, whole, self.count)

    def before(self, whole: Floats) -> Floats:
        """For each row, the sum over the earlier rows of its group."""
        sums = np.add.accumulate(whole)
        if len(sums) and sums.item(-1) >= 2.0**53:  # floats would round, and one group disturb the next
            exact = whole.astype(np.int64)
            wrapped = np.add.accumulate(exact) - exact
            return (wrapped - wrapped[self._first]).astype(np.float64)
        sums -= whole
        sums -= sums[self._first]
        return sums

    def least_onwards(self, column: Floats) -> Floats:
        """For each row, the least value among itself and the later rows of its group."""
        pairs = self.index.astype(np.complex128)  # complex numbers compare by their real part first
        pairs.imag = column
        return np.minimum.accumulate(pairs[::-1]).imag[::-1]

    def order(self, rank: Any) -> Ints:
        """The row order that sorts each group by `rank`, as float32. Ties stay put."""
        return np.lexsort((*sorting.keys(rank), self.index.astype(np.min_scalar_type(self.count))))


class Groups(Runs):
    """Any number of groups, of any sizes from zero."""

    least: Any = np.minimum
    most: Any = np.maximum
    any: Any = staticmethod(np.count_nonzero)

    def __init__(self, sizes: Ints) -> None:
        self.count = len(sizes)
        self.sizes: PerGroup = sizes
        self.index = np.arange(self.count).repeat(sizes)
        self._starts = sizes.cumsum() - sizes
        self._first = self._starts.repeat(sizes)

    def of(self, rows: Ints) -> "Groups":
        """The same groups, with only these rows."""
        return Groups(np.bincount(self.index[rows], minlength=self.count))

    def totals(self, whole: Floats, kind: Ints, kinds: int) -> Sequence[PerGroup]:
        """For each kind of row from 0, each group's total."""
        place = kind * np.int64(self.count) + self.index
        return list(np.bincount(place, whole, kinds * self.count).reshape(kinds, -1))

    def largest(self, column: Floats) -> PerGroup:
        """Each group's largest value, and at least zero."""
        result = np.zeros(self.count)
        np.maximum.at(result, self.index, column)
        return result

    def pick(self, column: Any, turn: PerGroup) -> PerGroup:
        """The value in row `turn` of each group, counting round and round. An empty group gives zero."""
        rows = self._starts + (turn % np.maximum(self.sizes, 1)).astype(np.int64)
        return np.append(column, 0.0)[rows] * (self.sizes > 0)

    def interpolate(self, x: Any, knots: Any, values: Floats) -> Any:
        """Each row's `x` on its group's curve, which joins `values` at that group's line of rising `knots`.

        Beyond its ends a curve is level. Knots lie within ±30,000.
        """
        lanes = _FIRST_LANE + _LANE * np.arange(self.count)
        knots = knots + lanes[:, None]
        x = np.minimum(np.maximum(x + lanes[self.index], knots[:, 0][self.index]), knots[:, -1][self.index])
        return np.interp(x, knots.ravel(), np.tile(values, self.count))


class OneGroup(Groups):
    """A single group, whose values are plain floats."""

    least = staticmethod(lambda a, b: a if a < b else b)  # quicker than min
    most = staticmethod(lambda a, b: a if a > b else b)
    any = bool
    count = 1

    def __init__(self, size: int) -> None:
        self.sizes = size
        self.index = np.zeros(size, np.int64)

    def spread(self, value: PerGroup) -> Any:
        return value

    def total(self, whole: Floats) -> PerGroup:
        if self.sizes > sorting.SHORT:
            return float(np.add.reduce(whole))
        return np.add.accumulate(whole).item(-1) if self.sizes else 0.0  # quicker on a few rows

    def before(self, whole: Floats) -> Floats:
        return np.add.accumulate(whole) - whole

    def least_onwards(self, column: Floats) -> Floats:
        return np.minimum.accumulate(column[::-1])[::-1]

    def of(self, rows: Ints) -> Groups:
        return OneGroup(len(rows))

    def totals(self, whole: Floats, kind: Ints, kinds: int) -> Sequence[PerGroup]:
        totals: list[float] = np.bincount(kind, whole, kinds).tolist()
        return totals

    def largest(self, column: Floats) -> PerGroup:
        return max(column.item(column.argmax()), 0.0) if self.sizes else 0.0

    def pick(self, column: Any, turn: PerGroup) -> PerGroup:
        return float(column.item(int(turn % self.sizes))) if self.sizes else 0.0

    def order(self, rank: Any) -> Ints:
        return np.lexsort(sorting.keys(rank))

    def interpolate(self, x: Any, knots: Any, values: Floats) -> Any:
        return np.interp(x + _FIRST_LANE, knots[0] + _FIRST_LANE, values)
