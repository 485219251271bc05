"""The guard's hard cases: rows that fit alone but not together, and rows that cannot be in time at all."""

import numpy as np

from ebbline.cell import allocator
from ebbline.cell.batch import Batch
from ebbline.cell.groups import ZERO, Groups, OneGroup, PerGroup, Runs
from ebbline.cell.state import Flags, Floats

OVERDUE_SHARE = 0.05
"""Overdue rows keep this share of their link and of the cell, so that they end some day."""


def lost_rows(batch: Batch, cell_bps: PerGroup, crowded: PerGroup) -> Flags:
    """The rows that cannot be in time: alone, behind their UE's earlier rows, or behind the cell's."""
    cells = batch.cells
    time_s = np.maximum(batch.deadline_s, ZERO) * (1 + 1e-9)
    link_bits = np.ceil(batch.link_bps * time_s)
    cell_bits = np.ceil(cells.spread(cell_bps) * time_s)
    lost: Flags = batch.bits > np.minimum(link_bits, cell_bits)
    if batch.ues is not None:
        lost |= _turned_away(batch.ues, batch.bits * ~lost, link_bits)
    if cells.any(crowded):
        by_size = cells.order(batch.bits)
        order = by_size[cells.order(time_s[by_size])]
        bits = batch.bits * (~lost & cells.spread(crowded))
        lost[order] |= _turned_away(cells, bits[order], cell_bits[order])
    return lost


def _turned_away(groups: Runs, bits: Floats, allowed_bits: Floats) -> Flags:
    """Admit rows in turn, each only if it fits behind those already admitted. A refusal makes room for the next."""
    refused = (groups.before(bits) + bits > allowed_bits) & (bits > ZERO)
    if np.count_nonzero(refused):
        rows = (groups.spread(groups.total(refused.astype(float))) * bits).nonzero()[0]
        sizes, turned = bits[rows], bytearray(len(rows))
        current, admitted = -1, 0.0
        turns = zip(
            groups.index[rows].tolist(), sizes.tolist(), (allowed_bits[rows] - sizes).tolist(), strict=True
        )
        for place, (group, size, room) in enumerate(turns):
            if group != current:
                current, admitted = group, 0.0
            if admitted > room:
                turned[place] = True
            else:
                admitted += size
        refused[rows] = np.frombuffer(turned, bool)
    return refused


def early_bps(batch: Batch, start_s: Floats, end_s: Floats, rate_bps: Floats, cell_bps: PerGroup) -> PerGroup:
    """What each cell must send in this slot so that the rest of its rows' schedules fit `cell_bps`.

    Row i sends at its rate from start_i to end_i, counted from the next slot. With D(t) the bits that all
    those schedules send by t, the cell is short of max over t of (D(t) − cell_bps · t), which is largest
    where a row starts or ends.
    """
    cells = batch.cells
    events = OneGroup(2 * cells.sizes) if isinstance(cells, OneGroup) else Groups(2 * cells.sizes)
    times_s, steps_bps = np.empty(2 * len(start_s)), np.ceil(rate_bps).repeat(2)
    times_s[::2], times_s[1::2] = np.maximum(start_s, ZERO), np.maximum(end_s, ZERO)
    steps_bps[1::2] *= -1.0
    order = events.order(times_s)
    times_s, steps_bps = times_s[order], steps_bps[order]
    sending_bps = events.before(steps_bps)  # zero at each cell's first event
    sent_bits = np.rint(sending_bps * (times_s - np.concatenate((times_s[:1], times_s[:-1]))))
    short_bits = events.largest(events.before(sent_bits) + sent_bits - events.spread(cell_bps) * times_s)
    return -(-short_bits // batch.slot_s)


def triage(
    batch: Batch,
    want_bps: Floats,
    must_bps: Floats,
    early_bps: PerGroup,
    lost: Flags,
    ending: Flags,
    free_bps: PerGroup,
) -> tuple[Floats, Floats]:
    """Each row's forced rate and what it could send beyond that, when links and the cell may not cover all.

    Claims are met in this order: the overdue rows' share; what savable rows must send; what they must send
    early for the cell's sake; an even pace for savable rows that lost ones would shut out; lost rows that are
    not yet due, whose bytes still count as in time; and overdue rows.
    """
    cells = batch.cells
    forced_bps = np.zeros(len(want_bps))
    link_bps = batch.link_bps
    cell_bps = cells.spread(free_bps)

    def claim(wish_bps: Floats, room_bps: PerGroup, by_laxity: bool = False) -> None:
        nonlocal forced_bps, link_bps, free_bps
        if not np.count_nonzero(wish_bps > ZERO):
            return
        rate_bps = batch.within_link(wish_bps, link_bps)
        if cells.any((total_bps := cells.total(rate_bps)) > room_bps):
            if by_laxity:
                fastest_bps = np.minimum(batch.link_bps, cell_bps) + 1e-3
                laxity_s = np.maximum(batch.deadline_s - batch.bits / fastest_bps, 0.0) + 1e-6
                order = cells.order(laxity_s * ~ending)
                rate_bps = allocator.in_order(cells, order, rate_bps, cells.spread(room_bps))[0]
            else:
                rate_bps = allocator.in_proportion(cells, rate_bps, room_bps)
            total_bps = cells.total(rate_bps)
        forced_bps = forced_bps + rate_bps
        link_bps = link_bps - batch.on_link(rate_bps)
        free_bps = free_bps - total_bps

    overdue = batch.deadline_s <= ZERO
    any_lost, any_overdue = np.count_nonzero(lost), np.count_nonzero(overdue)
    if any_overdue:
        claim(
            batch.within_link(want_bps * overdue, np.floor(link_bps * OVERDUE_SHARE)),
            free_bps * OVERDUE_SHARE,
        )

    savable = ~lost
    claim(must_bps * savable, free_bps, by_laxity=True)
    if cells.any(early_bps > 0):
        claim((want_bps - forced_bps) * savable, cells.least(early_bps, free_bps), by_laxity=True)

    if any_lost:
        lost_bps = (want_bps - forced_bps) * lost
        shut_out = (batch.on_link(lost_bps) > ZERO) | cells.spread(cells.total(lost_bps) > free_bps)
        pace_bps = np.minimum(np.ceil(batch.bits / np.maximum(batch.deadline_s, 1e-9)), want_bps)
        claim(np.maximum(pace_bps - forced_bps, ZERO) * (savable & shut_out), free_bps, by_laxity=True)
        claim(lost_bps * ~overdue, free_bps)
        if any_overdue:
            claim(lost_bps * overdue, free_bps)
    return forced_bps, batch.within_link(want_bps - forced_bps, link_bps)
