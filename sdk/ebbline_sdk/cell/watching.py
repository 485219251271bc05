"""The profile that a controller would have of a cell that it has watched for a while."""

from ebbline.arrays import Floats, Ints
from ebbline.cell.history import NO_HISTORY, observe
from ebbline.cell.profile import Profile
from ebbline.cell.slot import Slot, new_link, new_row


def watched(
    slot: Slot, background_bps: Floats, arrival: Ints, size_bytes: Floats, tolerance_s: Floats
) -> Profile:
    """Let `slot`, a cell's first, run through these backgrounds. The contents come in order of arrival.

    A profile does not depend on the plans, so each content is taken to leave in the slot of its arrival.
    """
    profile, history, link = Profile(), NO_HISTORY, new_link(0.0, 0.0)
    start_s, content = slot.time_s, 0
    for now in range(len(background_bps)):
        slot.time_s, slot.rows = start_s + now * slot.slot_s, []
        while content < len(arrival) and arrival[content] <= now:
            slot.rows.append(new_row(content, link, float(size_bytes[content]), float(tolerance_s[content])))
            content += 1
        sent_bps = history.backlog_bits / slot.slot_s
        slot.history = history = observe(history, slot, float(background_bps[now]), sent_bps, sent_bps)
        profile.see(slot)
    return profile
