import random
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from ebbline import CellController, CellState, Coordinator
from ebbline.events import Activity, Decided
from ebbline.progress import EndedUpload
from ebbline.record.history import OUTCOMES, read_backgrounds, read_history
from ebbline.record.recorder import Recorder
from ebbline.record.replay import replay
from ebbline.server import board
from ebbline.server import site as site_module

FIXTURES = Path(__file__).parents[2] / "fixtures"
START_S = 1_798_000_000.25


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site.rec"


@pytest.fixture
def write(path, logger):
    """Record some 1 s slots of a cell, in each of which an upload ends, as a server that is then killed."""

    def write(slots, limit_bytes, rows=3):
        recorder, controller = Recorder(path, limit_bytes, logger), CellController("none")
        columns = {
            "ue": range(rows),
            "remaining_bytes": [1e7] * rows,
            "deadline_s": [600] * rows,
            "link_bps": [4e6] * rows,
        }
        for slot in slots:
            pick, time_s = random.Random(slot), START_S + slot
            cell = {"cell": "a", "slot_s": 1, "capacity_bps": 4e7, "target_bps": 3e7, "managed_bps": 0}
            state = CellState(time_s=time_s, load_bps=pick.uniform(0, 4e7), **cell, **columns)
            recorder.needs_memory(("cell", "a"), digest := controller.policy.sha256)
            memory = controller.snapshot("a")
            start_s, size_bytes = time_s - 300 + pick.random(), pick.uniform(1e6, 1e8)
            figures = (
                start_s,
                size_bytes,
                start_s + 600,
                time_s + pick.random(),
                0,
                OUTCOMES[slot % 3],
                pick.uniform(1e6, 9e6),
            )
            ended = EndedUpload("a", f"camera-{slot % 300}", f"{pick.getrandbits(64):x}", *figures)
            recorder.observe(Activity([Decided(state, controller.decide(state), digest, memory)], [ended]))
            assert sum(file.stat().st_size for file in path.parent.iterdir()) <= limit_bytes
        recorder.close()

    return write


def slots_in(path):
    """The slots that the record holds, each of which must have come back whole."""
    cell = read_history(path)["a"]
    slots = (cell.slots.time_s - START_S).astype(int).tolist()
    assert cell.slots.background_bps.tolist() == [random.Random(slot).uniform(0, 4e7) for slot in slots]
    assert cell.uploads.outcome.tolist() == [slot % 3 for slot in slots]
    assert [cell.names[device] for device in cell.uploads.device] == [
        f"camera-{slot % 300}" for slot in slots
    ]
    return slots


def test_the_default_limit_holds_thirty_days_of_300_waiting_uploads(write, path, logged):
    """At a thousandth of the scale. The history's first file has not filled, so nothing has been dropped yet."""
    write(range(2592), 1e6, rows=300)
    assert slots_in(path) == list(range(2592))
    assert not path.with_name("site.rec.history.1").exists()
    result = replay(path)
    assert (result.same > 20, result.passed, logged("record_failed")) == (True, True, [])


def test_kills_lose_nothing_and_repeat_nothing(write, path):
    pick, slot = random.Random(1), 0
    while slot < 600:
        write(range(slot, slot := slot + pick.randrange(1, 60)), 4e5)
        assert slots_in(path) == list(range(slot))


def test_rows_that_were_packed_just_before_a_kill_count_once(write, path):
    write(range(150), 4e5)
    data = path.read_bytes()
    assert b"kept" in data
    path.write_bytes(data.replace(b"kept", b"torn"))
    assert slots_in(path) == list(range(150))


@pytest.mark.parametrize("limit_bytes", [3e4, 7e4])
def test_past_its_limit_the_oldest_go(write, path, limit_bytes):
    write(range(1200), limit_bytes)
    slots = slots_in(path)
    assert 0 < slots[0] < 1190
    assert slots == list(range(slots[0], 1200))


def test_a_file_that_was_copied_without_its_history_gives_all_that_it_holds(write, path):
    write(range(150), 4e5)
    path.with_name("site.rec.history").unlink()
    assert slots_in(path) == list(range(150))


def test_a_server_carries_on_from_a_released_record_and_keeps_its_past(write, path):
    shutil.copy(FIXTURES / "record-1.rec", path)
    before = read_backgrounds(path)["enb-1"]
    write(range(3), 1e5)
    assert replay(path).other_versions == {"0.1.0": 6}
    write(range(3, 200), 1e5)
    assert not replay(path).other_versions
    assert np.array_equal(read_backgrounds(path)["enb-1"], before)


def test_the_second_format_still_opens():
    """Its first slots and uploads are in the history, and the rest after them. Never write these files again."""
    cell = read_history(FIXTURES / "record-2.rec")["enb-1"]
    assert cell.slots.background_bps.tolist() == [1e6 * slot for slot in range(22)]
    assert (set(cell.slots.target_bps), set(cell.slots.yields)) == ({3e7}, {1})
    uploads = cell.uploads
    assert [cell.names[device] for device in uploads.device] == ["cam", 17, "cam"]
    assert [OUTCOMES[outcome] for outcome in uploads.outcome] == ["in_time", "late", "abandoned"]
    assert (uploads.size_bytes.tolist(), uploads.late_bytes.tolist()) == ([6e6, 13e6, 20e6], [0, 2e5, 3e6])
    assert (uploads.due_s - uploads.start_s).tolist() == [4] * 3
    result = replay(FIXTURES / "record-2.rec")
    assert result.same + result.different == 22


def run_and_list(server, time_s, **uploads):
    """One load, and a report of each upload's bytes and deadline. The record is then told of those that wait."""
    site = server.site
    cell = {"cell": "a", "slot_s": 60, "capacity_bps": 4e7, "target_bps": 3e7, "load_bps": 0}
    site.coordinator.load(CellState(time_s=time_s, **cell))
    for content, (left_bytes, deadline_s) in uploads.items():
        figures = {"remaining_bytes": left_bytes, "deadline_s": deadline_s, "time_s": time_s}
        site.coordinator.upload(cell="a", ue="cam", content=content, **figures)
    site.record()
    site.settle(0.0)
    site.list_waiting()
    site.record()
    site.settle(0.0)


@pytest.fixture
def stopped_time(monkeypatch):
    monkeypatch.setattr(board.Cell, "silent_s", lambda _: 0.0)
    monkeypatch.setattr(site_module, "Coordinator", partial(Coordinator, clock=lambda: 0.0))


def test_an_upload_is_one_through_restarts_of_the_server(listen, path, stopped_time):
    """The clip aims at 600 s of its 630, and ends at 610. Its report at 300 s has waited 3 s for the server.

    The log's name is used again, for a later deadline.
    """
    for slots in (
        {0: {"clip": (9e6, 600), "log": (5e6, 100)}},
        {300: {"clip": (4e6, 303), "log": (2e6, 400)}, 310: {"clip": (3e6, 290), "log": (2e6, 390)}},
        {590: {"clip": (1e6, 10), "log": (1e6, 110)}, 610: {"clip": (0, 20), "log": (0, 90)}},
    ):
        with listen(record=path, cell_policy="laxity") as server:
            for time_s, uploads in slots.items():
                run_and_list(server, time_s, **uploads)
    cell = read_history(path)["a"]
    assert (cell.uploads.size_bytes.tolist(), cell.uploads.start_s.tolist()) == ([9e6, 2e6], [0, 300])
    assert [OUTCOMES[outcome] for outcome in cell.uploads.outcome] == ["in_time"] * 2


def test_the_waiting_are_listed_until_they_go_though_rows_are_packed(listen, path, stopped_time):
    server = listen(record=path, cell_policy="laxity", record_limit_bytes=1e5)
    run_and_list(server, 0, clip=(9e6, 6000))
    cell = {"cell": "b", "slot_s": 1, "capacity_bps": 4e7, "target_bps": 3e7, "load_bps": 0}
    server.site.decide_many([CellState(time_s=slot, **cell) for slot in range(60)])
    server.site.record()
    server.site.settle(0.0)
    assert path.with_name("site.rec.history").exists()
    assert read_history(path)["a"].waiting.size_bytes.tolist() == [9e6]
    run_and_list(server, 600)  # it has fallen silent
    assert read_history(path)["a"].waiting.size_bytes.tolist() == []
