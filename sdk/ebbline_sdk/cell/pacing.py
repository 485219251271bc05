"""Baselines that need no controller: each device paces itself, and knows nothing of the cell's load."""

from math import ceil, floor

from ebbline.arrays import Floats
from ebbline.cell.allocator import within_links
from ebbline.cell.slot import Slot


def pace_evenly(slot: Slot) -> None:
    """Send each row at the pace that just meets its deadline."""
    for row in slot.rows:
        pace_bps = row.want_bps if row.ending else min(ceil(row.bits / row.deadline_s), row.want_bps)
        row.wish_bps = max(pace_bps - row.rate_bps, 0.0)
    within_links(slot.rows)
    for row in slot.rows:
        row.grant(row.wish_bps)
        row.qos = 1


def pace_at_caps(slot: Slot, caps_bps: Floats) -> None:
    """Send each UE's rows at once, earliest deadline first, within its cap. The last cap is that of any later UE."""
    link, left_bps = None, 0.0
    for row in slot.rows:
        if row.link is not link:
            place = int(min(row.link.ue, len(caps_bps) - 1.0))
            link, left_bps = row.link, float(caps_bps[place])
        row.grant(floor(max(min(row.wish_bps, left_bps - row.rate_bps), 0.0)))
        row.qos, left_bps = 1, left_bps - row.rate_bps
