"""What a cell tells the controller each slot, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbline.arrays import Flags, Floats, Ints
from ebbline.cell.columns import numbers, ue_names
from ebbline.checks import flag, name, number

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
        yields: Whether the enforcer gives out the room that the background leaves in this same slot.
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
    yields: bool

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
        yields: bool = False,
    ) -> None:
        ue = ue_names(ue)
        fields = {
            "cell": name("cell", cell),
            "time_s": number("time_s", time_s),
            "slot_s": number("slot_s", slot_s, MIN_SLOT_S),
            "capacity_bps": number("capacity_bps", capacity_bps),
            "target_bps": number("target_bps", target_bps),
            "load_bps": number("load_bps", load_bps),
            "ue": ue,
            "remaining_bytes": numbers("remaining_bytes", remaining_bytes, len(ue), negative=False),
            "deadline_s": numbers("deadline_s", deadline_s, len(ue), negative=True),
            "link_bps": numbers("link_bps", link_bps, len(ue), negative=False),
            "managed_bps": None if managed_bps is None else number("managed_bps", managed_bps),
            "load_window_s": None
            if load_window_s is None
            else number("load_window_s", load_window_s, MIN_SLOT_S),
            "load_age_s": None if load_age_s is None else number("load_age_s", load_age_s),
            "yields": flag("yields", yields),
        }
        object.__setattr__(self, "__dict__", fields)  # quicker than a frozen dataclass's way, field by field

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is made as any other state, so that its columns cannot be written to either."""
        return partial(CellState, **{key: getattr(self, key) for key in self.__dataclass_fields__}), ()


@dataclass(slots=True, eq=False)
class CellPlan:
    """What each row may do for one slot, in the order in which the rows were given.

    Attributes:
        ue: A copy of the state's column.
        qos: 0 is forced by a deadline, 1 to 3 are served in that order, and 4 holds, at rate 0.
        rate_bps: The rate to enforce. If the state `yields`, the most that the row may take.
        at_risk: The rows that will be late even so.
        source: `policy`, or `fallback` when the least-laxity rule had to answer.
        floor_bps: The part of `rate_bps` that deadlines force. A plan that is made without it has all of level 0.
        background_bps: The load that no plan asked for, as this state showed it. None for a state that is older
            than the last, or a first one whose load cannot be split; and over the wire.
    """

    ue: Ues
    qos: Levels
    rate_bps: Floats
    at_risk: Flags
    source: str
    floor_bps: Floats = None  # type: ignore[assignment]
    background_bps: float | None = None

    def __post_init__(self) -> None:
        if self.floor_bps is None:
            self.floor_bps = np.where(np.equal(self.qos, 0), self.rate_bps, 0.0)
