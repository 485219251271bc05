"""What each device claims of a cell: the pace that its uploads needed when they came.

So no device is held to blame for having been kept waiting.
"""

from math import ceil

from ebbline.cell.allocator import fair_level, in_order, wished_bps, within_links
from ebbline.cell.slot import Row, Slot

_INSTANT_S = 1e-9


def find_claims(slot: Slot) -> list[Row]:
    """Give each link its `claim_bps`, and return a row of each."""
    link, devices = None, []
    claimed_bits = age_s = 0.0
    for row in slot.rows:
        if row.link is not link:
            link, claimed_bits, age_s = row.link, 0.0, 0.0
            row.link.claim_bps = 0.0
            devices.append(row)
        if not row.at_risk:
            claimed_bits += row.first_bits
            age_s = max(age_s, _age_s(row))
            together_bps = claimed_bits / max(row.deadline_s + age_s, _INSTANT_S)
            alone_bps = row.first_bits / max(row.tolerance_s, _INSTANT_S)
            row.link.claim_bps = max(row.link.claim_bps, together_bps, alone_bps)
    return devices


def fair_bps(devices: list[Row], cell_bps: float) -> float:
    """The max-min fair share of the cell among the devices' claims."""
    for row in devices:
        row.rank = row.link.claim_bps
    return fair_level(devices, cell_bps)


def protect(slot: Slot) -> None:
    """While claims exceed the cell and greedy ones keep coming, pace evenly each device that is within an equal share.

    Newcomers would otherwise be let in until such a device had no slack at all. Rows that came together need no
    such protection, for the guard sees all that they ask.
    """
    history, claimed_bps = slot.history, 0.0
    for row in slot.rows:
        if not row.at_risk:
            claimed_bps += row.first_bits / max(row.tolerance_s, _INSTANT_S)
    if claimed_bps <= slot.free_bps:
        return
    share_bps = slot.free_bps / len(find_claims(slot))
    newest_s, oldest_s = 1e30, 0.0
    for row in slot.rows:
        if row.link.claim_bps > share_bps:
            newest_s = min(newest_s, _age_s(row))
        oldest_s = max(oldest_s, _age_s(row))
    if history.offered < share_bps or oldest_s < newest_s + 2.0 * slot.slot_s:
        return
    modest = [row for row in slot.rows if not row.at_risk and row.link.claim_bps <= share_bps]
    for row in modest:
        row.wish_bps = min(ceil(row.bits / max(row.edge_s - slot.slot_s, _INSTANT_S)), row.want_bps)
        row.rank = row.link.claim_bps
    within_links(modest)
    if wished_bps(modest) <= slot.free_bps:  # if not, even paces would shut out the one that is due first
        slot.forced_bps += in_order(modest, slot.free_bps)


def _age_s(row: Row) -> float:
    return row.tolerance_s - row.deadline_s
