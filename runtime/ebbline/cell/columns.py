"""A state's columns: checked, copied, and closed to writing."""

from math import inf, isfinite
from typing import Any

import numpy as np

from ebbline import checks
from ebbline.arrays import Floats, Ints
from ebbline.errors import LimitError, StateError
from ebbline.limits import MAX_NAME_CHARS, MAX_ROWS


def numbers(field: str, column: Any, rows: int, negative: bool) -> Floats:
    """One finite number for each of `rows`."""
    if _length(field, column) != rows:
        raise StateError(
            f"{field} has {len(column):,} rows but ue has {rows:,}; columns must be of one length"
        )
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
        result = values = column.astype(np.float64)
    else:
        result = values = np.empty(rows)
        for row, value in enumerate(column):
            values[row] = value if type(value) is float else _number(field, row, value)
    for row in range(rows):
        if not isfinite(values[row]) or (values[row] < 0 and not negative):
            checks.number(f"{field}[{row}]", float(values[row]), -inf if negative else 0.0)
    result.setflags(write=False)
    return result


def _number(field: str, row: int, value: Any) -> float:
    try:
        if not isinstance(value, str | bytes):  # which `float` would read
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    return checks.number(f"{field}[{row}]", value, -inf)


def ue_names(column: Any) -> list[int | str] | Ints:
    """An array of integers stays one. Any other column becomes a list of plain integers and text."""
    _length("ue", column)
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "i":
            result: Ints = column.astype(np.int64)
            result.setflags(write=False)
            return result
        column = column.tolist()
    names = list(column)
    for row, name in enumerate(names):
        if type(name) is str and len(name) <= MAX_NAME_CHARS:
            continue
        if type(name) is not int or not -(2**63) <= name < 2**63:
            names[row] = checks.name("ue", name)
    return names


def _length(field: str, column: Any) -> int:
    if isinstance(column, np.ndarray):
        if column.ndim != 1:
            raise StateError(f"{field} has shape {column.shape}; it must be one value for each row")
    elif isinstance(column, (str, bytes, bytearray, dict, set)) or not hasattr(column, "__len__"):
        raise StateError(f"{field} is {checks.shown(column)}; it must be a list or an array")
    if len(column) > MAX_ROWS:
        raise LimitError(f"{field} has {len(column):,} rows; the limit is {MAX_ROWS:,}")
    return len(column)
