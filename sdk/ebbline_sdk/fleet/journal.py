"""What a run has finished, kept so that the same command resumes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ebbline.database import open_database
from ebbline_sdk.fleet.cells import FleetError

FORMAT = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS cells (name TEXT PRIMARY KEY, made_from, result)"


class Journal:
    """Each cell's newest result, with the fingerprint of what it was made from. A kill loses no entry."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._store = open_database(path, _SCHEMA, FORMAT)

    def get(self, name: str) -> tuple[str, dict[str, Any]] | None:
        """The cell's fingerprint and result."""
        with self._explained():
            row = self._store.execute(
                "SELECT made_from, result FROM cells WHERE name = ?", (name,)
            ).fetchone()
        return (row[0], json.loads(row[1])) if row else None

    def put(self, name: str, made_from: str, result: dict[str, Any]) -> None:
        with self._explained(), self._store:
            self._store.execute("REPLACE INTO cells VALUES (?, ?, ?)", (name, made_from, json.dumps(result)))

    def close(self) -> None:
        self._store.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise FleetError(f"cannot keep the run's progress in {self.path}: {error}") from None
