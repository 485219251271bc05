"""The time that a cell's uploads can expect to lose to the rushes in its usual day.

While the background leaves half of what the waiting rows could use, the cell moves half as much, so an hour of
that counts as half an hour. The guard brings each deadline forward by what is lost before it.
"""

from ebbline.cell.outlook import Ahead, in_bins, outlook_of
from ebbline.cell.profile import BIN_S, DAY_BINS
from ebbline.cell.slot import Slot


def find_rushes(slot: Slot) -> None:
    """Set `rush_s` for the rows that have a rush before them."""
    history, outlook = slot.history, outlook_of(slot)
    if outlook.closed <= 0:
        return
    link, links_bps, last_s = None, 0.0, 0.0
    for row in slot.rows:
        last_s = max(last_s, row.deadline_s)
        if row.link is not link:
            link, links_bps = row.link, links_bps + row.link.bps
    usable_bps = min(links_bps, slot.capacity_bps - history.mean)
    if usable_bps <= 0:
        return
    bins = int(min(last_s / BIN_S + 2.0, DAY_BINS))  # those that any deadline lies in
    lost = None
    for place in range(bins):
        background_bps = outlook.background.mean(place, place + 1) + outlook.background_spread.mean(
            place, place + 1
        )
        share = min(1.0 - (slot.capacity_bps - background_bps) / usable_bps, 1.0)
        if lost is None and share > 0:
            lost = Ahead()
        if lost is not None:
            lost.put(place, max(share, 0.0))
    if lost is not None:
        for row in slot.rows:
            start, end = in_bins(slot, row.deadline_s)
            row.rush_s = max(row.deadline_s, 0.0) * lost.mean(start, end)
