"""The outages that a cell has seen on its UEs' links."""

from math import exp
from typing import NamedTuple

from ebbline.cell.slot import Row, Slot

DOWN_BPS = 64e3
DOWN_SHARE = 0.05
"""A link is down while it reports nothing, or less than both this rate and this share of the pace that a row needed."""

FADE_S = 8 * 3600.0
"""An outage counts for 1/e as much after this long."""

MAX_LINKS = 10_000
"""The links with outages that one cell remembers. Past that, the one that has been up longest is forgotten."""


class Outage(NamedTuple):
    """One link's latest outage, and what all of them had shown by its end."""

    first_s: float
    """When the first began."""
    start_s: float
    end_s: float
    longest_s: float
    down_s: float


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
        if _is_down(row):
            now = past.copy() if now is past else now
            now[link.ue] = _extended(now.pop(link.ue, None), slot)
        if now and (outage := now.get(link.ue)):
            fade = _fade(slot.time_s - outage.end_s)
            watched_s = FADE_S * (1.0 - _fade(slot.time_s - outage.first_s))
            link.outage_s = fade * outage.longest_s
            link.down_share = min(fade * outage.down_s / (watched_s + link.outage_s + slot.slot_s), 0.9)
    if len(now) > MAX_LINKS:
        return dict(list(now.items())[-MAX_LINKS:])
    return now


def _is_down(row: Row) -> bool:
    bps = row.link.bps
    return bps == 0 or (
        bps < DOWN_BPS and row.tolerance_s > 0 and bps * row.tolerance_s < DOWN_SHARE * row.first_bits
    )


def _fade(age_s: float) -> float:
    return exp(-max(age_s, 0.0) / FADE_S)


def _extended(last: Outage | None, slot: Slot) -> Outage:
    """With one more slot down."""
    now_s, end_s = slot.time_s, slot.time_s + slot.slot_s
    if last is None:
        return Outage(now_s, now_s, end_s, slot.slot_s, slot.slot_s)
    start_s = last.start_s if now_s < last.end_s + slot.slot_s / 2 else now_s
    fade = _fade(end_s - last.end_s)
    longest_s = max(fade * last.longest_s, end_s - start_s)
    return Outage(last.first_s, start_s, end_s, longest_s, fade * last.down_s + slot.slot_s)
