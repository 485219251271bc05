"""What a spool knows of its files, in SQLite. It needs only the standard library."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ebbline.database import open_database
from ebbline.errors import EbblineError
from ebbline.files import StrPath

if TYPE_CHECKING:
    from ebbline.log import Logger

VERSION = 1
STATE_FOLDER, FILE = ".ebbline", "spool.sqlite"
SETTLING, WAITING, STORED, REFUSED = "settling", "waiting", "stored", "refused"

RETURN_S = 10.0
"""How often a journal that its disk had no room for tries to go back there."""

_SCHEMA = """
CREATE TABLE files (
    name BLOB PRIMARY KEY, state TEXT, size_bytes INTEGER, mtime_ns INTEGER, ctime_ns INTEGER, due_s REAL,
    priority INTEGER, next_s REAL, batch INTEGER, failures INTEGER, sent_bytes INTEGER, note TEXT, reason TEXT
) WITHOUT ROWID;
CREATE INDEX turns ON files (state, batch, next_s);
CREATE TABLE abandoned (note TEXT PRIMARY KEY);
CREATE TABLE facts (key TEXT PRIMARY KEY, value)
"""


class Entry(NamedTuple):
    """One version of one file. Times are epoch times.

    Attributes:
        next_s: When to look at it again: to take it, or to give it another try.
        batch: Which batch it waits in. 0 in any other state.
        note: The store's note of an unfinished upload, as JSON.
    """

    name: bytes
    state: str
    size_bytes: int
    mtime_ns: int
    ctime_ns: int
    due_s: float
    priority: int
    next_s: float
    batch: int = 0
    failures: int = 0
    sent_bytes: int = 0
    note: str = ""
    reason: str = ""

    @property
    def stamp(self) -> tuple[int, int, int]:
        return self.size_bytes, self.mtime_ns, self.ctime_ns


_PUT = f"REPLACE INTO files VALUES ({', '.join('?' * len(Entry._fields))})"


class SpooledFile(NamedTuple):
    """`due_s` is an epoch time, and `reason` is why the last try failed, if it did."""

    name: str
    state: str
    size_bytes: int
    sent_bytes: int
    due_s: float
    priority: int
    reason: str


def spooled_files(folder: StrPath) -> list[SpooledFile]:
    """The files of a spool, the soonest due first. It only reads, so a spooler may be running."""
    path = Path(folder, STATE_FOLDER, FILE).absolute()
    try:
        if not path.stat().st_size:
            return []
        with closing(open_database(path, _SCHEMA, VERSION, read_only=True)) as database:
            rows = database.execute(
                f"SELECT {', '.join(SpooledFile._fields)} FROM files ORDER BY due_s, name"
            )
            return [SpooledFile(os.fsdecode(name), *rest) for name, *rest in rows]
    except (FileNotFoundError, NotADirectoryError):
        raise EbblineError(f"{folder} is not a folder that `ebbline spool` has run on") from None
    except (OSError, sqlite3.Error) as error:
        raise EbblineError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


class Journal:
    """Writes gather until the next read or `commit`. Then they survive a kill, and after `sync` a power cut.

    While the disk is full, it works in memory, since only sending can make room again.
    """

    def __init__(self, folder: Path, logger: "Logger") -> None:
        self._path, self._log = folder / STATE_FOLDER / FILE, logger
        self._return_s: float | None = None  # set while it is in memory
        self._writes: list[tuple[str, Sequence[Sequence[object]]]] = []
        self._unsynced, self._syncing = False, asyncio.Lock()
        try:
            try:
                self._database = self._open()
            except (OSError, sqlite3.OperationalError) as error:
                if not _is_full(folder):
                    raise
                saved = self._path if self._path.exists() and self._path.stat().st_size else None
                # With the lock to itself, SQLite reads without making a file.
                self._database = open_database(
                    saved, _SCHEMA, VERSION, pragmas="PRAGMA locking_mode = EXCLUSIVE"
                )
                self._leave_disk(error)
        except (OSError, sqlite3.Error) as error:
            if type(error) is sqlite3.DatabaseError:
                advice = "Move it away, and all of the folder's files will be sent"
                raise EbblineError(f"{self._path} is damaged: {error}. {advice}") from None
            raise EbblineError(f"cannot keep {self._path}: {getattr(error, 'strerror', error)}") from None

    def begin(self, service: str, place: str, longest_s: float) -> None:
        """Start a run, in which every file that is not stored has another try.

        What one store has confirmed says nothing of another. No file is due more than `longest_s` from now,
        even if the clock has been put back.
        """
        now_s = time.time()
        if self.fact("place") not in (None, place):
            self._log.warning("new_destination", effect="every file is sent there")
            if self.fact("service") == service:
                self.write("REPLACE INTO abandoned SELECT note FROM files WHERE note != ''")
            else:
                self.write("DELETE FROM abandoned")
            self.write("DELETE FROM files WHERE state = ?", [(STORED,)])
            self.write("UPDATE files SET note = '' WHERE note != ''")
        self.set_fact("service", service)
        self.set_fact("place", place)
        self.write(
            "UPDATE files SET sent_bytes = 0 WHERE state != ? AND note = '' AND sent_bytes", [(STORED,)]
        )
        self.write("UPDATE files SET due_s = ?1 WHERE due_s > ?1", [(now_s + longest_s,)])
        self.write("UPDATE files SET next_s = 0 WHERE state IN (?, ?) AND next_s", [(WAITING, REFUSED)])
        self.write("UPDATE files SET next_s = ?1 WHERE state = ?2 AND next_s > ?1", [(now_s + 60, SETTLING)])

    def entry(self, name: bytes) -> Entry | None:
        rows = self.read("SELECT * FROM files WHERE name = ?", name)
        return Entry(*rows[0]) if rows else None

    def entries(self, condition: str, *values: object) -> list[Entry]:
        return [Entry(*row) for row in self.read(f"SELECT * FROM files WHERE {condition}", *values)]

    def ready(self, state: str, batch: int, most: int) -> list[Entry]:
        """The first entries whose `next_s` has come."""
        condition = "state = ? AND batch = ? AND next_s <= ? ORDER BY next_s LIMIT ?"
        return self.entries(condition, state, batch, time.time(), most)

    def put(self, *entries: Entry) -> None:
        self.write(_PUT, entries)

    def forget(self, *names: bytes) -> None:
        self.write("DELETE FROM files WHERE name = ?", [(name,) for name in names])

    def fact(self, key: str) -> Any:
        rows = self.read("SELECT value FROM facts WHERE key = ?", key)
        return rows[0][0] if rows else None

    def set_fact(self, key: str, value: object) -> None:
        self.write("REPLACE INTO facts VALUES (?, ?)", [(key, value)])

    def read(self, query: str, *values: object) -> list[Any]:
        self.commit()
        return self._database.execute(query, values).fetchall()

    def write(self, statement: str, rows: Sequence[Sequence[object]] = ((),)) -> None:
        """Run `statement` for each of `rows`."""
        if rows:
            self._writes.append((statement, rows))

    def commit(self) -> None:
        if not self._writes:
            return
        try:
            with self._database:
                for statement, rows in self._writes:
                    self._database.executemany(statement, rows)
        except sqlite3.OperationalError as error:
            if self._return_s is not None:
                raise
            self._leave_disk(error)
            self.commit()
        self._writes, self._unsynced = [], True

    async def sync(self) -> None:
        """Put all that was written on the disk."""
        self.commit()
        self._return_to_disk()
        async with self._syncing:  # those who wait here share the next one
            if self._unsynced:
                self._unsynced = False
                await asyncio.to_thread(self._sync_log)

    def close(self) -> None:
        self.commit()
        self._return_s = self._return_s and 0.0
        self._return_to_disk()
        self._database.close()

    def _sync_log(self) -> None:
        with suppress(OSError), Path(f"{self._path}-wal").open("rb") as log:
            os.fsync(log.fileno())

    def _return_to_disk(self) -> None:
        if self._return_s is None or time.monotonic() < self._return_s:
            return
        self._return_s = time.monotonic() + RETURN_S
        with suppress(OSError, sqlite3.OperationalError):
            with closing(self._open()) as disk:
                self._database.backup(disk)
            memory, self._database, self._return_s = self._database, self._open(), None
            memory.close()
            self._unsynced = True
            self._log.info("journal_saved")

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)  # a note may hold a token
        os.utime(self._path.parent)  # SQLite would not say why it cannot write there
        database = open_database(self._path, _SCHEMA, VERSION)
        try:
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            database.execute(
                "SELECT 1 FROM facts"
            ).fetchall()  # which makes the log's files, if there is room
        except BaseException:
            database.close()
            raise
        return database

    def _leave_disk(self, error: Exception) -> None:
        self._log.warning("journal_not_saved", cause=str(error), effect="sending goes on from memory")
        memory = sqlite3.connect(":memory:")
        with closing(self._database):
            self._database.backup(memory)
        self._database, self._return_s = memory, time.monotonic() + RETURN_S


def _is_full(folder: Path) -> bool:
    room = os.statvfs(folder)
    return room.f_bavail * room.f_frsize <= 2**20 or (room.f_files > 0 and room.f_favail == 0)
