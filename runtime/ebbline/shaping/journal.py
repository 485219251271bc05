"""The uploads on disk, so that a restarted shaper knows their deadlines. It is an SQLite file."""

import os
import socket
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from ebbline.database import open_database
from ebbline.files import state_folder
from ebbline.shaping.netlink import ShapingError
from ebbline.shaping.tap import Source
from ebbline.shaping.upload import Upload

VERSION = 1

_SO_NETNS_COOKIE = 71
_SCHEMA = """
    CREATE TABLE uploads (
        id TEXT PRIMARY KEY, address TEXT, size_bytes REAL, start_s REAL, due_s REAL, link_bps REAL,
        sent_bytes REAL, moved_s REAL, protocol INTEGER, port INTEGER
    )
"""


class JournalError(ShapingError):
    """The file cannot be read or written."""


class Journal:
    """Writes do not wait for the disk, which would stall the plans. They survive a crash of the process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._named():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            # The empty transaction takes the lock, which is then kept, so that no two shapers share a file.
            alone = "PRAGMA busy_timeout = 1000; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT"
            self._db = open_database(path, _SCHEMA, VERSION, pragmas=f"PRAGMA synchronous = OFF; {alone}")

    def close(self) -> None:
        """Leaves no file if there is nothing to remember."""
        empty = not self.uploads()
        self._db.close()
        if empty:
            self._path.unlink(missing_ok=True)

    def uploads(self) -> list[Upload]:
        with self._named():
            rows = self._db.execute("SELECT * FROM uploads ORDER BY start_s").fetchall()
        return [
            Upload(
                name,
                ip_address(address),
                size_bytes,
                start_s,
                due_s,
                link_bps,
                banked_bytes=sent_bytes,
                moved_s=moved_s,
                assumed_for=None if protocol is None else Source(ip_address(address), protocol, port),
            )
            for name, address, size_bytes, start_s, due_s, link_bps, sent_bytes, moved_s, protocol, port in rows
        ]

    def add(self, upload: Upload) -> None:
        terms = upload.size_bytes, upload.start_s, upload.due_s, upload.link_bps, 0.0, upload.start_s
        source = upload.assumed_for[1:] if upload.assumed_for else (None, None)
        with self._named(), self._db:
            self._db.execute(
                "INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (upload.id, str(upload.address), *terms, *source),
            )

    def update(self, moved: Iterable[Upload], ended: Iterable[str]) -> None:
        progress = ((each.size_bytes - each.remaining_bytes, each.moved_s, each.id) for each in moved)
        with self._named(), self._db:
            self._db.executemany("UPDATE uploads SET sent_bytes = ?, moved_s = ? WHERE id = ?", progress)
            self._db.executemany("DELETE FROM uploads WHERE id = ?", zip(ended))

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise JournalError(f"cannot keep the uploads in {self._path} (--state): {reason}") from None


def journal_path(interface: str, folder: str | None) -> Path:
    """The interface's file. The usual folder also serves other network namespaces, which may use the same name."""
    name = f"uploads-{quote(os.fsencode(interface), safe='')}"
    if folder:
        return Path(folder, f"{name}.db")
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            namespace = int.from_bytes(probe.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8), "little")
    except OSError:  # before Linux 5.14. This number is used again once its namespace has gone
        namespace = Path("/proc/self/ns/net").stat().st_ino
    return Path(state_folder(), f"{name}-{namespace}.db")
