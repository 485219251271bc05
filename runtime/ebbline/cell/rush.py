"""The time that a cell's uploads can expect to lose to the rushes in its usual day.

While the background leaves half of what the waiting rows could use, the cell moves half as much, so an hour of
that counts as half an hour. The guard brings each deadline forward by what is lost before it.
"""

from ebbline.cell.outlook import Ahead, in_bins, outlook_of
from ebbline.cell.profile import BIN_S, DAY_BINS
from ebbline.cell.slot import Slot


def find_rushes(slot: Slot) -> bool:
    """Set `rush_s` for the rows that have a rush before them, and say whether any has."""
    outlook = outlook_of(slot)
    if outlook.closed <= 0 or not slot.rows:
        return False
    usable_bps, last = _usable_bps(slot), slot.by_deadline[-1]
    lost = None
    for place in range(int(min(max(last.deadline_s, 0.0) / BIN_S + 2.0, DAY_BINS))):
        usual_bps = outlook.background.mean(place, place + 1)
        free_bps = slot.capacity_bps - usual_bps - outlook.background_spread.mean(place, place + 1)
        if lost is None and free_bps < usable_bps:
            lost = Ahead()
        if lost is not None:
            lost.put(place, min(max(1.0 - free_bps / usable_bps, 0.0), 1.0))
    if lost is None:
        return False
    for row in slot.rows:
        start, end = in_bins(slot, row.deadline_s)
        row.rush_s = max(row.deadline_s, 0.0) * lost.mean(start, end)
    return True


def flag_overrun(slot: Slot) -> None:
    """Put at risk the rows that the usual rushes leave no time for. They are still served, as today may be quieter."""
    usable_bps, due_bits = _usable_bps(slot), 0.0
    for row in slot.by_deadline:
        if row.at_risk or row.bits == 0:
            continue
        if row.rush_s > BIN_S and due_bits + row.bits > usable_bps * (row.deadline_s - row.rush_s + BIN_S):
            row.at_risk = True
        else:
            due_bits += row.bits


def _usable_bps(slot: Slot) -> float:
    """What the waiting rows could use of the cell as it is now."""
    history, link, links_bps = slot.history, None, 0.0
    for row in slot.rows:
        if row.link is not link:
            link, links_bps = row.link, links_bps + row.link.bps
    return max(min(links_bps, slot.capacity_bps - history.mean), 1.0)
