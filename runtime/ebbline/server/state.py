"""The cells' profiles on disk, so that a restart does not forget their days and weeks.

The file is an SQLite database with a row for each cell, which lets two servers share a folder.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Lock

import msgpack

from ebbline.database import open_database
from ebbline.files import StrPath
from ebbline.limits import MAX_PROFILES
from ebbline.log import Logger
from ebbline.server.deciders import Deciders
from ebbline.throttle import Throttle

FORMAT = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS profiles (cell PRIMARY KEY, saved_s, snapshot)"

SAVE_S = 5.0
"""How often `save` is to be called. It writes a cell only when a bin of its profile has closed."""


class SavedProfiles:
    """Restores the profiles when it is made. A file that cannot be read or written is logged, and stops nothing."""

    def __init__(self, folder: StrPath, deciders: Deciders, logger: Logger) -> None:
        self._path, self._deciders = Path(folder) / "profiles.sqlite", deciders
        self._throttle, self._lock = Throttle(logger, quiet_s=600.0), Lock()
        if os.path.exists(self._path):  # noqa: PTH110 - `Path.exists` raises where it may not look
            with self._complaining("profiles_not_read"), self._opened() as database:
                for cell, snapshot in database.execute(
                    "SELECT cell, snapshot FROM profiles ORDER BY saved_s"
                ):
                    with self._complaining("profiles_not_read"):
                        deciders.controller.restore(msgpack.unpackb(cell), msgpack.unpackb(snapshot))
        self._saved = deciders.profiled()

    def save(self) -> None:
        with self._lock, self._complaining("profiles_not_saved"):
            bins = self._deciders.profiled()
            if changed := [cell for cell in bins if bins[cell] != self._saved.get(cell, 0)]:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._opened() as database:
                    for cell in changed:
                        snapshot = self._deciders.controller.snapshot(cell, profile_only=True)
                        row = msgpack.packb(cell), time.time(), msgpack.packb(snapshot)
                        database.execute("REPLACE INTO profiles VALUES (?, ?, ?)", row)
                    newest = f"SELECT cell FROM profiles ORDER BY saved_s DESC LIMIT {MAX_PROFILES}"
                    database.execute(f"DELETE FROM profiles WHERE cell NOT IN ({newest})")
            self._saved = bins

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with closing(open_database(self._path, _SCHEMA, FORMAT)) as database, database:
            yield database

    @contextmanager
    def _complaining(self, event: str) -> Iterator[None]:
        try:
            yield
        except (OSError, TypeError, ValueError, sqlite3.Error) as error:
            self._throttle.warning(event, path=str(self._path), error=str(error))
            if type(error) is sqlite3.DatabaseError:  # it is damaged, and would never take a profile again
                with suppress(OSError):
                    self._path.replace(self._path.with_suffix(".damaged"))
