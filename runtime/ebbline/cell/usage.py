"""How much of a reported load was managed. Devices do not always use a grant, so their rows have to show it."""

from ebbline.cell import ledger
from ebbline.cell.history import NO_HISTORY, observe
from ebbline.cell.past import Past, recognise, sent_since
from ebbline.cell.slot import Slot
from ebbline.cell.state import CellState

OVER_TARGET = 1.02
"""A load above this share of the target shows that an enforcer which yields had no room to give."""


def follow(state: CellState, slot: Slot, past: Past | None) -> ledger.Ledger:
    """Give `slot` its history, by splitting the state's load into background and managed. Returns the cell's ledger."""
    managed_bps, entries = state.managed_bps, () if past is None else past.ledger
    granted_bps = sent_bps = 0.0
    if past is not None:
        recognise(past, slot)
    if past is not None and slot.time_s > past.time_s:
        granted_bps, elapsed_s = past.granted_bps, slot.time_s - past.time_s
        window_s, age_s = state.load_window_s or state.slot_s, state.load_age_s or 0.0
        roomless = slot.yields and state.load_bps > OVER_TARGET * slot.target_bps
        delayed = age_s > 0 or window_s != state.slot_s
        sent_bps = (
            sent_since(past, slot, roomless) / elapsed_s if managed_bps is None or delayed else managed_bps
        )
        sent_bps = min(sent_bps, slot.capacity_bps)
        if entries or delayed:
            entries = entries or ((past.time_s, 0.0),)
            entries = ledger.entered(entries, slot.time_s, sent_bps * elapsed_s, window_s + age_s)
            if managed_bps is None:
                managed_bps = ledger.mean_bps(entries, slot.time_s - age_s, window_s)
    load_bps = min(state.load_bps, slot.capacity_bps)
    background_bps = max(load_bps - (sent_bps if managed_bps is None else managed_bps), 0.0)
    before = NO_HISTORY if past is None else past.history
    slot.history = observe(before, slot, background_bps, granted_bps, sent_bps)
    return entries
