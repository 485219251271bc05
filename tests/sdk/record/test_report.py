"""A real server runs a small site on a simulated clock. What its report says is checked against the devices' own."""

import json
import re
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from ebbline import CellState, Server
from ebbline.cli import main
from ebbline.progress import EndedUpload
from ebbline_sdk.scenario import load_scenario

MIDNIGHT_S = 1_798_761_600  # 2027-01-01, UTC
HOSTILE = "<script>=1\x1b[2J"


def run(*args, status=0):
    result = CliRunner().invoke(main, list(map(str, args)))
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def utc(monkeypatch):
    monkeypatch.setattr(time, "localtime", time.gmtime)


def load(slot, load_bps=0.0, cell="north", slot_s=600, **more):
    cell = {"cell": cell, "slot_s": slot_s, "capacity_bps": 1e8, "target_bps": 2e6}
    return CellState(time_s=MIDNIGHT_S + slot * slot_s, load_bps=load_bps, **cell, **more)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """Five days of 10 min slots. The background is 1 Mbit/s, but 3 from noon to one. The target is 2.

    Every six hours, four devices each get 150 MB that is due in five, on links of 2 Mbit/s. A fifth gets, once a
    day, 300 MB that is due in 10 min, which takes it 20.
    """
    path = tmp_path_factory.mktemp("site") / "site.rec"
    waiting, managed_bps, over_slots = {}, 0.0, 0
    with Server("tcp://127.0.0.1:*", cell_policy="laxity", record=path) as server:
        coordinator = server.site.coordinator
        for slot in range(720):
            now_s = MIDNIGHT_S + 600 * slot
            if slot % 36 == 1:
                waiting |= {(ue, slot): [150e6, now_s + 5 * 3600] for ue in "abcd"}
            if slot % 144 == 20:
                waiting[HOSTILE, slot] = [300e6, now_s + 600]
            for (ue, content), (left_bytes, due_s) in waiting.items():
                figures = {"remaining_bytes": left_bytes, "deadline_s": due_s - now_s, "link_bps": 2e6}
                coordinator.upload(cell="north", ue=ue, content=content, time_s=now_s, **figures)
            waiting = {key: upload for key, upload in waiting.items() if upload[0]}
            load_bps = (3e6 if 72 < slot % 144 <= 78 else 1e6) + managed_bps
            over_slots += load_bps > 2e6 + 1
            plan, managed_bps = coordinator.load(load(slot, load_bps, managed_bps=managed_bps)), 0.0
            for ue, rate_bps in zip(plan.ue, plan.rate_bps, strict=True):
                upload = next(upload for key, upload in waiting.items() if key[0] == ue)
                sent_bytes = min(upload[0], rate_bps * 75)
                upload[0], managed_bps = upload[0] - sent_bytes, managed_bps + sent_bytes / 75
            server.step()
    assert not waiting
    return path, over_slots


def test_its_counts_are_the_devices_own_and_the_simulation_is_as_worked_by_hand(record):
    path, over_slots = record
    found = json.loads(run("report", path, "--json").stdout)
    (cell,) = found["cells"]
    assert found["ended"] == {"in_time": 80, "late": 5, "abandoned": 0}
    assert cell["over_target_s"] == 600 * over_slots
    assert [day["day"] for day in cell["days"]] == [f"2027-01-0{day}" for day in range(1, 6)]
    # With no control: a slot for each batch, two for the large upload, and the busy hour, in which one batch falls.
    assert {(day["late"], day["simulated_late"], day["simulated_over_target_s"]) for day in cell["days"]} == {
        (1, 1, 600 * (3 + 2 + 6))
    }
    first, second, *_ = cell["devices"]
    assert (first["device"], first["late"], first["max_lateness_s"], second["in_time"]) == (
        HOSTILE,
        5,
        600,
        20,
    )
    assert [upload["content"] for upload in cell["missed"]] == [596, 452, 308, 164, 20]
    assert cell["headline"]["with"]["over_target_s"] == pytest.approx(120 * over_slots)
    assert "(simulated)" in cell["headline"]["without"]["name"]


def test_the_page_the_terminal_and_the_tables_keep_names_as_text(record, tmp_path):
    text = run("report", record[0], "-o", tmp_path / "site.html", "--tables", tmp_path).stdout
    assert "With Ebbline, the cell is over its target for" in text.splitlines()[0]
    assert all(line.isprintable() for line in text.splitlines())
    page = (tmp_path / "site.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert len(re.findall("<img", page)) == 3
    assert (
        '"\'<script>=1\\x1b[2J",5,1500000000,0,5,0,600,5' in next(tmp_path.glob("*-by-device*")).read_text()
    )


def test_a_scenario_takes_its_cell_background_and_uploads_from_the_record(record, tmp_path):
    assert "the record's own" in run("init", record[0], "-o", tmp_path / "site.toml").stdout
    for source in (record[0], tmp_path / "site.toml"):
        scenario = load_scenario(source)
        assert (scenario.slot_s, scenario.duration_s, scenario.capacity_bps, scenario.target_bps) == (
            600,
            86400,
            1e8,
            2e6,
        )
        assert sorted(set(scenario.measured.rate_bps.round())) == [1e6, 3e6]
        uploads = scenario.logged
        assert (len(uploads.time_s), set(uploads.tolerance_s), set(uploads.link_bps)) == (
            85,
            {600, 18000},
            {2e6},
        )
    found = json.loads(
        run("evaluate", record[0], "--policy", "laxity", "--seeds", "1", "--no-planning", "--json").stdout
    )
    assert found["results"]["no control"]["figures"]["late_bytes"]["mean"] == pytest.approx(150e6)


def test_no_control_is_simulated_without_the_shaper_that_the_site_had(tmp_path):
    """An upload of 8 Mbit, on a link of 4 Mbit/s, is over a target of 2 for 2 s."""
    with Server("tcp://127.0.0.1:*", cell_policy="laxity", record=tmp_path / "site.rec") as server:
        server.site.decide_many([load(slot, slot_s=1, yields=True) for slot in range(20)])
        start_s = MIDNIGHT_S + 2
        server.site.ended(
            EndedUpload("north", 1, 1, start_s, 1e6, start_s + 9, start_s + 4, 0, "in_time", 4e6)
        )
    (cell,) = json.loads(run("report", tmp_path / "site.rec", "--json").stdout)["cells"]
    assert (cell["over_target_s"], cell["days"][0]["simulated_over_target_s"]) == (0, 2)
    assert load_scenario(tmp_path / "site.rec").site.enforces == "yield"


def test_uploads_that_still_wait_are_simulated_too_and_a_shapers_jitter_is_not_over(tmp_path):
    """The backup would fill its link of 4 Mbit/s from the start. The clip was listed too, but has since ended."""
    with Server("tcp://127.0.0.1:*", cell_policy="laxity", record=tmp_path / "site.rec") as server:
        site = server.site
        for slot in range(21):
            site.coordinator.load(load(slot, 2.01e6, slot_s=1, yields=True, managed_bps=2.01e6))
            for name, size_bytes in (("backup", 1e9), ("clip", 1e3)):
                figures = {"remaining_bytes": size_bytes, "deadline_s": 9000 - slot, "link_bps": 4e6}
                site.coordinator.upload(cell="north", ue=1, content=name, time_s=MIDNIGHT_S + slot, **figures)
        site.record()
        site.settle(0.0)
        server.step()
        site.coordinator.upload(cell="north", ue=1, content="clip", remaining_bytes=0, deadline_s=8980)
    (cell,) = json.loads(run("report", tmp_path / "site.rec", "--json").stdout)["cells"]
    assert (cell["in_time"], cell["waiting"], cell["over_target_s"]) == (1, 1, 0)
    assert cell["days"][0]["simulated_over_target_s"] == 20


def test_a_record_whose_uploads_all_still_wait_gets_example_uploads(tmp_path):
    with Server("tcp://127.0.0.1:*", cell_policy="laxity", record=tmp_path / "site.rec") as server:
        site = server.site
        for slot in range(21):
            site.coordinator.load(load(slot, 1e6, slot_s=1))
            figures = {"remaining_bytes": 1e9, "deadline_s": 9000 - slot, "link_bps": 4e6}
            site.coordinator.upload(cell="north", ue=1, content=1, time_s=MIDNIGHT_S + slot, **figures)
        site.record()
        site.settle(0.0)
        server.step()
    assert "are examples" in run("init", tmp_path / "site.rec", "-o", tmp_path / "site.toml").stdout
    assert "no upload that has ended" in run("evaluate", tmp_path / "site.rec", status=1).stderr


def test_idle_unfed_and_interrupted_cells_are_all_reported(tmp_path):
    path = tmp_path / "site.rec"
    with Server("tcp://127.0.0.1:*", cell_policy="laxity", record=path) as server:
        for slot in [*range(10), *range(10**6, 10**6 + 10)]:
            server.site.decide_many([load(slot, 0, "idle", 1), load(slot, 3e6, 7, 1)])
        for cell, start_s in ((7, 2), (7, 5000), ("unfed", 2)):
            start_s += MIDNIGHT_S
            server.site.ended(
                EndedUpload(cell, "cam", 1, start_s, 1e5, start_s + 5, start_s + 2, 1e5, "abandoned")
            )
    found = json.loads(run("report", path, "--json", "-o", tmp_path / "site.html").stdout)
    seven, idle, unfed = found["cells"]
    assert found["ended"]["abandoned"] == 3
    assert "for 0.33 min in the 20 s recorded" in seven["answer"]
    assert "are not simulated: 1." in " ".join(seven["notes"])
    assert (
        idle["answer"] == "The cell was over its target for 0 s of the 20 s recorded. No upload ended in it."
    )
    assert unfed["answer"].startswith("The record has no load for this cell")
    assert "By cell" not in run("report", path, "--cell", "7").stdout
    assert "has no cell 'south'" in run("report", path, "--cell", "south", status=1).stderr
    assert "--where cell=NAME" in run("evaluate", path, status=1).stderr


def test_a_released_record_gives_its_load():
    text = run("report", Path(__file__).parents[2] / "fixtures" / "record-1.rec").stdout
    assert text.startswith("The cell was over its target for 0 s of the 5 s recorded.")


def test_an_abandoned_upload_was_late_only_if_it_was_overdue(tmp_path):
    with Server("tcp://127.0.0.1:*", cell_policy="laxity", record=tmp_path / "site.rec") as server:
        server.site.decide_many([load(slot, slot_s=1) for slot in range(20)])
        for end_s, left_bytes in ((4, 3e5), (12, 2e5)):
            figures = MIDNIGHT_S, 1e6, MIDNIGHT_S + 9, MIDNIGHT_S + end_s, left_bytes
            server.site.ended(EndedUpload("north", 1, end_s, *figures, "abandoned", 4e6))
    (cell,) = json.loads(run("report", tmp_path / "site.rec", "--json").stdout)["cells"]
    ours = cell["headline"]["with"]
    assert (ours["late_uploads"], ours["late_bytes"], cell["max_lateness_s"]) == (1, 2e5, 3)
