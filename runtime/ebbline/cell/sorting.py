"""Sort keys for a column of floats. On a long column, NumPy's stable sort is quick only for 16-bit integers."""

from typing import Any

import numpy as np

SHORT = 128
"""Up to this many rows, one call to a slow sort beats the several that a quick one needs."""

_ZERO = np.array(0, np.float32)
_SIGN_PLACE, _SIGN = np.array(31, np.int32), np.array(-(2**31), np.int32)


def keys(rank: Any) -> tuple[Any, ...]:
    """Columns that `np.lexsort` puts in the order of `rank`, as float32."""
    rank = rank.astype(np.float32)
    if len(rank) <= SHORT:
        return (rank,)
    bits = (rank + _ZERO).view(np.int32)  # −0 becomes 0
    # Floats sort as their bits do, except that negative ones come first, and backwards.
    bits ^= bits >> _SIGN_PLACE | _SIGN
    halves = bits.astype("<i4", copy=False).view("<u2")
    return halves[::2], halves[1::2]
