"""How a connection's share of a plan becomes its queue's setting, given how TCP behaves.

The shaper sits behind the radio. Whatever a sender sends too much has crossed the radio before it is held or
dropped here, so each rule below keeps senders from overshooting, or from stalling.
"""

import math
from collections import Counter
from collections.abc import Sequence

from ebbline.shaping.layout import Cell
from ebbline.shaping.member import Flow, Share
from ebbline.shaping.rules import PACKET_BYTES
from ebbline.shaping.tree import LOWEST, Setting

TRICKLE_SHARE, MOST_TRICKLE_BPS = 0.04, 64_000.0
"""Held connections share this much of the target, so that none times out."""

ALIVE_BPS, CROWD_SHARE, LEAST_TRICKLE_BPS = 4_800.0, 0.25, 400.0
"""Each gets at least the first, a packet in 2.5 s, unless all would then pass the second share of the target."""

BUFFER_S = 0.01
"""A lone connection's queue holds this long at the target, and one of n connections 1/√n of that."""

FEWEST_PACKETS, ENOUGH_PACKETS, HELD_S = 3, 5, 5.0
"""A queue also holds enough packets for TCP to mend a loss without a timeout, but no more than trickle out in
`HELD_S`. A packet that was dropped must wait behind them all, and the store hears nothing until it comes."""

START_S, START_SHARE = 0.4, 0.25
"""A new connection may take only this share of the target at first, while TCP sends twice what gets through."""

FAIR, GROW = 1.5, 1.5
"""A connection may take the first times an equal share of the target, or the second times its last rate.

When room opens, each BBR sender would otherwise see all of it for an instant, and take it for its own.
"""

FILL = 0.97
"""Floors are cut to this share of what the background leaves of the capacity, as soon as it leaves less.

The radio could carry no more. Packets then wait here, and not in the radio with the background's.
"""

STEADY_SLOTS = 3
"""A connection changes level once this many plans in a row have moved it the same way. Its floor changes at once."""


class Tuning:
    def __init__(self, number: int, cell: Cell) -> None:
        self._number, self._cell = number, cell
        self._ahead = [0] * (LOWEST + 1)  # the connections at each level or a better one
        self._floors_bps, self._scale = 0.0, 1.0
        self._free_bps = cell.capacity_bps
        self.resize(1)

    def see(self, background_bps: float) -> bool:
        """Take in the background of the last moment. Returns whether the floors have to be set again."""
        self._free_bps = (self._free_bps + max(self._cell.capacity_bps - background_bps, 0.0)) / 2
        changed = abs(self._fitting_scale - self._scale) > 0.05
        if changed:
            self._scale = self._fitting_scale
        return changed

    @property
    def _fitting_scale(self) -> float:
        return min(FILL * self._free_bps / self._floors_bps, 1.0) if self._floors_bps else 1.0

    def resize(self, connections: int) -> None:
        """Fit the trickle and the queues to about this many connections. One more or less changes nothing."""
        about = 2 ** math.ceil(math.log2(max(connections, 1)))
        target_bps = self._cell.target_bps
        alive_bps = max(min(ALIVE_BPS, CROWD_SHARE * target_bps / about), LEAST_TRICKLE_BPS)
        self.trickle_bps = min(max(TRICKLE_SHARE * target_bps / about, alive_bps), MOST_TRICKLE_BPS)
        packets = min(max(HELD_S * self.trickle_bps / 8 / PACKET_BYTES, FEWEST_PACKETS), ENOUGH_PACKETS)
        shared_bytes = min(BUFFER_S * target_bps / 8 / math.sqrt(about), 2**24)
        self._buffer_bytes = round(max(shared_bytes, packets * PACKET_BYTES))

    def follow(self, shares: Sequence[tuple[Flow, Share]]) -> None:
        """Take in a new plan's shares for all of the cell's connections."""
        for flow, share in shares:
            way = (share.level > flow.level) - (share.level < flow.level)
            flow.drift = flow.drift + way if flow.drift * way > 0 else way
            if not flow.planned or abs(flow.drift) >= STEADY_SLOTS:
                flow.level, flow.drift = share.level, 0
            flow.planned = True
        self._floors_bps = sum(share.floor_bps for _, share in shares)
        self._scale = self._fitting_scale
        counts = Counter(flow.level for flow, _ in shares)
        self._ahead = [sum(counts[each] for each in range(level + 1)) for level in range(LOWEST + 1)]

    def setting(self, flow: Flow, share: Share, now_s: float) -> Setting:
        cell = self._cell
        if not flow.planned or LOWEST in (flow.level, share.level):  # it has gained or lost an upload
            flow.level = share.level
        ceiling_bps = max(FAIR * cell.target_bps / max(self._ahead[flow.level], 1), GROW * flow.rate_bps)
        if now_s < flow.connection.start_s + START_S:
            ceiling_bps = min(ceiling_bps, START_SHARE * cell.target_bps)
        floor_bps = min(max(self._scale * share.floor_bps, self.trickle_bps), cell.capacity_bps)
        ceiling_bps = min(ceiling_bps, share.ceiling_bps, cell.capacity_bps)
        return Setting(self._number, flow.level, floor_bps, ceiling_bps, self._buffer_bytes)

    def first_setting(self) -> Setting:
        return Setting(self._number, 1, self.trickle_bps, self.trickle_bps, self._buffer_bytes)
