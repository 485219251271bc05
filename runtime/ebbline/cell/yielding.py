"""Plans for an enforcer that yields: it gives uploads what the background leaves, as the background leaves it.

Such a plan guesses no background. Every row may take all that its link allows, and the levels say who goes first.
"""

from ebbline.cell.slot import Slot, sort

FIRST_LEVEL = 0.35
SECOND_LEVEL = 1.2
"""Rows get level 1 until their rates fill the first share of the last slot's room, and level 2 up to the second.
The room then nearly always runs out among the rows that can wait longest.

The first is well under a half. A shaper knows a link only by the rate that it has let through, so two rows that
shared the room would go on looking small enough to share it.
"""


def by_level(slot: Slot) -> None:
    """Grant every wish, and give levels by least laxity."""
    history, turns = slot.history, slot.rows.copy()
    room_bps = slot.target_bps - history.last
    for row in turns:
        row.rank = row.wait_s
    sort(turns)
    ahead_bps = 0.0
    for row in turns:
        if ahead_bps <= max(FIRST_LEVEL * room_bps, 0.0):
            row.qos = 1
        elif ahead_bps < SECOND_LEVEL * room_bps:
            row.qos = 2
        else:
            row.qos = 3
        row.grant(row.wish_bps)
        ahead_bps += row.rate_bps
