"""Opening the SQLite files in which state is kept. A file's `user_version` is its format."""

import sqlite3
from pathlib import Path


def open_database(
    path: Path | None, schema: str, version: int, *, pragmas: str = "", read_only: bool = False
) -> sqlite3.Connection:
    """The database at `path`, or with None one in memory. A new one is given `schema`, whole or not at all.

    `pragmas` run before anything is read. A file of a newer format, or another program's, is left as it is, and
    raises a plain `sqlite3.Error`. A damaged one raises a plain `sqlite3.DatabaseError`.
    """
    address = path.absolute().as_uri() + "?mode=ro" * read_only if path else ":memory:"
    database = sqlite3.connect(address, uri=True)
    try:
        database.executescript(pragmas)
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise sqlite3.Error(
                f"it has format {found}; this version reads {version}, so it needs a newer Ebbline"
            )
        if not found:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            if any(f" {name} (" not in schema for (name,) in tables):
                raise sqlite3.Error("it is another program's database")
            database.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
    except BaseException:
        database.close()
        raise
    return database
