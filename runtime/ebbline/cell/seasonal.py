"""The seasonal rule: send now what would not fit later, at the least risk at which everything fits.

A risk is a number of usual jumps of the background to keep clear. At each, the profile says how much room is left
before each deadline. What is due by then, with the uploads still to come, may pass that room. The rule sends the
largest, over the risks, of the lesser of that shortfall and this slot's room. At the least risk it fills the room.
"""

from ebbline.cell.outlook import RISKS, expected_arrivals, in_bins, outlook_of
from ebbline.cell.slot import Slot

KNOWN_JUMP = 0.7
"""The coming slot is forecast from the last one too, so its risks count this share of a usual jump."""


def seasonal_room_bps(slot: Slot) -> float:
    """What to send in this slot. A cell without a profile is taken to stay as it is."""
    history, profile, outlook = slot.history, slot.profile, outlook_of(slot)
    level_bps, jump_bps = history.last, KNOWN_JUMP * history.jitter
    if profile.closed:
        start, end = in_bins(slot, slot.slot_s)
        stepped_bps = profile.capped.newest + outlook.step_bps(start, end, 1.0)
        level_bps = 0.5 * (stepped_bps + outlook.level.mean(start, end))
        jump_bps = KNOWN_JUMP * outlook.jump.mean(start, end)
    sent_bps = slot.target_bps - level_bps - RISKS[0] * jump_bps
    for risk in range(1, len(RISKS)):
        room_bps = slot.target_bps - level_bps - RISKS[risk] * jump_bps
        short_bps = _short_bits(slot, risk, max(room_bps, 0.0)) / slot.slot_s
        sent_bps = max(sent_bps, min(short_bps, room_bps))
        if short_bps <= room_bps:  # at a greater risk, the shortfall is smaller still
            break
    return sent_bps


def _short_bits(slot: Slot, risk: int, room_bps: float) -> float:
    """The most by which what is due by a deadline passes the later slots' room at that risk."""
    profile, room, start = slot.profile, outlook_of(slot).rooms[risk], in_bins(slot, slot.slot_s)[1]
    due_bits = short_bits = 0.0
    for row in slot.by_deadline:
        due_bits += row.bits
        later_s = max(row.deadline_s - slot.slot_s, 0.0)
        if profile.closed:
            room_bps = room.mean(start, max(in_bins(slot, row.deadline_s)[1], start + 1e-6))
        coming_bps = expected_arrivals(slot, later_s) * profile.due_share(later_s)
        short_bits = max(short_bits, due_bits + (coming_bps - room_bps) * later_s)
    return short_bits
