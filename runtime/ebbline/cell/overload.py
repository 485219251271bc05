"""The guard's hard cases: rows that fit alone but not together, and rows that cannot be in time at all."""

from math import ceil, floor

from ebbline.cell.allocator import in_order, in_proportion, wished_bps, within_links
from ebbline.cell.slot import Row, Slot, sort

OVERDUE_SHARE = 0.05
"""Overdue rows keep this share of their link and of the cell, so that they end some day."""


def mark_lost(slot: Slot, cell_bps: float, crowded: bool) -> bool:
    """Put at risk the rows that cannot be in time: alone, behind their UE's earlier rows, or behind the cell's."""
    link, admitted, any_lost = None, 0.0, False
    for row in slot.rows:
        if row.link is not link:
            link, admitted = row.link, 0.0
        row.at_risk = row.bits > _carried(cell_bps, row) or not _fits(row, admitted, row.link.bps)
        admitted += 0.0 if row.at_risk else row.bits
        any_lost = any_lost or row.at_risk
    if crowded:
        turns, admitted = [row for row in slot.rows if not row.at_risk], 0.0
        for row in turns:
            row.rank = row.bits
        sort(turns)
        for row in turns:
            row.rank = max(row.deadline_s, 0.0)
        sort(turns)
        for row in turns:
            row.at_risk = not _fits(row, admitted, cell_bps)
            admitted += 0.0 if row.at_risk else row.bits
            any_lost = any_lost or row.at_risk
    return any_lost


def _carried(rate_bps: float, row: Row) -> float:
    return ceil(rate_bps * (max(row.deadline_s, 0.0) * (1 + 1e-9)))


def _fits(row: Row, admitted_bits: float, rate_bps: float) -> bool:
    return row.bits == 0 or admitted_bits + row.bits <= _carried(rate_bps, row)


def early_bps(slot: Slot, cell_bps: float) -> float:
    """What the cell must send in this slot so that the rest of its rows' schedules fit `cell_bps`.

    With D(t) the bits that all those schedules send by t, the cell is short of max over t of
    (D(t) − cell_bps · t), which is largest where a row ends.
    """
    starting, ending = slot.rows.copy(), slot.rows.copy()
    for row in starting:
        row.rank = row.start_s
    sort(starting)
    for row in ending:
        row.rank = row.end_s
    sort(ending)
    started, now_s, sending_bps, sent_bits, short_bits = 0, 0.0, 0.0, 0.0, 0.0
    for row in ending:
        while started < len(starting):
            other = starting[started]
            if other.start_s > row.end_s:
                break
            sent_bits += sending_bps * max(other.start_s - now_s, 0.0)
            now_s = max(now_s, other.start_s)
            sending_bps += ceil(other.usable_bps)
            started += 1
        sent_bits += sending_bps * max(row.end_s - now_s, 0.0)
        now_s = max(now_s, row.end_s)
        sending_bps -= ceil(row.usable_bps)
        short_bits = max(short_bits, sent_bits - cell_bps * now_s)
    return ceil(short_bits / slot.slot_s)


def triage(slot: Slot, early_bps: float) -> None:
    """Grant the floors, when links and the cell may not cover all.

    Claims are met in this order: the overdue rows' share; what savable rows must send; what they must send
    early for the cell's sake; an even pace for savable rows that lost ones would shut out; lost rows that are
    not yet due, whose bytes still count as in time; and overdue rows.
    """
    rows, free_bps = slot.rows, slot.free_bps
    for row in rows:
        row.link.left_bps = floor(row.link.bps * OVERDUE_SHARE)
        row.wish_bps = row.want_bps if row.deadline_s <= 0 else 0.0
    within_links(rows)
    for row in rows:
        row.link.left_bps = row.link.bps
        fastest_bps = min(row.link.bps, slot.free_bps) + 1e-3
        row.rank = 0.0 if row.ending else max(row.deadline_s - row.bits / fastest_bps, 0.0) + 1e-6
    free_bps -= in_proportion(rows, free_bps * OVERDUE_SHARE)

    for row in rows:
        row.wish_bps = row.floor_bps
    within_links(rows)
    free_bps -= in_order(rows, free_bps)
    for row in rows:
        row.wish_bps = 0.0 if row.at_risk else row.want_bps - row.rate_bps
    within_links(rows)
    free_bps -= in_order(rows, min(early_bps, free_bps))

    lost = [row for row in rows if row.at_risk and row.want_bps > row.rate_bps]
    for row in lost:
        row.wish_bps = row.want_bps - row.rate_bps
    shared = {row.link for row in lost}
    full = wished_bps(lost) > free_bps
    for row in rows:
        pace_bps = min(ceil(row.bits / max(row.deadline_s, 1e-9)), row.want_bps)
        shut_out = not row.at_risk and (full or row.link in shared)
        row.wish_bps = max(pace_bps - row.rate_bps, 0.0) if shut_out else 0.0
    within_links(rows)
    free_bps -= in_order(rows, free_bps)
    for overdue in (False, True):
        for row in rows:
            row.wish_bps = (
                row.want_bps - row.rate_bps if row.at_risk and (row.deadline_s <= 0) == overdue else 0.0
            )
        within_links(rows)
        free_bps -= in_proportion(rows, free_bps)

    for row in rows:
        row.floor_bps, row.wish_bps = row.rate_bps, row.want_bps - row.rate_bps
    within_links(rows)
    slot.forced_bps = slot.free_bps - free_bps
