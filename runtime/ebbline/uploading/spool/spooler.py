"""Sends a folder's files, batch by batch, as the steering allows."""

import asyncio
import json
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ebbline.errors import EbblineError
from ebbline.log import Logger
from ebbline.throttle import Throttle
from ebbline.uploading.failures import (
    BACKOFF_S,
    AccessError,
    BrokenError,
    ChangedError,
    DivertedError,
    PausedError,
    RejectedError,
    SendError,
    StoreError,
    pause_s,
)
from ebbline.uploading.gate import wait_for
from ebbline.uploading.spool.batches import Batch, Batches, Flight
from ebbline.uploading.spool.folder import GONE, Folder
from ebbline.uploading.spool.intake import Intake
from ebbline.uploading.spool.journal import REFUSED, STORED, WAITING, Entry, Journal
from ebbline.uploading.spool.settings import Settings
from ebbline.uploading.spool.steering import Steering
from ebbline.uploading.stores.store import PART_BYTES, Store
from ebbline.uploading.upload import Upload

TICK_S, SAVE_S = 0.2, 1.0

FLIGHTS = 8
"""A batch's small files go this many at once. Together they are at most a part, which is all that a cut costs."""

ACCESS_RETRY_S = 3600.0
"""When to try a file again that was refused for the credentials or the address."""

TIDY_S = 30.0
"""When to try again to have the store drop an abandoned upload."""


@dataclass
class Tally:
    """What this run has done."""

    files: int = 0
    size_bytes: int = 0
    late: int = 0


class Spooler:
    """Call `run` once. `stop` ends it, and the next run carries on."""

    def __init__(
        self,
        folder: Folder,
        journal: Journal,
        store: Store,
        steering: Steering,
        settings: Settings,
        logger: Logger,
    ) -> None:
        self._folder, self._journal, self._store, self._steering = folder, journal, store, steering
        self._delete, self._log, self._complaints = settings.delete, logger, Throttle(logger)
        journal.begin(store.service, store.place, max(rule.within_s for rule in settings.rules))
        self.tally = Tally()
        self.batches = Batches(journal, steering.batch_bytes)
        self._intake = Intake(folder, journal, self.batches, settings, self._complaints, steering.taken)
        self._failures, self._quiet_until_s = 0, 0.0
        self._stopping = False
        self._wake = asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def run(self, *, once: bool, progress: Callable[[], None]) -> bool:
        """Returns whether it ended because no file was left."""
        try:
            async with self._tasks:
                work = self._save(), self._tidy(), self._steering.run(self._wake.set)
                chores = [self._tasks.create_task(chore) for chore in work]
                while (in_place := self._folder.is_in_place()) and not self._stopping:
                    busy = self._intake.step()
                    self._steering.steer(list(self.batches))
                    for batch in list(self.batches):
                        self._fill(batch)
                    self._journal.commit()
                    progress()
                    if once and not self.batches.files and self._intake.idle:
                        break
                    await wait_for(self._wake, 0.0 if busy else TICK_S)
                finished, self._stopping = not self._stopping, True
                tries = [flight.task for batch in self.batches for flight in batch.flights.values()]
                for task in chores + tries:
                    task.cancel()
            if not in_place:
                raise EbblineError(f"{self._folder.path} was removed, replaced or mounted over; start again")
            if finished:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._abandon(), 5.0)
        finally:
            await self._steering.close()
            self._store.http.close()
        return finished

    def _fill(self, batch: Batch) -> None:
        """Start as many tries as the batch has room for."""
        if not batch.gate.rate_bps or self._stopping or time.monotonic() < self._quiet_until_s:
            return
        flights = batch.flights
        if len(flights) > FLIGHTS // 2 or len(flights) == batch.files or not batch.ready:
            return
        flying_bytes = sum(upload.source.size_bytes - upload.sent_bytes for upload, _ in flights.values())
        for entry in (ready := self._journal.ready(WAITING, batch.number, FLIGHTS)):
            if entry.name not in flights:
                if len(flights) >= FLIGHTS or (flying_bytes and flying_bytes + entry.size_bytes > PART_BYTES):
                    return
                self._start(batch, entry)
                flying_bytes += entry.size_bytes
        if not ready and not flights:  # all wait for another try, so let another batch by
            query = "SELECT MIN(next_s) FROM files WHERE state = ? AND batch = ?"
            batch.ready_s = self._journal.read(query, WAITING, batch.number)[0][0]

    def _start(self, batch: Batch, entry: Entry) -> None:
        try:
            source = self._folder.open(entry.name)
        except (OSError, SendError) as error:
            if isinstance(error, OSError) and error.errno not in GONE:
                self._set_aside(entry, f"it cannot be read: {error.strerror}", ACCESS_RETRY_S)
            else:
                self._intake.look([entry.name], written=True)
            return
        if source.stamp[:2] != entry.stamp[:2]:
            source.close()
            self._intake.look([entry.name], written=True)
            return
        entry = entry._replace(ctime_ns=source.stamp.ctime_ns)

        async def save(upload: Upload) -> None:
            self._journal.put(_noted(entry, upload))
            await self._journal.sync()

        due_s = time.monotonic() + entry.due_s - time.time()
        note = json.loads(entry.note) if entry.note else {}
        upload = Upload(source, os.fsdecode(entry.name), batch.gate, due_s, note, save, entry.sent_bytes)
        upload.unanswered = entry.failures > 0
        task = self._tasks.create_task(self._try(batch, entry, upload))
        task.add_done_callback(lambda _: source.close())
        batch.flights[entry.name] = Flight(upload, task)
        batch.begun.pop(entry.name, None)

    async def _try(self, batch: Batch, entry: Entry, upload: Upload) -> None:
        failure: Exception | None = None
        try:
            await self._store.send(upload)
        except (SendError, PausedError) as error:
            failure = error
        del batch.flights[entry.name]
        gained = upload.sent_bytes > entry.sent_bytes  # after a failure, only where the store resumes
        entry = _noted(entry, upload)
        if failure is None:
            self._stored(entry)
        elif isinstance(failure, PausedError):
            self._put_back(batch, entry)
        elif isinstance(failure, ChangedError):
            self._put_back(batch, entry)
            self._intake.look([entry.name], written=True)
        elif isinstance(failure, StoreError) or (isinstance(failure, DivertedError) and self._steering.roams):
            reached = gained or not isinstance(failure, BrokenError | DivertedError)
            # Wi-Fi that leads nowhere is passed over. A long pause would keep the file off cellular too.
            astray = self._steering.roams and not reached
            if gained or astray:
                self._failures, entry = 0, entry._replace(failures=0)
            if astray:
                self._quiet_until_s = max(self._quiet_until_s, time.monotonic() + BACKOFF_S[0])
            self._failed(batch, entry, failure, upload.left_s)
            self._steering.set_back(batch, reached=reached)
        else:
            for_good = isinstance(failure, RejectedError) and not isinstance(failure, AccessError)
            self._set_aside(entry, str(failure), math.inf if for_good else ACCESS_RETRY_S)
        if batch.files:
            await asyncio.sleep(0)  # the files that end together then share a commit, before any other starts
            self._fill(batch)
        else:
            self._wake.set()

    def _stored(self, entry: Entry) -> None:
        self.batches.leave(entry)
        if self._delete and self._folder.delete(entry.name, entry.stamp):
            self._journal.forget(entry.name)
        else:
            self._journal.put(
                entry._replace(state=STORED, batch=0, sent_bytes=entry.size_bytes, note="", reason="")
            )
        late_s = max(time.time() - entry.due_s, 0.0)
        self._failures = 0
        self.tally.files += 1
        self.tally.size_bytes += entry.size_bytes
        self.tally.late += late_s > 0
        self._log.info(
            "stored", file=os.fsdecode(entry.name), size_bytes=entry.size_bytes, late_s=round(late_s, 1)
        )

    def _failed(self, batch: Batch, entry: Entry, failure: SendError, left_s: float) -> None:
        """The file waits, and lets others by. If they fail too, it is the store that is down, and all wait."""
        failures, self._failures = entry.failures + 1, self._failures + 1
        wait_s = failure.wait_s if isinstance(failure, StoreError) else 0.0
        if self._failures > FLIGHTS:
            wait_s = max(wait_s, pause_s((self._failures - 1) // FLIGHTS, left_s) / 4)
        self._quiet_until_s = max(self._quiet_until_s, time.monotonic() + wait_s)
        next_s = time.time() + pause_s(failures, left_s)
        self._put_back(batch, entry._replace(failures=failures, next_s=next_s, reason=str(failure)))
        self._complaints.warning(
            "retrying", file=os.fsdecode(entry.name), host=self._store.host, cause=str(failure)
        )

    def _put_back(self, batch: Batch, entry: Entry) -> None:
        if entry.note:
            batch.begun[entry.name] = entry
        self._journal.put(entry if entry.note else entry._replace(sent_bytes=0))

    def _set_aside(self, entry: Entry, reason: str, retry_s: float) -> None:
        self.batches[entry.batch].refused = True
        self.batches.leave(entry)
        self._journal.put(entry._replace(state=REFUSED, batch=0, next_s=time.time() + retry_s, reason=reason))
        self._log.error("set_aside", file=os.fsdecode(entry.name), host=self._store.host, cause=reason)

    async def _save(self) -> None:
        saved: list[tuple[int, bytes]] = []
        while True:
            await asyncio.sleep(SAVE_S)
            flights = (item for batch in self.batches for item in batch.flights.items())
            if saved != (saved := [(flight.upload.sent_bytes, name) for name, flight in flights]):
                self._journal.write("UPDATE files SET sent_bytes = ? WHERE name = ?", saved)
            await self._journal.sync()

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(SAVE_S if await self._abandon() else TIDY_S)

    async def _abandon(self) -> bool:
        """Have the store drop the unfinished uploads of files that changed or went. False if it could not."""
        for (note,) in self._journal.read("SELECT note FROM abandoned"):
            try:
                await self._store.abandon(json.loads(note))
            except RejectedError as error:
                if isinstance(error, DivertedError) and self._steering.roams:
                    return False
                self._log.warning("upload_not_aborted", host=self._store.host, cause=str(error))
            except (SendError, PausedError):
                return False
            self._journal.write("DELETE FROM abandoned WHERE note = ?", [(note,)])
        return True


def _noted(entry: Entry, upload: Upload) -> Entry:
    return entry._replace(sent_bytes=upload.sent_bytes, note=json.dumps(upload.note) if upload.note else "")
