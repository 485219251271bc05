import sqlite3
from contextlib import closing

import pytest

from ebbline.database import open_database

SCHEMA = "CREATE TABLE IF NOT EXISTS cells (name)"


def test_a_schema_that_fails_half_way_leaves_nothing(tmp_path):
    with pytest.raises(sqlite3.Error):
        open_database(tmp_path / "state", f"{SCHEMA}; CREATE TABLE (", 1)
    assert (tmp_path / "state").read_bytes() == b""


def test_a_file_that_was_killed_before_it_had_its_version_opens(tmp_path):
    """The first release's fleet journal made its table and set its version in two steps."""
    with closing(sqlite3.connect(path := tmp_path / "a?b#c 100%")) as first:
        first.executescript(f"{SCHEMA}; INSERT INTO cells VALUES ('yard')")
    with closing(open_database(path, SCHEMA, 1)) as database:
        assert database.execute("SELECT * FROM cells, pragma_user_version").fetchall() == [("yard", 1)]
