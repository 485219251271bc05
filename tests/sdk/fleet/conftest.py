import math

import pytest

SCENARIO = """
kind = "cell"
slot = "1 h"
duration = "12 h"
capacity = "100 Mbit/s"
target = "p80"

[background]
trace = "cells.csv"
column = "load_mbps"

[[traffic]]
name = "backups"
ues = 6
share = 0.2
every = "4 h"
tolerance = "4 h"
link = "0.2 x target"
spread = 0.5
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The current folder, with `fleet.toml`: three sound cells, and three that cannot be used."""
    rows = [
        f"{3600 * hour},{name},{level * (1.5 + math.sin(hour / 2 + level)):.3f}"
        for name, level in {"north": 10, "../<b>x": 20, "south": 4, "idle": 0}.items()
        for hour in range(48)
    ]
    rows += [
        "0,garbled,5",
        "3600,garbled,5x",
        "0,sparse,1",
        "3600,sparse,1",
        "7200,sparse,1",
        "360000,sparse,1",
    ]
    (tmp_path / "cells.csv").write_text("\n".join(["time,cell,load_mbps", *rows]))
    (tmp_path / "fleet.toml").write_text(SCENARIO)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path
