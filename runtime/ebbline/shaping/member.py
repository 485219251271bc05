"""One device as a member of a cell: its rows in the cell's state, and its connections' share of the plan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.shaping.device import Connection, Device, Lane
from ebbline.shaping.layout import Usual
from ebbline.shaping.packets import HEADERS, TCP, TRANSPORT_BYTES, Address
from ebbline.shaping.rules import PACKET_BYTES
from ebbline.shaping.tree import LOWEST, Queue
from ebbline.shaping.uplink import Uplink
from ebbline.shaping.upload import WHOLE, Upload

LEAD_SHARE, MOST_LEAD_S = 0.05, 60.0
"""Deadlines come forward by this share of their tolerance, up to this much, and by the shaper's own delays.

A sender that was held takes a moment to pick up speed, and the store takes one to answer.
"""

QUIET_S, QUIET_BYTES = 2.0, 1000
"""A connection that sends less than this in this long, and has nothing waiting, loses its queue until it resumes."""

HOPED_PACES = 2.0
"""A link that has shown nothing is taken to carry this many times the even pace to its deadlines."""


class Row(NamedTuple):
    """Its bytes include headers, as the cell's load does."""

    upload: Upload
    remaining_bytes: float
    deadline_s: float


class Share(NamedTuple):
    level: int
    floor_bps: float
    ceiling_bps: float


@dataclass(slots=True, eq=False)
class Flow:
    """A connection and its queue."""

    connection: Connection
    queue: Queue
    busy_s: float
    """When it was last seen sending."""
    busy_bytes: float = 0.0
    """What it had sent by then."""
    credited_bytes: float = 0.0
    level: int = LOWEST
    drift: int = 0
    """How many plans in a row have given it a later level or, if negative, an earlier one."""
    planned: bool = False
    rate_bps: float = 0.0
    slot_bytes: float = 0.0
    """What it had sent when the slot began."""

    def credit(self) -> None:
        self.connection.carried_bytes += self.queue.payload_bytes - self.credited_bytes
        self.credited_bytes = self.queue.payload_bytes


@dataclass(slots=True, eq=False)
class Member:
    address: Address
    cell: int
    usual: Usual
    device: Device = field(default_factory=Device)
    uplink: Uplink = field(default_factory=Uplink)
    flows: list[Flow] = field(default_factory=list)
    trial_bps: float = 0.0
    """A floor on top of the plan's, until `trial_until_s`, to find out whether the link is as fast as hoped."""
    trial_until_s: float = 0.0
    trial_owed: bool = False
    """Whether its last trial was crowded out."""
    name: str = field(init=False)
    gross: float = field(init=False)
    """The bytes that cross the cell for each byte of an upload, in full packets."""

    def __post_init__(self) -> None:
        self.name = str(self.address)
        self.gross = PACKET_BYTES / (1500 - HEADERS[self.address.version].ports - TRANSPORT_BYTES[TCP])

    @property
    def stated_bps(self) -> float | None:
        stated = [upload.link_bps for upload in self.device.uploads if upload.link_bps]
        return min(stated) if stated else self.usual.link_bps

    def move(self, cell: int) -> None:
        """What its link showed in one cell says little about the next."""
        self.cell, self.uplink = cell, Uplink()

    def just_sent(self) -> list[Upload]:
        """The uploads that a connection of their own has carried to their size, with no packet left waiting."""
        lanes = [flow.connection.lane for flow in self.flows if not flow.queue.waiting]
        own = [lane.uploads[0] for lane in lanes if lane and len(lane.uploads) == len(lane.connections) == 1]
        return [each for each in own if each.just_sent]

    def measure(self, now_s: float, elapsed_s: float) -> list[Flow]:
        """Take in what its queues let through in the last slot. Returns the connections that have gone quiet."""
        quiet, sent_bytes, pressed = [], 0.0, False
        for flow in self.flows:
            payload_bytes = flow.queue.payload_bytes
            sent_bytes += payload_bytes - flow.slot_bytes
            flow.rate_bps = 8 * (payload_bytes - flow.slot_bytes) / elapsed_s
            flow.slot_bytes = payload_bytes
            flow.credit()
            pressed |= flow.queue.pressed
            if flow.queue.pressed or payload_bytes >= flow.busy_bytes + QUIET_BYTES:
                flow.busy_s, flow.busy_bytes = now_s, payload_bytes
            elif now_s >= flow.busy_s + QUIET_S:
                quiet.append(flow)
        self.device.count(now_s)
        if sent_bytes and any(_throughout(flow.connection, now_s - elapsed_s) for flow in self.flows):
            self.uplink.observe(8 * self.gross * sent_bytes / elapsed_s, pressed, elapsed_s)
        return quiet

    def rows(self, now_s: float, delay_s: float, slot_bytes: float) -> list[Row]:
        """The uploads to plan for, the soonest due first. `slot_bytes` is what the cell can carry in a slot."""
        rows = []
        for lane in self.device.lanes:
            if lane.connections or not lane.uploads[0].assumed_for:
                for upload, size_bytes in _demands(lane, slot_bytes):
                    left_s = upload.due_s - now_s
                    lead_s = delay_s + min(LEAD_SHARE * (upload.due_s - upload.start_s), MOST_LEAD_S)
                    rows.append(Row(upload, self.gross * size_bytes, max(left_s - lead_s, left_s / 2)))
        return sorted(rows, key=lambda row: row.deadline_s)

    def hoped_bps(self, rows: list[Row]) -> float:
        """A multiple of the even pace as it was at the start, and well above what is needed now."""
        hoped_bps = size_bits = left_bits = 0.0
        for upload, remaining_bytes, deadline_s in rows:
            size_bits += 8 * self.gross * upload.size_bytes
            left_bits += 8 * remaining_bytes
            at_first_bps = size_bits / max(upload.due_s - upload.start_s, 1e-3)
            hoped_bps = max(hoped_bps, HOPED_PACES * at_first_bps, 1.25 * left_bits / max(deadline_s, 1e-3))
        return hoped_bps

    def shares(self, now_s: float) -> Iterator[tuple[Flow, Share]]:
        """What the plan for its uploads means for each connection.

        A lane's connections share alike. An upload that has no connection yet may be waiting for the others to
        end, so the most urgent of them gets its floor. A connection with no upload may be a part of any that was
        declared before it.
        """
        lanes = self.device.lanes
        waiting = [upload for lane in lanes if not lane.connections for upload in _live(lane)]
        carried = [lane for lane in lanes if lane.connections]
        first = min(carried, key=lambda lane: lane.uploads[0].due_s, default=None)
        extra_bps = sum(upload.floor_bps for upload in waiting)
        trial_bps = self.trial_bps if now_s < self.trial_until_s else 0.0
        for flow in self.flows:
            lane, start_s = flow.connection.lane, flow.connection.start_s
            if lane is None:
                levels = (each.qos for other in lanes for each in _live(other) if each.start_s <= start_s)
                yield flow, Share(min(levels, default=LOWEST), 0.0, math.inf)
                continue
            uploads = _live(lane)
            floor_bps = sum(upload.floor_bps for upload in uploads)
            if lane is first:
                floor_bps = max(floor_bps + extra_bps, trial_bps)
            floor_bps /= len(lane.connections)
            ceiling_bps = sum(upload.ceiling_bps for upload in uploads) / len(lane.connections)
            level = min((upload.qos for upload in uploads), default=LOWEST)
            yield flow, Share(level, floor_bps, ceiling_bps if uploads else math.inf)


def _throughout(connection: Connection, since_s: float) -> bool:
    """Whether it has had an upload to send since then, and still has."""
    uploads = connection.lane.uploads if connection.lane and connection.start_s <= since_s else []
    return any(each.counted_bytes < WHOLE * each.size_bytes for each in uploads)


def _live(lane: Lane) -> list[Upload]:
    return [upload for upload in lane.uploads if not upload.outgrown]


def _demands(lane: Lane, slot_bytes: float) -> Iterator[tuple[Upload, float]]:
    """What must be sent by each upload's deadline.

    The count runs a little ahead of the truth, so an upload always has a tail left until its connection ends.
    And since a lane's connections share alike, each must carry what the most urgent upload needs.
    """
    uploads = _live(lane)
    sizes = []
    for upload in uploads:
        tail_bytes = min(0.03 * upload.size_bytes + 15e3, slot_bytes / 4)
        sizes.append(max(1.01 * upload.size_bytes - upload.counted_bytes, tail_bytes))
    for at, upload in enumerate(uploads):
        own_bytes = size_bytes = sizes[at]
        for later in range(at + 1, min(len(lane.connections), len(uploads))):
            taken_bytes = min(own_bytes, sizes[later])
            sizes[later] -= taken_bytes
            size_bytes += taken_bytes
        yield upload, size_bytes
