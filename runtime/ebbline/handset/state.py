"""What a device tells the agent, and what it gets back."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from math import inf
from typing import Any

from ebbline import checks
from ebbline.errors import LimitError, StateError
from ebbline.limits import MAX_NAME_CHARS, MAX_ROWS

LARGEST = 1e18
"""Any size, deadline or rate above this counts as this, so that no sum or product of them overflows."""


@dataclass(slots=True, kw_only=True)
class HandsetState:
    """One device at one moment. It is checked when it is made; to change one, make another.

    Attributes:
        remaining_bytes: What is left of one transfer, or a list with a value for each of several.
        deadline_s: When each is due, from now. Zero or less is overdue.
        cellular_bps: The rate last seen. 0 is no link, and None a link that is up but not measured.
        wifi_bps: The same for Wi-Fi.
        device: With `time_s`, lets the agent remember this device's links and progress.
        time_s: Now, on any clock that keeps running.
        cellular_budget_bytes: Metered bytes that may still be spent. It wins over a deadline.
        wifi_metered: Wi-Fi costs as cellular does, and counts against the budget.
        low_power: Send only what deadlines force.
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
    _sizes: list[float] = field(init=False, repr=False, compare=False)
    _deadlines: list[float] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # A float in range, which is nearly every value, is let through without a call.
        size, due, cellular, wifi = self.remaining_bytes, self.deadline_s, self.cellular_bps, self.wifi_bps
        if type(size) is float and type(due) is float and 0.0 <= size < LARGEST and -LARGEST < due < LARGEST:
            self._sizes, self._deadlines = [size], [due]
        else:
            self.remaining_bytes, self._sizes = _column("remaining_bytes", size, 0.0)
            self.deadline_s, self._deadlines = _column("deadline_s", due, -inf)
            if len(self._sizes) != len(self._deadlines):
                raise StateError(
                    f"deadline_s has {len(self._deadlines):,} values but remaining_bytes has "
                    f"{len(self._sizes):,}; there must be one of each for every transfer"
                )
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
            self.wifi_metered = _flag("wifi_metered", self.wifi_metered)
        if self.low_power is not False:
            self.low_power = _flag("low_power", self.low_power)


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


def _column(name: str, values: Any, least: float) -> tuple[float | list[float], list[float]]:
    """One value or several as floats: in the form that was given, and as a list."""
    if type(values) is not list and (
        not hasattr(values, "__len__")
        or getattr(values, "ndim", 1) != 1
        or isinstance(values, str | bytes | bytearray | Mapping | Set)
    ):
        value = _bounded(name, values, least)
        return value, [value]
    if len(values) > MAX_ROWS:
        raise LimitError(f"{name} has {len(values):,} transfers; the limit is {MAX_ROWS:,}")
    column: list[float] = []
    for value in values:
        plain = (type(value) is float or type(value) is int) and 0.0 <= value < LARGEST
        column.append(float(value) if plain else _bounded(f"{name}[{len(column)}]", value, least))
    return column, column


def _bounded(name: str, value: object, least: float = 0.0) -> float:
    if (type(value) is float or type(value) is int) and 0.0 <= value < LARGEST:
        return float(value)
    return max(-LARGEST, min(checks.number(name, value, least), LARGEST))


def _flag(name: str, value: Any) -> bool:
    if value is not None and (hasattr(value, "__len__") or value not in (0, 1)):
        raise StateError(f"{name} is {checks.shown(value)}; it must be true or false")
    return bool(value)
