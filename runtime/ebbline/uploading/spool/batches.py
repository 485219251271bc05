"""The waiting files, in groups of one priority and nearly one deadline.

A cell or an agent plans for a few batches, however many files there are, and only the journal lists those.
"""

import asyncio
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from ebbline.uploading.gate import Gate
from ebbline.uploading.spool.journal import WAITING, Entry, Journal
from ebbline.uploading.upload import Upload, expires_in_s

SPREAD = 1 / 8
"""A file may join a batch that is due this share of its own time sooner than it is."""

MANY = 500
"""With this many batches, a file joins one whatever its size."""


class Flight(NamedTuple):
    """A try that is under way."""

    upload: Upload
    task: asyncio.Task[None]


@dataclass(eq=False, slots=True)
class Batch:
    """Files that go through one gate.

    Attributes:
        first: The name of its first file, by which a cell knows it.
        due_s: The soonest deadline that any of its files has had, as an epoch time.
        ready_s: When the first of its files may be tried again, if all have failed.
        refused: One of its files was set aside.
        begun: The files that are partly sent, and not in flight.
    """

    number: int
    first: bytes
    priority: int
    due_s: float
    files: int = 0
    size_bytes: int = 0
    largest_bytes: int = 0
    ready_s: float = 0.0
    refused: bool = False
    within_s: float = field(init=False)
    gate: Gate = field(default_factory=Gate)
    flights: dict[bytes, Flight] = field(default_factory=dict)
    begun: dict[bytes, Entry] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.within_s = max(self.left_s, 0.0)

    @property
    def name(self) -> str:
        return os.fsdecode(self.first)

    @property
    def left_s(self) -> float:
        return self.due_s - time.time()

    @property
    def ready(self) -> bool:
        return self.ready_s <= time.time()

    @property
    def remaining_bytes(self) -> int:
        """At least 1, since even an empty file has to be sent."""
        sent_bytes = sum(flight.upload.sent_bytes for flight in self.flights.values())
        return max(self.size_bytes - sent_bytes - sum(entry.sent_bytes for entry in self.begun.values()), 1)

    @property
    def safe_s(self) -> float:
        """The time left until its deadline, or until the store drops what it has of one of its files."""
        notes = [flight.upload.note for flight in self.flights.values()]
        notes += [json.loads(entry.note) for entry in self.begun.values()]
        return min([self.left_s, *map(expires_in_s, notes)])


class Batches:
    """Mirrors the journal's waiting files. A batch grows past `most_bytes` only if there are `MANY`."""

    def __init__(self, journal: Journal, most_bytes: float) -> None:
        sums = "batch, MIN(name), MIN(priority), MIN(due_s), COUNT(*), SUM(size_bytes), MAX(size_bytes)"
        rows = journal.read(f"SELECT {sums} FROM files WHERE state = ? GROUP BY batch", WAITING)
        self._all = {row[0]: Batch(*row) for row in rows}
        self._open: dict[tuple[int, float], Batch] = {}
        self._numbers = count(max(self._all, default=0) + 1)
        self._most_bytes = most_bytes
        self.files = sum(batch.files for batch in self)
        for entry in journal.entries("state = ? AND note != ''", WAITING):
            self._all[entry.batch].begun[entry.name] = entry

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._all.values())

    def __getitem__(self, number: int) -> Batch:
        return self._all[number]

    def join(self, entry: Entry, within_s: float) -> Entry:
        """Put a file in a batch, and return its entry for the journal."""
        batch = self._open.get(kind := (entry.priority, within_s))
        if batch is None or not self._takes(batch, entry, within_s):
            batch = self._open[kind] = Batch(next(self._numbers), entry.name, entry.priority, entry.due_s)
            self._all[batch.number] = batch
        batch.due_s, batch.ready_s = min(batch.due_s, entry.due_s), 0.0
        batch.files, self.files = batch.files + 1, self.files + 1
        batch.size_bytes += entry.size_bytes
        batch.largest_bytes = max(batch.largest_bytes, entry.size_bytes)
        if entry.note:
            batch.begun[entry.name] = entry
        return entry._replace(state=WAITING, batch=batch.number, next_s=0.0)

    def leave(self, entry: Entry) -> None:
        """Take a file out, and end any try at it."""
        batch = self._all[entry.batch]
        if flight := batch.flights.pop(entry.name, None):
            flight.task.cancel()
        batch.begun.pop(entry.name, None)
        batch.files, self.files = batch.files - 1, self.files - 1
        batch.size_bytes -= entry.size_bytes
        if not batch.files:
            del self._all[batch.number]

    def _takes(self, batch: Batch, entry: Entry, within_s: float) -> bool:
        fits = batch.size_bytes + entry.size_bytes <= self._most_bytes or len(self._all) >= MANY
        return fits and batch.files > 0 and abs(entry.due_s - batch.due_s) <= SPREAD * within_s
