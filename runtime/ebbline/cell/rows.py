"""From a state's columns to a slot's rows, and from those rows to a plan's columns."""

from hashlib import blake2b

import numpy as np

from ebbline.cell.slot import Slot, arrange, new_link, new_row, new_slot
from ebbline.cell.state import LARGEST, CellPlan, CellState

_EXACT = 2.0**53
"""An integer under this is its own number. Any other name is hashed."""

_MAX_HASHED = 2**15
_hashed: dict[int | str, float] = {}


def slot_of(state: CellState) -> Slot:
    """The slot that `state` opens, as yet without its history."""
    remaining_bytes, deadline_s, link_bps = state.remaining_bytes, state.deadline_s, state.link_bps
    names = state.ue if isinstance(state.ue, list) else state.ue.tolist()
    rows, link = [], new_link(0.0, 0.0)
    for place, name in enumerate(names):
        ue, bps = ue_number(name), min(float(link_bps[place]), LARGEST)
        if place == 0 or ue != link.ue or bps < link.bps:
            link = new_link(ue, bps)
        due_s = max(-LARGEST, min(float(deadline_s[place]), LARGEST))
        rows.append(new_row(place, link, min(float(remaining_bytes[place]), LARGEST), due_s))
    arrange(rows)
    slot_s, capacity_bps = min(state.slot_s, LARGEST), min(state.capacity_bps, LARGEST)
    slot = new_slot(state.time_s, slot_s, capacity_bps, state.target_bps, rows)
    slot.state, slot.yields = state, state.yields
    return slot


def ue_number(name: int | str) -> float:
    """A number for a UE, which is the same in every slot and every process."""
    if type(name) is int:
        number = float(name)
        if abs(number) < _EXACT:
            return number
    known = _hashed.get(name)
    if known is None:
        if len(_hashed) >= _MAX_HASHED:
            _hashed.clear()
        digest = blake2b(ascii(name).encode(), digest_size=8).digest()
        known = _hashed[name] = float(int.from_bytes(digest, signed=True))
    return known


def plan_of(state: CellState, slot: Slot, source: str, background_bps: float | None) -> CellPlan:
    """The plan in `slot`, with its rows back in the state's order."""
    count = len(slot.rows)
    rate_bps = rates = np.empty(count)
    floor_bps = floors = np.empty(count)
    qos = levels = np.empty(count, np.uint8)
    at_risk = risks = np.empty(count, np.bool_)
    for row in slot.rows:
        rates[row.given], floors[row.given] = row.rate_bps, row.floor_bps
        levels[row.given], risks[row.given] = row.qos, row.at_risk
    return CellPlan(state.ue.copy(), qos, rate_bps, at_risk, source, floor_bps, background_bps)
