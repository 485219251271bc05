"""What a cell's past slots say about its background and its devices, in a few running figures."""

from typing import NamedTuple

from ebbline.cell.batch import Batch
from ebbline.cell.groups import PerGroup

FIRST_SWING = 0.25
"""Until the background has been seen to move, it is taken to swing by this share of itself."""

FIRST_FADING, LEAST_FADING = 0.3, 0.05
"""Links are taken to fade by 30% until they have been seen to hold steady, and never by less than 5%."""

_STRIDE = 7919  # a prime, so that every row's UE gets its turn to be watched

NOISE = 1e-5
"""A background below this share of the target is rounding, not traffic."""

MAX_SPILL = 0.02
"""A share of the target. More than this is not delay on the path, but devices that ignore their plans."""

MAX_SHORTFALL = 0.5
"""Devices that send less than half of their grants are broken, and starting earlier still would not help."""


class History(NamedTuple):
    """Rates are in bit/s. A moving mean with weight w is a plain mean until it has seen 1/w slots."""

    slots: PerGroup = 0.0
    last: PerGroup = 0.0
    """The background, the load that no plan asked for, in the newest slot."""
    second: PerGroup = 0.0
    third: PerGroup = 0.0
    mean: PerGroup = 0.0
    """Its moving mean, with weight 0.3; the three below have 0.1, 0.025 and 0.004."""
    slow: PerGroup = 0.0
    slower: PerGroup = 0.0
    slowest: PerGroup = 0.0
    swing: PerGroup = 0.0
    """The moving mean (0.15) of its distance from `mean`; `slow_swing` has 0.025."""
    slow_swing: PerGroup = 0.0
    jitter: PerGroup = 0.0
    """The moving mean (0.025) of its change from one slot to the next."""
    trough: PerGroup = 0.0
    """Its recent least, which creeps back up; `low` does so faster, and `peak` creeps down."""
    low: PerGroup = 0.0
    peak: PerGroup = 0.0
    room: PerGroup = 0.0
    """The moving mean (0.1) of what it leaves of the target; `slow_room` has 0.01."""
    slow_room: PerGroup = 0.0
    busy: PerGroup = 0.0
    """The share (0.004) of slots in which it leaves nothing."""
    backlog_bits: PerGroup = 0.0
    offered: PerGroup = 0.0
    """The moving mean (0.01) of the rate at which managed traffic arrives."""
    sent: PerGroup = 0.0
    """The managed traffic of the newest slot."""
    granted: PerGroup = 0.0
    """Fading sums of what plans allowed, and of what devices sent of it."""
    used: PerGroup = 0.0
    shortfall: PerGroup = 0.0
    """The share of their grants that devices do not use."""
    spill: PerGroup = 0.0
    """The most by which devices have lately exceeded a plan, as bytes in flight make them do."""
    fading: PerGroup = 0.0
    """The share by which links have lately been seen to fall short of their reports.

    Each slot, one UE is watched into the next. A large change counts at once and is slowly forgotten.
    """
    watched_ue: PerGroup = 0.0
    watched_link: PerGroup = 0.0

    @classmethod
    def blank(cls, batch: Batch) -> "History":
        """The history of a batch's cells before their first slot."""
        return cls._make([0.0 * batch.slot_s] * len(cls._fields))


NO_HISTORY = History()
"""That of one cell before its first slot."""


def observe(
    past: History, batch: Batch, background_bps: PerGroup, granted_bps: PerGroup, sent_bps: PerGroup
) -> History:
    """The history one slot on, given that slot's background, what its plan allowed and what was sent."""
    cells = batch.cells
    least, most = cells.least, cells.most
    now = background_bps * (background_bps > NOISE * batch.target_bps)
    fresh = past.slots == 0
    opening = fresh * now
    slots = past.slots + 1.0
    plain = 1.0 / slots
    slower = most(plain, 0.025)
    distance = abs(now - past.mean) - opening * (1 - FIRST_SWING)
    change = abs(now - past.last) - opening * (1 - FIRST_SWING)
    room = most(batch.target_bps - now, 0.0)
    backlog_bits = cells.total(batch.bits)
    arrived = (1 - fresh) * most((backlog_bits - past.backlog_bits) / batch.slot_s + sent_bps, 0.0)
    granted = 0.95 * past.granted + granted_bps
    used = 0.95 * past.used + sent_bps
    spill = least(sent_bps - granted_bps, MAX_SPILL * batch.target_bps) * (granted_bps > 0)
    link = cells.largest(batch.link_bps * (batch.ue == cells.spread(past.watched_ue)))
    compared = (link > 0) & (past.watched_link > 0)
    faded = abs(link - past.watched_link) / (most(link, past.watched_link) + 1.0)
    trusted = compared & (granted_bps > 0)  # a steady report means little until bytes have moved
    fading = most(past.fading * (1 - 0.02 * trusted) + fresh * FIRST_FADING, faded * compared)
    return History(
        slots,
        now,
        past.last + opening,
        past.second + opening,
        past.mean + most(plain, 0.3) * (now - past.mean),
        past.slow + most(plain, 0.1) * (now - past.slow),
        past.slower + slower * (now - past.slower),
        past.slowest + most(plain, 0.004) * (now - past.slowest),
        past.swing + most(plain, 0.15) * (distance - past.swing),
        past.slow_swing + slower * (distance - past.slow_swing),
        past.jitter + slower * (change - past.jitter),
        least(now, past.trough + opening + 0.02 * (now - past.trough)),
        least(now, past.low + opening + 0.15 * (now - past.low)),
        most(now, past.peak + 0.05 * (now - past.peak)),
        past.room + most(plain, 0.1) * (room - past.room),
        past.slow_room + most(plain, 0.01) * (room - past.slow_room),
        past.busy + most(plain, 0.004) * ((room == 0) - past.busy),
        backlog_bits,
        past.offered + most(plain, 0.01) * (arrived - past.offered),
        sent_bps,
        granted,
        used,
        least(most(granted - used, 0.0) / (granted + 0.1 * batch.target_bps + 1.0), MAX_SHORTFALL),
        most(spill * (spill > NOISE * batch.target_bps), 0.998 * past.spill),
        least(most(fading, LEAST_FADING), MAX_SHORTFALL),
        cells.pick(batch.ue, slots * _STRIDE),
        cells.pick(batch.link_bps, slots * _STRIDE),
    )
