"""What a device tells the agent, and what it gets back."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from math import inf
from typing import Any

from ebbline import checks
from ebbline.errors import LimitError, StateError
from ebbline.limits import MAX_NAME_CHARS, MAX_ROWS

ACTIONS = ("idle", "cellular", "wifi")

LARGEST = 1e18
"""Any size, deadline or rate above this counts as this, so that no sum or product of them overflows."""

MAX_PRIORITY = 2**31


@dataclass(slots=True, kw_only=True)
class HandsetState:
    """One device at one moment. It is checked when it is made; to change one, make another.

    Attributes:
        remaining_bytes: What is left of one transfer, or a list with a value for each of several.
        deadline_s: When each is due, from now. Zero or less is overdue.
        cellular_bps: The rate last seen. 0 is no link, and None a link that is up but not measured.
        wifi_bps: The same for Wi-Fi.
        device: With `time_s`, lets the agent remember this device's links and progress.
        time_s: Now, on any clock that keeps running. With seconds since 1970, the agent also learns at what
            times of the day and week the device has Wi-Fi.
        cellular_budget_bytes: Metered bytes that may still be spent. It wins over a deadline.
        wifi_metered: Wi-Fi costs as cellular does, and counts against the budget.
        low_power: Send only what deadlines force.
        budget_renews_s: How long the budget has to last, from now.
        priority: An integer for each transfer. When not all can be served, higher numbers are given up first.
        cellular_metered: False if cellular costs as Wi-Fi does, and does not count against the budget.
        cell_room_bps: What the cell could carry for this device now without passing its target.
        sizes_bytes, deadlines_s: The transfers as two lists, however they were given.
    """

    remaining_bytes: float | Sequence[float]
    deadline_s: float | Sequence[float]
    cellular_bps: float | None
    wifi_bps: float | None
    device: str | int | None = None
    time_s: float | None = None
    cellular_budget_bytes: float | None = None
    wifi_metered: bool = False
    low_power: bool = False
    budget_renews_s: float | None = None
    priority: int | Sequence[int] | None = None
    cellular_metered: bool = True
    cell_room_bps: float | None = None
    sizes_bytes: list[float] = field(init=False, repr=False, compare=False)
    deadlines_s: list[float] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # A float in range, which is nearly every value, is let through without a call.
        size, due = self.remaining_bytes, self.deadline_s
        cellular, wifi = self.cellular_bps, self.wifi_bps
        if type(size) is float and type(due) is float and size >= 0.0 and due >= 0.0 and size + due < LARGEST:
            self.sizes_bytes, self.deadlines_s = [size], [due]
        else:
            self.remaining_bytes, self.sizes_bytes = _column("remaining_bytes", size, 0.0)
            self.deadline_s, self.deadlines_s = _column("deadline_s", due, -inf)
            _one_each("deadline_s", self.deadlines_s, self.sizes_bytes)
        if self.priority is not None:
            self.priority = _priority(self.priority, self.sizes_bytes)
        if not (type(cellular) is float and 0.0 <= cellular < LARGEST) and cellular is not None:
            self.cellular_bps = _bounded("cellular_bps", cellular)
        if not (type(wifi) is float and 0.0 <= wifi < LARGEST) and wifi is not None:
            self.wifi_bps = _bounded("wifi_bps", wifi)
        device, time_s = self.device, self.time_s
        if device is not None and not (type(device) is str and len(device) <= MAX_NAME_CHARS):
            self.device = checks.name("device", device)
        if time_s is not None and not (type(time_s) is float and 0.0 <= time_s < inf):
            self.time_s = checks.number("time_s", time_s)
        if self.cellular_budget_bytes is not None:
            self.cellular_budget_bytes = _bounded("cellular_budget_bytes", self.cellular_budget_bytes)
        if self.wifi_metered is not False:
            self.wifi_metered = checks.flag("wifi_metered", self.wifi_metered)
        if self.low_power is not False:
            self.low_power = checks.flag("low_power", self.low_power)
        if self.budget_renews_s is not None:
            self.budget_renews_s = _bounded("budget_renews_s", self.budget_renews_s)
        if self.cellular_metered is not True:
            unsaid = self.cellular_metered is None
            self.cellular_metered = unsaid or checks.flag("cellular_metered", self.cellular_metered)
        if self.cell_room_bps is not None:
            self.cell_room_bps = _bounded("cell_room_bps", self.cell_room_bps)

    def priority_of(self, row: int) -> int:
        """One transfer's priority, which is 0 if none was given."""
        priority = self.priority or 0
        return priority if isinstance(priority, int) else priority[row]


@dataclass(slots=True)
class HandsetChoice:
    """What the device should do now.

    Attributes:
        action: `idle`, `cellular` or `wifi`.
        transfer: The index of the transfer to send, or None when idle.
        at_risk: For each transfer, whether it will be late if the links and the budget stay as they are.
        reason: Why, as one of the tokens in docs/handset.md.
        recheck_s: How long this holds. Ask again sooner if a link or the list of transfers changes.
    """

    action: str
    transfer: int | None
    at_risk: list[bool]
    reason: str
    recheck_s: float


def _is_column(name: str, values: Any) -> bool:
    """Whether `values` has a value for each transfer, or is a single value."""
    if type(values) is not list and (
        not hasattr(values, "__len__")
        or getattr(values, "ndim", 1) != 1
        or isinstance(values, str | bytes | bytearray | Mapping | Set)
    ):
        return False
    if len(values) > MAX_ROWS:
        raise LimitError(f"{name} has {len(values):,} transfers; the limit is {MAX_ROWS:,}")
    return True


def _one_each(name: str, values: Sequence[object], sizes: list[float]) -> None:
    if len(values) != len(sizes):
        raise StateError(
            f"{name} has {len(values):,} values but remaining_bytes has {len(sizes):,}; "
            "there must be one of each for every transfer"
        )


def _priority(values: Any, sizes: list[float]) -> int | list[int]:
    if not _is_column("priority", values):
        return _integer("priority", values)
    _one_each("priority", values, sizes)
    plain = all(type(value) is int and abs(value) <= MAX_PRIORITY for value in values)
    if plain:
        return list(values)
    return [_integer(f"priority[{row}]", value) for row, value in enumerate(values)]


def _integer(name: str, value: object) -> int:
    number = checks.number(name, value, -inf)
    if not number.is_integer() or abs(number) > MAX_PRIORITY:
        raise StateError(f"{name} is {checks.shown(value)}; it must be a 32-bit integer")
    return int(number)


def _column(name: str, values: Any, least: float) -> tuple[float | list[float], list[float]]:
    """One value or several as floats: in the form that was given, and as a list."""
    if not _is_column(name, values):
        value = _bounded(name, values, least)
        return value, [value]
    column: list[float] = []
    for value in values:
        plain = (type(value) is float or type(value) is int) and 0.0 <= value < LARGEST
        column.append(float(value) if plain else _bounded(f"{name}[{len(column)}]", value, least))
    return column, column


def _bounded(name: str, value: object, least: float = 0.0) -> float:
    if (type(value) is float or type(value) is int) and 0.0 <= value < LARGEST:
        return float(value)
    return max(-LARGEST, min(checks.number(name, value, least), LARGEST))
