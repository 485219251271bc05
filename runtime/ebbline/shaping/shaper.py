"""The shaper: once a slot it reads the kernel's counters, has each cell planned, and sets the queues."""

import secrets
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ebbline.cell.state import CellPlan, CellState
from ebbline.errors import LimitError
from ebbline.limits import MAX_CONNECTIONS, MAX_DEVICE_CONNECTIONS, MAX_DEVICE_UPLOADS, MAX_SHAPED_UPLOADS
from ebbline.log import Logger
from ebbline.progress import EndedUpload, WaitingUpload
from ebbline.shaping.device import Connection
from ebbline.shaping.journal import Journal, JournalError
from ebbline.shaping.layout import UNPLACED, Layout, Ranges, Usual
from ebbline.shaping.member import Flow, Member
from ebbline.shaping.packets import Address, Network
from ebbline.shaping.sector import Sector
from ebbline.shaping.tap import Sighting, Source
from ebbline.shaping.tree import Tree
from ebbline.shaping.tuning import START_S
from ebbline.shaping.upload import Upload
from ebbline.throttle import Throttle

REMEMBERED_S = 600.0
"""How long what a device's link has shown outlasts its uploads."""

_CHATTER_BYTES = 10_000
"""A camera's connection that carries less was no upload."""


class Planner(Protocol):
    def decide_many(self, states: Sequence[CellState]) -> list[CellPlan]: ...

    def ended(self, upload: EndedUpload) -> None: ...


def steady_clock() -> Callable[[], float]:
    """Epoch time that setting the host's clock does not move."""
    offset_s = time.time() - time.monotonic()
    return lambda: offset_s + time.monotonic()


class Shaper:
    """One thread uses it. Whoever runs it calls `step` each slot, `tick` often, and `notice` for the tap."""

    def __init__(
        self, layout: Layout, tree: Tree, planner: Planner, journal: Journal, slot_s: float, logger: Logger
    ) -> None:
        self.clock, self.slot_s = steady_clock(), slot_s
        self.uploads: dict[str, Upload] = {}
        self.endings: OrderedDict[str, EndedUpload] = OrderedDict()
        self._layout, self._tree, self._planner, self._journal = layout, tree, planner, journal
        self._logger, self._throttle = logger, Throttle(logger)
        self._sectors = [Sector(at, cell, slot_s) for at, cell in enumerate(layout.cells)]
        self._members: dict[Address, Member] = {}
        self._flows: dict[Source, Flow] = {}
        self._starting: deque[tuple[float, Member]] = deque()
        self._places: Ranges[int] = Ranges()
        tree.read()
        self._read_s = now_s = self.clock()
        for upload in journal.uploads():
            member = self._member(upload.address)
            if upload.banked_bytes:  # it may have gone on, or finished, while nothing counted
                upload.unsure_bytes = self._sector(member).cell.capacity_bps / 8 * (now_s - upload.moved_s)
            upload.moved_s = now_s  # its connection has yet to be seen again
            member.device.declare(upload)
            self.uploads[upload.id] = upload

    def declare(
        self,
        address: Address,
        size_bytes: float,
        deadline_s: float,
        link_bps: float | None = None,
        *,
        reported: bool = False,
        connection: Connection | None = None,
    ) -> Upload:
        """Take an upload in. One that its sender will keep reporting needs no place in the journal."""
        known = self._members.get(address)
        if len(self.uploads) >= MAX_SHAPED_UPLOADS:
            raise LimitError(f"the shaper has {MAX_SHAPED_UPLOADS:,} uploads, which is its limit")
        if known and len(known.device.uploads) >= MAX_DEVICE_UPLOADS:
            raise LimitError(
                f"{address} has {MAX_DEVICE_UPLOADS} uploads, which is the limit for one address"
            )
        now_s = self.clock()
        upload = Upload(secrets.token_hex(8), address, size_bytes, now_s, now_s + deadline_s, link_bps)
        upload.assumed_for = connection.source if connection else None
        if reported:
            upload.reported_s = now_s
        else:
            self._journal.add(upload)
        member = self._member(address)
        self._recount(member, member.flows)
        member.device.declare(upload, connection)
        if not (reported or connection):  # it may follow another on a connection that stays open
            for sent in member.just_sent():
                self.withdraw(sent)
        self.uploads[upload.id] = upload
        self._sector(member).admit(member, upload, now_s)
        member.device.count(now_s)
        if member.device.carries(upload):  # its connection came first
            self._sector(member).try_link(member, now_s)
            self._apply(member, now_s)
        return upload

    def correct(self, upload: Upload, remaining_bytes: float, deadline_s: float) -> None:
        """Take a sender's own report. After its last, the counters see its buffered bytes out."""
        now_s = self.clock()
        upload.due_s, upload.reported_s = now_s + deadline_s, now_s if remaining_bytes else None
        self._members[upload.address].device.correct(upload, remaining_bytes, now_s)

    def look(self, upload: Upload) -> WaitingUpload:
        """The upload as it is now, and not as of the last slot."""
        member = self._members[upload.address]
        self._recount(member, member.flows)
        return self._describe(member, upload, self.clock())

    def withdraw(self, upload: Upload) -> None:
        self.look(upload)
        self._save([], [upload.id])
        self._end(self._members[upload.address], upload)

    def waiting(self) -> Iterator[WaitingUpload]:
        now_s = self.clock()
        for upload in self.uploads.values():
            yield self._describe(self._members[upload.address], upload, now_s)

    def cell_of(self, address: Address) -> Sector:
        for ranges in (self._places, self._layout.ranges):
            if (found := ranges.get(address)) is not None:
                return self._sectors[found]
        return self._sectors[self._layout.default]

    def locate(self, places: dict[Network, int]) -> None:
        """Devices are now in these cells. Their queues follow at the next step."""
        moved = {each for each, _ in places.items() ^ self._places.entries.items()}
        for network in moved:
            self._tree.place(network, places.get(network))
        self._places = Ranges(places.items())
        changes = Ranges((network, True) for network in moved)
        for member in self._members.values():
            if changes.get(member.address) and (sector := self.cell_of(member.address)).number != member.cell:
                del self._sector(member).members[member]
                sector.members[member] = None
                member.move(sector.number)

    def notice(self, sightings: Sequence[Sighting]) -> None:
        """Give each new connection a queue, and take it from each that has closed."""
        now_s = self.clock()
        for source, closing, payload_bytes in sightings:
            if source not in self._flows and not closing:
                self._open(source, now_s)
            if (flow := self._flows.get(source)) is None:
                if closing and (member := self._members.get(source.address)):
                    member.device.closed(source)
            elif not closing:
                flow.queue.payload_bytes += payload_bytes  # it went with the newcomers
            else:
                member = self._members[source.address]
                self._recount(member, [flow])
                if flow.queue.waiting <= 1:  # more than the closing packet: it is not over yet
                    self._close(member, flow, now_s)
                    self._save([], self._settle(member, now_s))
        self._tree.flush()

    def tick(self) -> None:
        """What cannot wait for the slot's end."""
        now_s = self.clock()
        while self._starting and now_s >= self._starting[0][0]:
            self._apply(self._starting.popleft()[1], now_s)
        for sector in self._sectors:
            if sector.see(self._tree.background_bytes(sector.number), now_s):
                for member in sector.members:
                    self._apply(member, now_s)
        self._tree.forgive()

    def step(self) -> None:
        """End a slot: count what was sent, end the uploads that are over, plan, and set the queues."""
        loads, now_s = self._tree.read(), self.clock()
        elapsed_s, self._read_s = now_s - self._read_s, now_s
        ended = []
        for member in list(self._members.values()):
            if member.flows or member.device.lanes:
                for flow in member.measure(now_s, elapsed_s):
                    self._close(member, flow, now_s, silent=True)
                ended += self._settle(member, now_s)
            elif now_s > member.device.last_s + REMEMBERED_S or len(self._members) > 2 * MAX_CONNECTIONS:
                del self._members[member.address], self._sector(member).members[member]
        sectors = [sector for sector in self._sectors if sector.cell is not UNPLACED or sector.members]
        states = []
        for sector in sectors:
            all_bytes, background_bytes = loads[sector.number]
            states.append(sector.state(now_s, 8 * all_bytes / elapsed_s, 8 * background_bytes / elapsed_s))
        for sector, plan in zip(sectors, self._planner.decide_many(states), strict=True):
            sector.follow(plan, now_s)
            shares = [share for member in sector.members if member.flows for share in member.shares(now_s)]
            sector.tuning.follow(shares)
            for flow, share in shares:
                self._tree.change(flow.queue, sector.tuning.setting(flow, share, now_s))
        self._tree.flush()
        moved = [each for each in self.uploads.values() if each.moved_s > now_s - elapsed_s]
        self._save(moved, ended)

    def _open(self, source: Source, now_s: float) -> None:
        member = self._members.get(source.address)
        if len(self._flows) >= MAX_CONNECTIONS or (member and len(member.flows) >= MAX_DEVICE_CONNECTIONS):
            self._throttle.warning("too_many_connections", device=str(source.address))
            return
        member = self._member(source.address)
        sector = self._sector(member)
        if (queue := self._tree.open(source, sector.tuning.first_setting())) is None:
            return
        flow = self._flows[source] = Flow(Connection(source, now_s), queue, now_s)
        member.flows.append(flow)
        member.device.connect(flow.connection)
        self._assume(member, flow.connection)
        self._starting.append((now_s + START_S, member))
        sector.try_link(member, now_s)
        self._apply(member, now_s)

    def _assume(self, member: Member, connection: Connection) -> None:
        """Make an upload of a connection that has none, if its device's range has a usual one."""
        size_bytes, within_s, _ = member.usual
        if size_bytes and within_s and connection.lane is None:
            try:
                self.declare(member.address, size_bytes, within_s, connection=connection)
            except (LimitError, JournalError) as error:
                self._throttle.warning("upload_not_assumed", cause=str(error))

    def _close(self, member: Member, flow: Flow, now_s: float, *, silent: bool = False) -> None:
        member.device.count(now_s)
        member.device.disconnect(flow.connection, now_s, silent=silent)
        member.flows.remove(flow)
        del self._flows[flow.connection.source]
        self._tree.close(flow.queue)

    def _settle(self, member: Member, now_s: float) -> list[str]:
        """End the device's uploads that are over, and return their ids."""
        member.device.count(now_s)
        over = member.device.over(now_s)
        for upload in over:
            self._end(member, upload)
        for flow in member.flows if over else ():  # a camera that goes on has begun its next
            self._assume(member, flow.connection)
        return [upload.id for upload in over]

    def _end(self, member: Member, upload: Upload) -> None:
        member.device.forget(upload)
        del self.uploads[upload.id]
        if upload.assumed_for and upload.counted_bytes < _CHATTER_BYTES:
            return
        link_bps = member.stated_bps or member.uplink.shown_bps or None
        ended = upload.ending(self._sector(member).cell.name, link_bps)
        self.endings[upload.id] = ended
        if len(self.endings) > MAX_SHAPED_UPLOADS:
            self.endings.popitem(last=False)
        self._planner.ended(ended)
        if ended.outcome != "in_time":
            self._throttle.warning(f"upload_{ended.outcome}", device=ended.device, id=upload.id)

    def _recount(self, member: Member, flows: Sequence[Flow]) -> None:
        self._tree.flush()
        for flow in flows:
            self._tree.read_one(flow.queue)
            flow.credit()
        member.device.count(self.clock())

    def _apply(self, member: Member, now_s: float) -> None:
        for flow, share in member.shares(now_s):
            self._tree.change(flow.queue, self._sector(member).tuning.setting(flow, share, now_s))

    def _save(self, moved: Sequence[Upload], ended: Sequence[str]) -> None:
        try:
            self._journal.update(moved, ended)
        except JournalError as error:
            self._throttle.error("state_not_saved", cause=str(error))

    def _describe(self, member: Member, upload: Upload, now_s: float) -> WaitingUpload:
        cell = self._sector(member).cell
        progress = upload.size_bytes, upload.remaining_bytes, upload.due_s - now_s
        rate_bps = min(upload.ceiling_bps, cell.capacity_bps)
        return WaitingUpload(
            cell.name,
            member.name,
            upload.id,
            *progress,
            upload.qos,
            rate_bps,
            upload.at_risk,
            now_s - upload.start_s,
        )

    def _member(self, address: Address) -> Member:
        if address not in self._members:
            sector = self.cell_of(address)
            member = Member(address, sector.number, self._layout.usual.get(address) or Usual())
            self._members[address], sector.members[member] = member, None
        return self._members[address]

    def _sector(self, member: Member) -> Sector:
        return self._sectors[member.cell]
