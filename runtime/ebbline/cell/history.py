"""What a cell's past slots say about its background and its devices, in a few running figures."""

from ebbline.cell.outages import Outages, observe_outages
from ebbline.cell.slot import Slot

FIRST_SWING = 0.25
"""Until the background has been seen to move, it is taken to swing by this share of itself."""

FIRST_FADING = 0.3
LEAST_FADING = 0.05
"""Links are taken to fade by 30% until they have been seen to hold steady, and never by less than 5%."""

_STRIDE = 7919  # a prime, so that every row's UE gets its turn to be watched

NOISE = 1e-5
"""A background below this share of the target is rounding, not traffic."""

MAX_SPILL = 0.02
"""A share of the target. More than this is not delay on the path, but devices that ignore their plans."""

MAX_SHORTFALL = 0.5
"""Devices that send less than half of their grants are broken, and starting earlier still would not help."""


class History:
    """Rates are in bit/s. A moving mean with weight w is a plain mean until it has seen 1/w slots.

    A history never changes once it is made.
    """

    slots: float
    last: float
    """The background, the load that no plan asked for, in the newest slot."""
    second: float
    third: float
    mean: float
    """Its moving mean, with weight 0.3; the three below have 0.1, 0.025 and 0.004."""
    slow: float
    slower: float
    slowest: float
    swing: float
    """The moving mean (0.15) of its distance from `mean`; `slow_swing` has 0.025."""
    slow_swing: float
    jitter: float
    """The moving mean (0.025) of its change from one slot to the next."""
    trough: float
    """Its recent least, which creeps back up; `low` does so faster, and `peak` creeps down."""
    low: float
    peak: float
    room: float
    """The moving mean (0.1) of what it leaves of the target; `slow_room` has 0.01."""
    slow_room: float
    busy: float
    """The share (0.004) of slots in which it leaves nothing."""
    backlog_bits: float
    arrived: float
    offered: float
    """The rate at which managed traffic arrived in the newest slot, and its moving mean (0.01)."""
    sent: float
    """The managed traffic of the newest slot."""
    granted: float
    """Fading sums of what plans allowed, and of what devices sent of it."""
    used: float
    shortfall: float
    """The share of their grants that devices do not use."""
    spill: float
    """The most by which devices have lately exceeded a plan, as bytes in flight make them do."""
    fading: float
    """The share by which links have lately been seen to fall short of their reports.

    Each slot, one UE is watched into the next. A large change counts at once and is slowly forgotten.
    """
    watched_ue: float
    watched_link: float
    outages: Outages


FIELDS = (
    *(
        "slots",
        "last",
        "second",
        "third",
        "mean",
        "slow",
        "slower",
        "slowest",
        "swing",
        "slow_swing",
        "jitter",
    ),
    *(
        "trough",
        "low",
        "peak",
        "room",
        "slow_room",
        "busy",
        "backlog_bits",
        "offered",
        "sent",
        "granted",
        "used",
    ),
    *("shortfall", "spill", "fading", "watched_ue", "watched_link", "arrived"),
)


def history_of(values: dict[str, float], outages: Outages) -> History:
    """A history with these figures. Any that is left out is zero."""
    history = History()
    history.outages = outages
    for field in FIELDS:
        setattr(history, field, float(values.get(field, 0.0)))
    return history


NO_HISTORY = history_of({}, {})
"""That of a cell before its first slot."""


def observe(past: History, slot: Slot, background_bps: float, granted_bps: float, sent_bps: float) -> History:
    """The history as `slot` opens, given the last slot's background, what its plan allowed and what was sent."""
    now = History()
    now.slots = past.slots + 1.0
    _observe_background(now, past, background_bps, slot.target_bps)
    _observe_uploads(now, past, slot, granted_bps, sent_bps)
    _observe_links(now, past, slot)
    now.outages = observe_outages(past.outages, slot)
    return now


def _moved(mean: float, value: float, weight: float, slots: float) -> float:
    return mean + max(1.0 / slots, weight) * (value - mean)


def _observe_background(now: History, past: History, level: float, target_bps: float) -> None:
    if level <= NOISE * target_bps:
        level = 0.0
    slots = now.slots
    now.last = level
    if past.slots:
        now.second, now.third = past.last, past.second
        now.trough = min(level, past.trough + 0.02 * (level - past.trough))
        now.low = min(level, past.low + 0.15 * (level - past.low))
        distance, change = abs(level - past.mean), abs(level - past.last)
    else:
        now.second = now.third = now.trough = now.low = level
        distance = change = FIRST_SWING * level
    now.peak = max(level, past.peak + 0.05 * (level - past.peak))
    now.mean = _moved(past.mean, level, 0.3, slots)
    now.slow = _moved(past.slow, level, 0.1, slots)
    now.slower = _moved(past.slower, level, 0.025, slots)
    now.slowest = _moved(past.slowest, level, 0.004, slots)
    now.swing = _moved(past.swing, distance, 0.15, slots)
    now.slow_swing = _moved(past.slow_swing, distance, 0.025, slots)
    now.jitter = _moved(past.jitter, change, 0.025, slots)
    room = max(target_bps - level, 0.0)
    now.room = _moved(past.room, room, 0.1, slots)
    now.slow_room = _moved(past.slow_room, room, 0.01, slots)
    now.busy = _moved(past.busy, 0.0 if room else 1.0, 0.004, slots)


def _observe_uploads(now: History, past: History, slot: Slot, granted_bps: float, sent_bps: float) -> None:
    now.backlog_bits = 0.0
    for row in slot.rows:
        now.backlog_bits += row.bits
    now.arrived = max((now.backlog_bits - past.backlog_bits) / slot.slot_s + sent_bps, 0.0)
    now.offered = _moved(past.offered, now.arrived if past.slots else 0.0, 0.01, now.slots)
    now.sent = sent_bps
    now.granted = 0.95 * past.granted + granted_bps
    if slot.yields:  # what goes beyond the floors is the enforcer's doing, and says nothing of the devices
        sent_bps = min(sent_bps, granted_bps)
    now.used = 0.95 * past.used + sent_bps
    unused = max(now.granted - now.used, 0.0)
    now.shortfall = min(unused / (now.granted + 0.1 * slot.target_bps + 1.0), MAX_SHORTFALL)
    now.spill = 0.998 * past.spill
    spill = min(sent_bps - granted_bps, MAX_SPILL * slot.target_bps)
    if granted_bps > 0 and spill > NOISE * slot.target_bps:
        now.spill = max(now.spill, spill)


def _observe_links(now: History, past: History, slot: Slot) -> None:
    link_bps = 0.0
    for row in slot.rows:
        if row.link.ue == past.watched_ue:
            link_bps = row.link.bps
            break
    fading = past.fading if past.slots else FIRST_FADING
    if link_bps > 0 and past.watched_link > 0:
        if now.sent > 0:  # a steady report means little until bytes have moved
            fading *= 0.98
        fading = max(fading, abs(link_bps - past.watched_link) / (max(link_bps, past.watched_link) + 1.0))
    now.fading = min(max(fading, LEAST_FADING), MAX_SHORTFALL)
    now.watched_ue = now.watched_link = 0.0
    if slot.rows:
        turn = now.slots * _STRIDE % len(slot.rows)
        row = slot.rows[int(turn)]
        now.watched_ue, now.watched_link = row.link.ue, row.link.bps
