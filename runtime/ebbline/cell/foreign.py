"""A user's own policy: any object with `decide(state)`, which may raise or answer nonsense."""

from dataclasses import replace
from hashlib import sha256
from math import ceil
from typing import Any

import numpy as np

from ebbline.arrays import Floats
from ebbline.cell.allocator import HOLD, in_proportion, wished_bps, within_links
from ebbline.cell.core import CellPolicy
from ebbline.cell.slot import Slot
from ebbline.cell.state import CellState, Levels
from ebbline.checks import shown
from ebbline.errors import PolicyError


class Foreign(CellPolicy):
    """Follows the object's plan as far as the guard allows. The object is asked once about each state."""

    batched = False

    def __init__(self, policy: Any) -> None:
        self._policy = policy
        self.name = f"{type(policy).__module__}:{type(policy).__qualname__}"
        self.sha256 = sha256(self.name.encode()).hexdigest()
        self.info = {"kind": "cell", "method": f"object: {self.name}"}

    def propose(self, slots: list[Slot]) -> None:
        for slot in slots:
            self.order(slot)

    def order(self, slot: Slot) -> None:
        answer = self._policy.decide(replace(slot.state))  # a copy, since a list of UEs can be changed
        rate_bps, floor_bps, qos = read_plan(slot.state, answer)
        if slot.yields:
            _wish(slot, np.minimum(floor_bps, rate_bps))
            in_proportion(slot.rows, slot.free_bps - slot.forced_bps)
            for row in slot.rows:
                row.floor_bps = row.rate_bps
        _wish(slot, rate_bps)
        in_proportion(slot.rows, wished_bps(slot.rows) if slot.yields else slot.free_bps - slot.forced_bps)
        for row in slot.rows:
            row.qos = min(max(int(qos[row.given]), 1), HOLD - 1)


def _wish(slot: Slot, rate_bps: Floats) -> None:
    for row in slot.rows:
        row.wish_bps = max(ceil(min(rate_bps[row.given], row.want_bps)) - row.rate_bps, 0.0)
    within_links(slot.rows)


def read_plan(state: CellState, answer: Any) -> tuple[Floats, Floats, Levels]:
    """The rates, floors and levels of a plan, or of bare rates. Without levels, the rows that have no rate hold."""
    rate_bps = _rates(state, "rate_bps", getattr(answer, "rate_bps", answer))
    floors = getattr(answer, "floor_bps", None)
    floor_bps = 0 * rate_bps if floors is None else _rates(state, "floor_bps", floors)
    if getattr(answer, "qos", None) is None:
        return rate_bps, floor_bps, np.where(rate_bps > 0, np.uint8(1), np.uint8(HOLD))
    qos = _column(state, "qos", answer.qos)
    if len(wrong := (qos != np.minimum(np.abs(qos), HOLD).round()).nonzero()[0]):
        raise _refusal(state, f"qos[{wrong[0]}] is {qos[wrong[0]]:g}", f"a level from 0 to {HOLD}")
    return rate_bps, floor_bps, qos.astype(np.uint8)


def _rates(state: CellState, field: str, given: Any) -> Floats:
    rate_bps = _column(state, field, given)
    if len(wrong := (~(np.isfinite(rate_bps) & (rate_bps >= 0))).nonzero()[0]):
        raise _refusal(state, f"{field}[{wrong[0]}] is {rate_bps[wrong[0]]:g}", "a finite rate ≥ 0")
    return rate_bps


def _column(state: CellState, field: str, given: Any) -> Floats:
    try:
        column = np.asarray(given)
        column = column.astype(float, casting="unsafe" if column.dtype == object else "same_kind")
    except (TypeError, ValueError, OverflowError, RuntimeError):  # torch's, for a tensor with a gradient
        column = np.empty(())
    if column.shape == state.deadline_s.shape:
        return column
    found = f"has shape {column.shape}" if column.ndim else f"is {shown(given)}"
    raise _refusal(state, f"{field} {found}", f"a list or array of {len(state.ue)}, one for each row")


def _refusal(state: CellState, found: str, expected: str) -> PolicyError:
    return PolicyError(f"in its plan at time_s {state.time_s:.12g}, {found}; expected {expected}")
