"""Keeps the journal true to the folder, and takes each file once it has stopped changing."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from ebbline.limits import MAX_SPOOLED
from ebbline.throttle import Throttle
from ebbline.uploading.source import Stamp
from ebbline.uploading.spool.batches import Batches
from ebbline.uploading.spool.folder import Folder
from ebbline.uploading.spool.journal import REFUSED, SETTLING, STORED, WAITING, Entry, Journal
from ebbline.uploading.spool.settings import Settings

SLICE = 500
"""How many files are looked at before the uploads get a turn."""

PATROL_SLICE, PATROL_REST_S = 50, 10.0
"""A slow scan goes on all the time, for the changes of which the kernel says nothing, as on a network share."""

OPEN_S = 60.0
"""How long a file that a program still has open for writing must stand unchanged."""


class Intake:
    """`step` does a little of the work at a time. `on_taken` hears of each new file, and its time allowed."""

    def __init__(
        self,
        folder: Folder,
        journal: Journal,
        batches: Batches,
        settings: Settings,
        complaints: Throttle,
        on_taken: Callable[[Entry, float], None],
    ) -> None:
        self._folder, self._journal, self._batches = folder, journal, batches
        self._settings, self._complaints, self._on_taken = settings, complaints, on_taken
        self._scans = {b"": self._scan(b"")}
        self._written: set[bytes] = set()
        self._patrol: Iterator[bytes] = iter(())
        self._patrol_s = time.monotonic() + PATROL_REST_S

    @property
    def idle(self) -> bool:
        """Whether every file that is known to be there has been taken."""
        settling = self._journal.read("SELECT 1 FROM files WHERE state = ? LIMIT 1", SETTLING)
        return not (self._scans or self._written or settling)

    def step(self) -> bool:
        """Returns whether there is more to do at once."""
        files, folders = self._folder.news()
        self._written |= files
        self._scans |= {folder: self._scan(folder) for folder in folders}
        self.look([self._written.pop() for _ in range(min(SLICE, len(self._written)))], written=True)
        if self._scans:
            self._scan_on()
        elif time.monotonic() >= self._patrol_s:
            self.look(names := list(islice(self._patrol, PATROL_SLICE)))
            if not names:
                self._patrol, self._patrol_s = self._scan(b""), time.monotonic() + PATROL_REST_S
        return self._take() or bool(self._scans or self._written)

    def look(self, names: Iterable[bytes], *, written: bool = False) -> None:
        """Bring these files' entries up to date.

        A file counts as new if its size or `mtime` differs. Its `ctime` also changes with its owner, and
        on some cards at each mount, so that counts only for one that is known to have been `written`.
        """
        kept, gone = [], []
        for name in dict.fromkeys(names):
            entry = self._journal.entry(name)
            try:
                stamp = None if self._settings.ignores(os.fsdecode(name)) else self._folder.stamp(name)
            except OSError as error:
                self._folder.unread = True
                self._complaints.warning("file_unread", file=os.fsdecode(name), cause=error.strerror)
                if entry and entry.state == SETTLING:
                    kept.append(self._queued(entry))  # the try at it will set it aside
                continue
            deleting = entry and entry.state == STORED and self._settings.delete
            if entry and entry.stamp == stamp:
                if entry.state == SETTLING:
                    kept.append(self._queued(entry))
                elif deleting and self._folder.delete(name, stamp):
                    gone.append(name)
            elif written or deleting or not (entry and stamp and entry.stamp[:2] == stamp[:2]):
                if entry:
                    self._drop(entry)
                if stamp:
                    kept.append(self._new(name, stamp, watched=entry is not None and entry.state == SETTLING))
                elif entry:
                    gone.append(name)
        self._journal.put(*kept)
        self._journal.forget(*gone)

    def _scan(self, top: bytes) -> Iterator[bytes]:
        """The names under `top` that the journal has, and then those that are on disk."""
        after, before = top, top[:-1] + b"0" if top else b"\xff" * 256  # "0" comes right after "/"
        query = "SELECT name FROM files WHERE name > ? AND name < ? ORDER BY name LIMIT ?"
        while rows := self._journal.read(query, after, before, SLICE):
            yield from (name for (name,) in rows)
            after = rows[-1][0]
        yield from self._folder.walk(top)

    def _scan_on(self) -> None:
        names: list[bytes] = []
        while self._scans and len(names) < SLICE:
            top = next(iter(self._scans))
            names += islice(self._scans[top], SLICE - len(names))
            if len(names) < SLICE:
                del self._scans[top]
        self.look(names)

    def _new(self, name: bytes, stamp: Stamp, *, watched: bool) -> Entry:
        """One that was `watched` changing is timed by this clock, and not by the file system's."""
        rule, now_s = self._settings.rule(os.fsdecode(name)), time.time()
        changed_s = now_s if watched else min(now_s, stamp.ctime_ns / 1e9)
        settled_s = changed_s + self._settings.settle_s
        return self._queued(Entry(name, SETTLING, *stamp, now_s + rule.within_s, rule.priority, settled_s))

    def _queued(self, entry: Entry) -> Entry:
        """A file joins a batch once it has stood still, unless its writer has only paused."""
        now_s = time.time()
        if now_s < entry.next_s or self._batches.files >= MAX_SPOOLED:
            return entry
        if now_s - entry.ctime_ns / 1e9 < OPEN_S and self._folder.is_being_written(entry.name):
            return entry._replace(next_s=now_s + 1)
        within_s = self._settings.rule(os.fsdecode(entry.name)).within_s
        if entry.state == SETTLING:
            self._on_taken(entry, within_s)
        return self._batches.join(entry, within_s)

    def _drop(self, entry: Entry) -> None:
        if entry.state == WAITING:
            self._batches.leave(entry)
        if entry.note:
            self._journal.write("REPLACE INTO abandoned VALUES (?)", [(entry.note,)])

    def _take(self) -> bool:
        """Queue the files that have settled, and the refused ones that are to have another try."""
        if self._batches.files >= MAX_SPOOLED:
            self._complaints.warning("spool_full", limit=MAX_SPOOLED, effect="more files wait their turn")
            return False
        self.look(settled := [entry.name for entry in self._journal.ready(SETTLING, 0, SLICE)], written=True)
        self._journal.put(*map(self._queued, refused := self._journal.ready(REFUSED, 0, SLICE)))
        return SLICE in (len(settled), len(refused))
