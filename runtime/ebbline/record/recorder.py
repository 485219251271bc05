"""Writes each state with its decision, and each upload's outcome, before the replies leave."""

from contextlib import suppress
from functools import cached_property

from ebbline import __version__, checks
from ebbline.cell.state import CellPlan
from ebbline.events import UNASKED, Activity, Decided, Subject, subject_of
from ebbline.files import StrPath
from ebbline.limits import MAX_REMEMBERED
from ebbline.log import Logger
from ebbline.progress import EndedUpload, WaitingUpload
from ebbline.record.files import RecordError, RecordWriter, history_path
from ebbline.record.history import KEPT, Rows, listed_in, unkept_entries, waiting_entry
from ebbline.throttle import Throttle
from ebbline.wire import codec, messages
from ebbline.wire.codec import Message

DEFAULT_LIMIT_BYTES = 1e9
MIN_LIMIT_BYTES = 1e4

HISTORY_SHARE = 0.8
"""The most of the limit that the history may take. The full entries have whatever it leaves."""

_LEAST_FULL_BYTES = 1e5  # of a small limit, so that an entry with a memory still fits

PACKED_BYTES = 128 * 2**10
"""Rows are packed into the history at about this size, which holds the server up for 2 ms."""

MEMORY_EVERY = 1000
"""A cell's or device's memory is written again after this many of its entries, which bounds what damage costs."""


class Recorder:
    """A decision's entry is the wire's request and reply in one map, with the `policy` that decided.

    A cell's entry adds `background_bps`. The first entry about a cell or device in each file, and under each
    policy, adds the `memory` that it was decided with and Ebbline's `version`. So a file replays without those
    that came before it. An upload's entry is an `EndedUpload`, of type `ended`. An entry of type
    `waiting` lists those that have not ended, and only the newest counts.

    Attributes:
        unfinished: The uploads that the last run listed last.
    """

    def __init__(self, path: StrPath, limit_bytes: float, logger: Logger) -> None:
        if checks.number("record_limit_bytes", limit_bytes) < MIN_LIMIT_BYTES:
            raise RecordError(f"the record's limit is {limit_bytes:g} bytes; it must be at least 10 kB")
        self._path, self._limit_bytes, self._throttle = history_path(path), limit_bytes, Throttle(logger)
        self._encode = codec.encoder()
        self._rows = Rows()
        self._waiting: list[bytes] = []  # the newest such entry, if it lists any
        self._since: dict[Subject, tuple[str, int]] = {}  # each one's policy, and its entries since a memory
        self._begun, self._room_made = 0, False
        self.unfinished: list[EndedUpload] = []
        self._writer = RecordWriter(path, limit_bytes)
        try:
            self._take_up(path)
        except RecordError:
            self.close()
            raise

    def needs_memory(self, subject: Subject, policy: str) -> bool:
        if not self._room_made:  # now, so that the entries that begin a file have their memories
            self._room_made = True
            try:
                self._writer.make_room()
                self._keep()
            except (OSError, RecordError) as error:
                self._fail(error)
        known = self._since.get(subject)
        return known is None or known[0] != policy or known[1] >= MEMORY_EVERY

    def observe(self, activity: Activity) -> None:
        entries = [self._entry(decided) for decided in activity.decided]
        entries += [{"type": "ended", **upload._asdict()} for upload in activity.ended]
        self._room_made = False
        if not entries and activity.waiting is None:
            return
        try:
            try:
                self._writer.write([self._encode(entry) for entry in entries])
                if activity.waiting or (self._waiting and activity.waiting is not None):
                    self._list(activity.waiting)
            finally:
                for entry in entries:
                    self._rows.add(entry)
                self._keep()
        except (OSError, RecordError) as error:
            self._fail(error)

    def close(self) -> None:
        self._writer.close()
        if "_history" in vars(self):
            self._history.close()

    @cached_property
    def _history(self) -> RecordWriter:
        """It is made when it is first needed, so that a short record is one file."""
        limit_bytes = self._limit_bytes
        full_bytes = max((1 - HISTORY_SHARE) * limit_bytes, min(_LEAST_FULL_BYTES, 0.7 * limit_bytes))
        return RecordWriter(self._path, limit_bytes - full_bytes)

    def _take_up(self, path: StrPath) -> None:
        """Gather what the last run, or a version that had no history, left unpacked."""
        packed = False
        try:
            for entry, _ in unkept_entries(path):
                with suppress(KeyError, TypeError, ValueError):
                    self._rows.add(entry or KEPT)
                    if entry and entry["type"] == "waiting":
                        self.unfinished = listed_in(entry)
                if self._rows.size_bytes > self._most_unpacked_bytes():
                    self._pack()
                    packed = True
            if packed:
                self._keep(now=True)
        except OSError as error:
            self._fail(error)
        self._share_limit()

    def _entry(self, decided: Decided) -> Message:
        state, decision, policy, memory, _ = decided
        request, subject = messages.request_for(state), subject_of(state)
        if isinstance(decision, CellPlan):
            entry = messages.plan_reply(request, decision) | {"background_bps": decision.background_bps}
        else:
            entry = messages.action_reply(request, decision)
        entry |= request
        entry["policy"] = policy
        if not self.needs_memory(subject, policy) and memory is not None:  # None: it may have been forgotten
            self._since[subject] = policy, self._since[subject][1] + 1
        elif memory is not UNASKED:
            entry["memory"], entry["version"] = memory, __version__
            self._since[subject] = policy, 1
        return entry

    def _list(self, waiting: list[tuple[float, WaitingUpload]]) -> None:
        payload, self._waiting = self._encode(waiting_entry(waiting)), []
        self._writer.write([payload])
        self._waiting = [payload] if waiting else []

    def _keep(self, now: bool = False) -> None:
        """Pack the rows if they are many, or if the file that holds them will be the next to go."""
        rotated = self._begun != self._writer.begun
        if rotated or len(self._since) > 2 * MAX_REMEMBERED:
            self._since.clear()
        if now or self._rows.size_bytes > (0 if rotated else self._most_unpacked_bytes()):
            self._pack()
            self._share_limit()
            self._writer.write([self._encode(KEPT), *self._waiting])
        self._begun = self._writer.begun

    def _pack(self) -> None:
        rows, self._rows = self._rows, Rows()
        self._history.make_room()
        self._history.write([self._encode(rows.packed())])

    def _most_unpacked_bytes(self) -> float:
        return min(PACKED_BYTES, self._limit_bytes / 30)

    def _share_limit(self) -> None:
        """Leave the history what it has, and room for its next entry."""
        kept_bytes = self._history.size_bytes() if self._path.exists() else 0
        self._writer.limit_bytes = self._limit_bytes - kept_bytes - 2 * self._most_unpacked_bytes()

    def _fail(self, error: OSError | RecordError) -> None:
        """A full disk costs entries, never a decision. The next entries carry their memories again."""
        self._since.clear()
        self._throttle.warning("record_failed", reason=getattr(error, "strerror", None) or str(error))
