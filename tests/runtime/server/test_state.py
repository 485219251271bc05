import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from structlog.testing import CapturingLogger

from ebbline import CellState, Server
from ebbline.cell.outlook import in_bins, outlook_of
from ebbline.cell.rules import Laxity
from ebbline.commands.serve import serving

FIXTURE = Path(__file__).parents[2] / "fixtures" / "profiles-1.sqlite"
MIDNIGHT, DAY = 20_000 * 86400, 86400


class Spy(Laxity):
    def propose(self, slots):
        self.slot = slots[0]


def decide(server, time_s, cell):
    load_bps = 30e6 if 4 * 3600 < time_s % DAY <= 6 * 3600 else 10e6
    rows = {"ue": [], "remaining_bytes": [], "deadline_s": [], "link_bps": []}
    limits = {"slot_s": 3600, "capacity_bps": 4e7, "target_bps": 2e7}
    server.site.decide(CellState(cell=cell, time_s=MIDNIGHT + time_s, load_bps=load_bps, **limits, **rows))


def learn(folder, cell="a", **more):
    with Server("tcp://127.0.0.1:*", cell_policy="laxity", state=folder, **more) as server:
        for hour in range(30):
            decide(server, hour * 3600, cell)


def next_six_hours(folder, cell="a"):
    spy = Spy()
    with Server("tcp://127.0.0.1:*", cell_policy=spy, state=folder) as server:
        decide(server, 9 * DAY, cell)
    return outlook_of(spy.slot).background.mean(*in_bins(spy.slot, 6 * 3600))


def test_profiles_outlive_their_servers(tmp_path):
    learn(tmp_path / "state", "a")
    learn(tmp_path / "state", 7)
    found = [next_six_hours(tmp_path / "state", cell) for cell in ("a", 7, "7")]
    assert found == pytest.approx([100e6 / 6, 100e6 / 6, 0])  # the last has no profile


def test_a_command_keeps_them_in_the_users_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("ebbline.commands.serve.json_logger", lambda _: CapturingLogger())
    monkeypatch.setattr("gc.freeze", lambda: None)
    with serving("error", 1e9, bind="tcp://127.0.0.1:*", cell_policy="laxity", state=None) as server:
        for hour in range(30):
            decide(server, hour * 3600, "a")
    assert next_six_hours(tmp_path / "ebbline") == pytest.approx(100e6 / 6)


def test_the_first_format_opens(tmp_path):
    shutil.copy(FIXTURE, tmp_path / "profiles.sqlite")
    assert next_six_hours(tmp_path) == pytest.approx(100e6 / 6)


def test_a_damaged_file_is_set_aside_and_a_newer_one_is_left_alone(tmp_path):
    path, logger = tmp_path / "profiles.sqlite", CapturingLogger()
    path.write_bytes(b"rubbish" * 100)
    learn(tmp_path, logger=logger)
    assert ("profiles_not_read",) in [call.args for call in logger.calls]
    assert next_six_hours(tmp_path) == pytest.approx(100e6 / 6)

    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    learn(tmp_path, "b")
    assert path.read_bytes() == before
