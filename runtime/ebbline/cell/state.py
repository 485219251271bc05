"""What a cell tells the controller each slot, and what it gets back."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ebbline import checks
from ebbline.errors import LimitError, StateError
from ebbline.limits import MAX_ROWS

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Column = Sequence[float] | NDArray[Any]
Names = Sequence[int | str] | NDArray[Any]
Ues = list[int | str] | Ints
Levels = NDArray[np.uint8]

COLUMNS = ("remaining_bytes", "deadline_s", "link_bps")

MIN_SLOT_S = 1e-6
"""Rates are bytes over the slot, so the slot cannot be nothing."""

LARGEST = 1e13
"""Any size, time or rate above this counts as this, so that sums over `MAX_ROWS` rows fit 64-bit integers."""


@dataclass(frozen=True, init=False, eq=False)
class CellState:
    """One cell at the start of one slot, with a row for each waiting content.

    A state is checked and its columns are copied when it is made. To change one, make another, as
    `dataclasses.replace` does.

    Attributes:
        cell: The cell's name. One name has one history.
        time_s: When this slot starts, on any clock that keeps running.
        slot_s: How long the plan will hold.
        capacity_bps: The most that the cell can carry.
        target_bps: The load to stay under.
        load_bps: All that the cell carried, in the direction being managed.
        ue: Whose content each row is: integers or text.
        remaining_bytes: What each row has left to send.
        deadline_s: When each row is due, from now. Zero or less is overdue.
        link_bps: What the row's UE could send. A UE's rows share it; if they disagree, the least counts.
        managed_bps: The part of `load_bps` that was sent under a plan. By default, what the rows'
            remaining bytes show was sent.
        load_window_s: `load_bps` is a mean over this long. By default, one slot.
        load_age_s: That window ended this long ago. By default, just now.
    """

    cell: str | int
    time_s: float
    slot_s: float
    capacity_bps: float
    target_bps: float
    load_bps: float
    ue: Ues
    remaining_bytes: Floats
    deadline_s: Floats
    link_bps: Floats
    managed_bps: float | None
    load_window_s: float | None
    load_age_s: float | None

    if TYPE_CHECKING:  # the state as the core reads it; not fields
        _limits: tuple[float, float, float, float]
        _ids: Ints
        _columns: Floats

    def __init__(
        self,
        *,
        cell: str | int,
        time_s: float,
        slot_s: float,
        capacity_bps: float,
        target_bps: float,
        load_bps: float,
        ue: Names = (),
        remaining_bytes: Column = (),
        deadline_s: Column = (),
        link_bps: Column = (),
        managed_bps: float | None = None,
        load_window_s: float | None = None,
        load_age_s: float | None = None,
    ) -> None:
        ue, ids = _ues(ue)
        columns = _columns((remaining_bytes, deadline_s, link_bps), len(ids))
        # argmin and argmax stop at a NaN, and on short columns cost a third of what min and max do.
        plain = (
            not len(ids) or 0 <= columns.item(columns.argmin()) <= columns.item(columns.argmax()) <= LARGEST
        )
        number = checks.number
        time_s, slot_s = number("time_s", time_s), number("slot_s", slot_s, MIN_SLOT_S)
        capacity_bps, target_bps = number("capacity_bps", capacity_bps), number("target_bps", target_bps)
        fields = {
            "cell": checks.name("cell", cell),
            "time_s": time_s,
            "slot_s": slot_s,
            "capacity_bps": capacity_bps,
            "target_bps": target_bps,
            "load_bps": number("load_bps", load_bps),
            "ue": ue,
            "remaining_bytes": columns[0],
            "deadline_s": columns[1],
            "link_bps": columns[2],
            "managed_bps": None if managed_bps is None else number("managed_bps", managed_bps),
            "load_window_s": None
            if load_window_s is None
            else number("load_window_s", load_window_s, MIN_SLOT_S),
            "load_age_s": None if load_age_s is None else number("load_age_s", load_age_s),
            "_limits": (time_s, min(slot_s, LARGEST), min(capacity_bps, LARGEST), target_bps),
            "_ids": ids,
            "_columns": columns if plain else _bounded(columns),
        }
        object.__setattr__(self, "__dict__", fields)  # quicker than a frozen dataclass's way, field by field

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is made as any other state, so that its columns cannot be written to either."""
        return partial(CellState, **{name: getattr(self, name) for name in self.__dataclass_fields__}), ()


@dataclass(slots=True, eq=False)
class CellPlan:
    """What each row may do for one slot, in the order in which the rows were given.

    Attributes:
        ue: A copy of the state's column.
        qos: 0 is forced by a deadline, 1 to 3 are served in that order, and 4 holds, at rate 0.
        rate_bps: The rate to enforce.
        at_risk: The rows that will be late even so.
        source: `policy`, or `fallback` when the least-laxity rule had to answer.
    """

    ue: Ues
    qos: Levels
    rate_bps: Floats
    at_risk: Flags
    source: str


def _length(field: str, column: Any) -> int:
    if isinstance(column, np.ndarray):
        if column.ndim != 1:
            raise StateError(f"{field} has shape {column.shape}; it must be one value for each row")
    elif type(column) is not list and (
        isinstance(column, str | bytes | bytearray | dict | set) or not hasattr(column, "__len__")
    ):
        raise StateError(f"{field} is {checks.shown(column)}; it must be a list or an array")
    if len(column) > MAX_ROWS:
        raise LimitError(f"{field} has {len(column):,} rows; the limit is {MAX_ROWS:,}")
    return len(column)


def _columns(given: tuple[Any, Any, Any], rows: int) -> Floats:
    """The three columns as one array that cannot be written to."""
    parts = []
    for field, column in zip(COLUMNS, given, strict=True):
        if _length(field, column) != rows:
            raise StateError(
                f"{field} has {len(column):,} rows but ue has {rows:,}; columns must be of one length"
            )
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
            parts.append(column.astype(np.float64, copy=False).tobytes())
            continue
        try:  # quicker than NumPy, which would also take "7" and None
            parts.append(struct.pack(f"{rows}d", *column))
        except (struct.error, OverflowError, TypeError):
            numbers = (checks.number(f"{field}[{row}]", value, -math.inf) for row, value in enumerate(column))
            parts.append(struct.pack(f"{rows}d", *numbers))
    return np.ndarray((3, rows), np.float64, b"".join(parts))


def _bounded(columns: Floats) -> Floats:
    """The columns within ±`LARGEST`, or the error for the first value that cannot be right."""
    wrong = ~np.isfinite(columns)
    wrong[::2] |= columns[::2] < 0
    if wrong.any():
        column, row = np.argwhere(wrong)[0]
        checks.number(f"{COLUMNS[column]}[{row}]", float(columns[column, row]))
    return columns.clip(-LARGEST, LARGEST)


def _ues(column: Any) -> tuple[Ues, Ints]:
    """The UEs' names, and an integer for each that is the same in every slot and every process."""
    _length("ue", column)
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "i":
            ids = column.astype(np.int64)
            ids.setflags(write=False)
            return ids, ids
        column = column.tolist()
    try:
        return list(column), np.frombuffer(struct.pack(f"{len(column)}q", *column), np.int64)
    except (struct.error, TypeError):
        pass
    try:
        return list(column), np.fromiter(map(_ue_id, column), np.int64, len(column))
    except TypeError:  # the cache's, for a value that it cannot hash
        raise StateError(f"ue is {checks.shown(column)}; each must be text or a 64-bit integer") from None


@lru_cache(maxsize=2**15, typed=True)
def _ue_id(value: object) -> int:
    name = checks.name("ue", value)
    if isinstance(name, int) and name < 2**63:
        return name
    return int.from_bytes(blake2b(ascii(name).encode(), digest_size=8).digest(), signed=True)
