"""Rows of flat columns, in groups that lie end to end: the cells of a batch, or the UEs of those cells.

The core is written once, against `Groups`. A value of which each group has one is an array, except under
`OneGroup`, where it is a plain float: a lone cell then pays for no array call that it does not need.

Only whole numbers are summed. Their sums are exact in any order, so a batch equals its parts to the bit.
"""

from typing import Any, TypeAlias

import numpy as np

from ebbline.cell.state import Flags, Floats, Ints

PerGroup: TypeAlias = Any
"""An array with one entry for each group or, under `OneGroup`, a float."""

_POSITION_BITS = 17  # a group holds at most MAX_ROWS rows
_RANK_BITS = 28  # a float32 that is not negative, less its last three bits


class Groups:
    """Any number of groups, of any sizes from zero."""

    least: Any = np.minimum
    most: Any = np.maximum

    def __init__(self, sizes: Ints, starts: Ints | None = None) -> None:
        self.count = len(sizes)
        self.sizes: PerGroup = sizes
        self.index: Ints = np.arange(self.count).repeat(sizes)
        self._starts = sizes.cumsum() - sizes if starts is None else starts
        self._first: Ints = self._starts.repeat(sizes)

    def spread(self, value: PerGroup) -> Any:
        """Each group's value, for each of its rows."""
        return value[self.index]

    def total(self, whole: Floats) -> PerGroup:
        return np.bincount(self.index, whole, self.count)

    def largest(self, column: Floats) -> PerGroup:
        """Each group's largest value, and at least zero."""
        result = np.zeros(self.count)
        np.maximum.at(result, self.index, column)
        return result

    def pick(self, column: Floats, turn: PerGroup) -> PerGroup:
        """The value in row `turn` of each group, counting round and round. An empty group gives zero."""
        rows = self._starts + (turn % np.maximum(self.sizes, 1)).astype(np.int64)
        return np.append(column, 0.0)[rows] * (self.sizes > 0)

    def before(self, whole: Floats) -> Floats:
        """For each row, the sum over the earlier rows of its group."""
        exact = whole.astype(np.int64)
        sums = np.add.accumulate(exact)  # may wrap around, which the difference undoes
        sums -= exact
        sums -= sums[self._first]
        return sums.astype(np.float64)

    def least_onwards(self, column: Floats) -> Floats:
        """For each row, the least value among itself and the later rows of its group."""
        pairs = np.empty(len(column), np.complex128)  # complex numbers compare by their real part first
        pairs.real, pairs.imag = self.index, column
        return np.minimum.accumulate(pairs[::-1]).imag[::-1]

    def order(self, rank: Any) -> Ints:
        """The row order that sorts each group by `rank`, which is not negative, to six digits. Ties stay put."""
        keys = self.index << _RANK_BITS
        keys |= _rank_bits(rank)
        keys <<= _POSITION_BITS
        keys |= np.arange(len(keys)) - self._first
        keys.sort()
        keys &= 2**_POSITION_BITS - 1
        return keys + self._first

    def any(self, flags: Flags) -> bool:
        """Whether any group's flag is set."""
        return bool(np.count_nonzero(flags))


class OneGroup(Groups):
    """A single group, whose values are plain floats."""

    least = staticmethod(min)
    most = staticmethod(max)
    count = 1

    def __init__(self, size: int) -> None:
        self.sizes = size
        self.index = np.zeros(size, np.int64)
        self._first = self.index

    def spread(self, value: PerGroup) -> Any:
        return value

    def total(self, whole: Floats) -> PerGroup:
        return np.add.accumulate(whole).item(-1) if self.sizes else 0.0  # quicker than sum() on a few rows

    def largest(self, column: Floats) -> PerGroup:
        return max(column.item(column.argmax()), 0.0) if self.sizes else 0.0

    def pick(self, column: Floats, turn: PerGroup) -> PerGroup:
        return column.item(int(turn % self.sizes)) if self.sizes else 0.0

    def before(self, whole: Floats) -> Floats:
        return np.add.accumulate(whole) - whole

    def least_onwards(self, column: Floats) -> Floats:
        return np.minimum.accumulate(column[::-1])[::-1]

    def order(self, rank: Any) -> Ints:
        return _rank_bits(rank).argsort(kind="stable") if self.sizes < 256 else super().order(rank)

    def any(self, flags: Flags) -> bool:
        return bool(flags)


def _rank_bits(rank: Any) -> Ints:
    """Floats that are not negative sort as their bits do."""
    bits: Ints = np.abs(rank, dtype=np.float32).view(np.int32) >> 3
    return bits
