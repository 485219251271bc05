"""The outages that a cell has seen on its UEs' links: slots in which a link was reported as zero."""

from typing import NamedTuple

from ebbline.cell.slot import Slot

REMEMBERED_S = 2 * 86400.0
"""A link that has stayed up this long is trusted again."""

MAX_LINKS = 10_000
"""The links with outages that one cell remembers. Past that, the one that has been up longest is forgotten."""

MAX_DOWN_SHARE = 0.9


class Outage(NamedTuple):
    """One link's latest outage, and what the earlier ones showed."""

    start_s: float
    end_s: float
    """When the last slot that reported it ends."""
    longest_s: float
    down_share: float
    """The share of the time from one outage's start to the next that the link was down, as a moving mean."""


Outages = dict[float, Outage]
"""By UE, with the latest last. It never changes once it is made."""


def observe_outages(past: Outages, slot: Slot) -> Outages:
    """The outages as `slot` opens. Each of its links is told how long and how often it may be down."""
    now, link = past, None
    for row in slot.rows:
        if row.link is link:
            continue
        link = row.link
        link.outage_s = link.down_share = 0.0
        if link.bps == 0:
            now = past.copy() if now is past else now
            now[link.ue] = _extended(now.pop(link.ue, None), slot)
        if now and (outage := now.get(link.ue)) and slot.time_s - outage.end_s < REMEMBERED_S:
            link.outage_s, link.down_share = outage.longest_s, outage.down_share
    if len(now) > MAX_LINKS:
        return dict(list(now.items())[-MAX_LINKS:])
    return now


def _extended(last: Outage | None, slot: Slot) -> Outage:
    start_s, end_s = slot.time_s, slot.time_s + slot.slot_s
    if last is None or start_s - last.end_s >= REMEMBERED_S:
        return Outage(start_s, end_s, slot.slot_s, 0.0)
    if start_s < last.end_s + slot.slot_s / 2:
        return last._replace(end_s=end_s, longest_s=max(last.longest_s, end_s - last.start_s))
    share = min((last.end_s - last.start_s) / max(start_s - last.start_s, slot.slot_s), MAX_DOWN_SHARE)
    return Outage(start_s, end_s, last.longest_s, (share + (last.down_share or share)) / 2)
