"""Ways to share some room among rows, by their `wish_bps`. Grants are whole, and never add up to more."""

from math import floor

from ebbline.cell.slot import Row, sort

FORCED = 0
HOLD = 4
"""The QoS levels at either end. Levels 1 to 3 are served in that order."""


def in_order(rows: list[Row], room_bps: float) -> float:
    """Serve rows by `rank` until the room is used, and say how much was granted."""
    turns = [row for row in rows if row.wish_bps > 0]
    sort(turns)
    ahead_bps = granted_bps = 0.0
    for row in turns:
        wish_bps = row.wish_bps
        granted_bps += serve(row, ahead_bps, room_bps)
        ahead_bps += wish_bps
    return granted_bps


def serve(row: Row, ahead_bps: float, room_bps: float) -> float:
    """Grant a row what those ahead of it leave of the room. Its level says in which third its turn came."""
    room_bps = floor(room_bps)
    extra_bps = min(max(room_bps - ahead_bps, 0.0), row.wish_bps)
    row.grant(extra_bps)
    row.qos = int(min(3.0 * ahead_bps / max(room_bps, 1.0) + 1.0, 3.0))
    return extra_bps


def equally(rows: list[Row], room_bps: float) -> float:
    """Max-min fair shares: every row gets its wish or one common rate, whichever is less."""
    for row in rows:
        row.rank = row.wish_bps
    common_bps, granted_bps = fair_level(rows, room_bps), 0.0
    for row in rows:
        extra_bps = min(row.wish_bps, floor(common_bps))
        row.grant(extra_bps)
        granted_bps += extra_bps
    return granted_bps


def fair_level(rows: list[Row], room_bps: float) -> float:
    """The common rate of max-min fair shares, where each row asks for its `rank`."""
    ascending = rows.copy()
    sort(ascending)
    common_bps, sharing = 0.0, len(rows)
    for row in ascending:
        common_bps = max(common_bps, room_bps / sharing)
        room_bps -= row.rank
        sharing -= 1
    return common_bps


def in_proportion(rows: list[Row], room_bps: float) -> float:
    """Every wish, shrunk by the same factor if they do not all fit."""
    share = min(max(room_bps, 0.0) / max(wished_bps(rows), 1.0), 1.0)
    granted_bps = 0.0
    for row in rows:
        extra_bps = floor(row.wish_bps * share)
        row.grant(extra_bps)
        granted_bps += extra_bps
    return granted_bps


def wished_bps(rows: list[Row]) -> float:
    total_bps = 0.0
    for row in rows:
        total_bps += row.wish_bps
    return total_bps


def within_links(rows: list[Row]) -> None:
    """Cut wishes to what is left of each link, earliest deadline first. The rows are in their slot's order."""
    link, left_bps = None, 0.0
    for row in rows:
        if row.link is not link:
            link, left_bps = row.link, row.link.left_bps
        row.wish_bps = min(row.wish_bps, left_bps)
        left_bps -= row.wish_bps
