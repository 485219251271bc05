"""One device's uploads and connections, and which connection carries which upload.

A declaration names no connection, so the two are paired by their order: a new connection is taken to carry an
upload that lacks one. Where several lack one, they share a *lane* with the connections that follow, and each
is credited with the least that any of those has carried, until their lengths tell them apart. Doubt therefore
sends bytes early, and never late. Credit is provisional until a connection ends.
"""

from dataclasses import dataclass, field
from itertools import accumulate

from ebbline.shaping.tap import Source
from ebbline.shaping.upload import OPENING_BYTES, WHOLE, Upload

LINGER_S = 30.0
"""How long an upload that may be over is kept, in case its device is only out of coverage."""


@dataclass(slots=True, eq=False)
class Connection:
    source: Source
    start_s: float
    carried_bytes: float = 0.0
    lane: "Lane | None" = None


@dataclass(slots=True, eq=False)
class Lane:
    """Uploads, the soonest due first, and the connections that carry them in some order.

    A lane that no new connection has come for `borrows` an older one, since an upload may be declared after it
    has begun.
    """

    uploads: list[Upload]
    connections: list[Connection] = field(default_factory=list)
    borrows: bool = False

    @property
    def lacks_connection(self) -> bool:
        return len(self.connections) < len(self.uploads)


class Device:
    def __init__(self) -> None:
        self.lanes: list[Lane] = []
        self.connections: list[Connection] = []
        self.last_s = 0.0
        """When its last connection ended."""

    @property
    def uploads(self) -> list[Upload]:
        return [upload for lane in self.lanes for upload in lane.uploads]

    def declare(self, upload: Upload, connection: Connection | None = None) -> None:
        for earlier in self.uploads:  # the device is in coverage
            earlier.silent_on = None
        upload.counted_bytes = upload.in_time_bytes = upload.banked_bytes
        upload.moved_s = max(upload.moved_s, upload.start_s)
        if connection:
            self.lanes.append(lane := Lane([upload]))
            _join(lane, connection)
            return
        # A sender may connect first, and wait. One that reports may also be far along, if the shaper is new.
        loose = [each for each in self.connections if each.lane is None]
        own = [each for each in loose if each.carried_bytes < OPENING_BYTES]
        spare = [lane for lane in self.lanes if len(lane.connections) > len(lane.uploads)]
        if spare and not own:
            spare[0].uploads = _soonest_first([*spare[0].uploads, upload])
            return
        self.lanes.append(lane := Lane([upload]))
        for each in own or (loose if upload.reported_s is not None else ()):
            each.carried_bytes = 0.0
            _join(lane, each)

    def carries(self, upload: Upload) -> bool:
        return bool(self._lane_of(upload).connections)

    def forget(self, upload: Upload) -> None:
        lane = self._lane_of(upload)
        if len(lane.connections) == 1 and upload is lane.uploads[0]:  # what it carries next is not this one's
            carried = min(upload.counted_bytes, upload.size_bytes) - upload.banked_bytes
            lane.connections[0].carried_bytes = max(lane.connections[0].carried_bytes - carried, 0.0)
        lane.uploads.remove(upload)
        if not lane.uploads:
            _empty(lane)
            self.lanes.remove(lane)

    def correct(self, upload: Upload, remaining_bytes: float, now_s: float) -> None:
        """Take the sender's word for what is left, and count on from there."""
        lane = self._lane_of(upload)
        for each in lane.uploads:
            each.banked_bytes = each.counted_bytes
        for connection in lane.connections:
            connection.carried_bytes = 0.0
        upload.size_bytes = max(upload.size_bytes, remaining_bytes)
        upload.banked_bytes = upload.size_bytes - remaining_bytes
        _credit(upload, upload.banked_bytes, now_s)
        lane.uploads = _soonest_first(lane.uploads)

    def connect(self, connection: Connection) -> None:
        """Merge all lanes that lack a connection, since the new one may be for any of them."""
        self.connections.append(connection)
        lacking = [
            lane
            for lane in self.lanes
            if (lane.borrows or lane.lacks_connection)
            and lane.uploads[0].assumed_for in (None, connection.source)
        ]
        if not lacking:
            return
        merged = Lane(_soonest_first([each for lane in lacking for each in lane.uploads]))
        for lane in lacking:
            kept = [] if lane.borrows else list(lane.connections)
            _empty(lane)
            for each in kept:
                _join(merged, each)
        _join(merged, connection)
        self.lanes = [lane for lane in self.lanes if lane not in lacking] + [merged]

    def disconnect(self, connection: Connection, now_s: float, *, silent: bool = False) -> None:
        self.connections.remove(connection)
        self.last_s = now_s
        if (lane := connection.lane) is None:
            for upload in self.uploads:
                if upload.start_s <= connection.start_s:
                    upload.unsure_bytes += connection.carried_bytes
            return
        lane.connections.remove(connection)
        _bank(lane, connection.carried_bytes)
        lane.borrows = False
        for upload in lane.uploads:
            upload.silent_on = connection.source if silent and not upload.assumed_for else None

    def closed(self, source: Source) -> None:
        """Hear that a connection which had fallen silent has closed."""
        for upload in self.uploads:
            if upload.silent_on == source:
                upload.silent_on = None

    def count(self, now_s: float) -> None:
        """Credit each upload with what the connections have carried."""
        for lane in self.lanes:
            if not lane.connections:
                self._find_connection(lane)
            carried, uploads = sorted(each.carried_bytes for each in lane.connections), list(lane.uploads)
            # The longest connection is told apart once it has carried more than all uploads but one could be.
            while len(carried) >= len(uploads) > 1 and len(fitting := _fitting(uploads, carried[-1])) == 1:
                uploads.remove(known := fitting[0])
                _credit(known, known.banked_bytes + carried.pop(), now_s)
            spare_bytes = 0.0
            for at, upload in enumerate(uploads):  # one connection may carry several in turn
                least_bytes = carried[0] if at < len(carried) else spare_bytes
                _credit(upload, upload.banked_bytes + least_bytes, now_s)
                spare_bytes = max(upload.counted_bytes - upload.size_bytes, 0.0)

    def over(self, now_s: float) -> list[Upload]:
        """The uploads that have finished, or will not go on."""
        found = []
        for lane in self.lanes:
            for upload in lane.uploads:
                idle = not lane.connections and now_s > upload.moved_s + LINGER_S
                if upload.reported_s is not None:
                    ended = idle and now_s > upload.reported_s + LINGER_S
                elif upload.banked_whole and lane.lacks_connection and not upload.interrupted:
                    ended = True
                elif upload.outgrown:  # perhaps by another's bytes, while its own connection is yet to come
                    ended = now_s > upload.due_s or (lane.uploads[-1].outgrown and not lane.borrows)
                else:
                    unfinished = upload.interrupted or not (upload.whole or upload.assumed_for)
                    ended = idle and not (unfinished and now_s <= upload.due_s + LINGER_S)
                if ended:
                    found.append(upload)
        return found

    def _find_connection(self, lane: Lane) -> None:
        """Give the lane the newest connection that has none."""
        loose = next((each for each in reversed(self.connections) if each.lane is None), None)
        if loose is None or all(each.assumed_for or each.banked_whole for each in lane.uploads):
            return
        _join(lane, loose)
        lane.borrows = loose.start_s < min(upload.start_s for upload in lane.uploads)
        if lane.borrows:
            loose.carried_bytes = 0.0

    def _lane_of(self, upload: Upload) -> Lane:
        return next(lane for lane in self.lanes if upload in lane.uploads)


def _soonest_first(uploads: list[Upload]) -> list[Upload]:
    return sorted(uploads, key=lambda upload: upload.due_s)


def _join(lane: Lane, connection: Connection) -> None:
    lane.connections.append(connection)
    connection.lane = lane


def _empty(lane: Lane) -> None:
    for connection in lane.connections:
        connection.lane = None
    lane.connections = []


def _credit(upload: Upload, counted_bytes: float, now_s: float) -> None:
    remaining_bytes, upload.counted_bytes = upload.remaining_bytes, counted_bytes
    if upload.remaining_bytes < remaining_bytes:
        upload.moved_s = now_s
    if now_s <= upload.due_s:
        upload.in_time_bytes = counted_bytes


def _fitting(uploads: list[Upload], carried_bytes: float) -> list[Upload]:
    """Those that a connection may be carrying, given how much it has carried."""
    return [each for each in uploads if each.banked_bytes + carried_bytes <= each.most_bytes]


def _bank(lane: Lane, carried_bytes: float) -> None:
    """Give an ended connection's bytes to the upload that they complete best, or else to the first they fit."""
    fitting = _fitting(lane.uploads, carried_bytes)
    completed = [each for each in fitting if each.banked_bytes + carried_bytes >= WHOLE * each.size_bytes]
    if lane.connections:  # of two alike, the more urgent may be the one that is still going
        completed.reverse()
    if fitting and not _took_turns(lane, carried_bytes):
        best = min(
            completed or fitting[:1],
            key=lambda each: abs(each.banked_bytes + carried_bytes - each.size_bytes),
        )
        best.banked_bytes += carried_bytes
    elif not lane.borrows:
        for upload in lane.uploads:
            taken_bytes = min(carried_bytes, max(upload.size_bytes - upload.banked_bytes, 0.0))
            upload.banked_bytes += taken_bytes
            carried_bytes -= taken_bytes


def _took_turns(lane: Lane, carried_bytes: float) -> bool:
    """Whether the lane's only connection carried as much as its first few uploads together, and as none alone."""

    def matches(size_bytes: float) -> bool:
        return WHOLE * size_bytes <= carried_bytes <= size_bytes / WHOLE + OPENING_BYTES

    sizes = [upload.size_bytes - upload.banked_bytes for upload in lane.uploads]
    alone = not (lane.connections or lane.borrows)
    return alone and any(map(matches, accumulate(sizes))) and not any(map(matches, sizes))
