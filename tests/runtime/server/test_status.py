import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from ebbline import Client, Grant
from ebbline.cli import main
from ebbline.progress import EndedUpload, WaitingUpload
from ebbline.record.history import read_history
from ebbline.server import board


def status(server, *options):
    result = CliRunner().invoke(main, ["status", "--endpoint", server.endpoint, *options])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def site(serve, state):
    """A fed cell with three uploads, one of them hopeless and one half sent, and an upload in an unfed cell."""
    server = serve(cell_policy="laxity")
    with Client(server.endpoint, timeout_s=20) as client:

        def upload(ue, remaining_bytes, deadline_s, cell="north", content="clip"):
            figures = {"remaining_bytes": remaining_bytes, "deadline_s": deadline_s, "link_bps": 8e6}
            client.upload(cell=cell, ue=ue, content=content, **figures)

        client.load(state(0, "north", 0))
        for report in [("calm", 4e6, 3600), ("soon", 8e6, 60), ("soon", 4e6, 60), ("lost", 5e9, 600)]:
            upload(*report)
        upload("done", 1e3, 60)
        upload("done", 0, 60)
        upload("\x1b[2Jx", 1e6, 7200, cell="nörth\n", content="a\u202eb")
        client.load(state(1, "north", 0))
    return server


def test_the_most_urgent_upload_comes_first(site, fields):
    found = json.loads(status(site, "--json"))
    assert [upload["device"] for upload in found["uploads"]] == ["lost", "soon", "calm", "\x1b[2Jx"]
    assert (found["uploads"][1]["size_bytes"], found["uploads"][1]["remaining_bytes"]) == (8e6, 4e6)
    assert (found["waiting"], found["at_risk"]) == (4, 1)
    assert found["ended"] == {"in_time": 1, "late": 0, "abandoned": 0}
    north, unfed = found["cells"]
    assert (north["load_bps"], north["target_bps"]) == (fields(1, rows=0)["load_bps"], 32e6)
    assert (north["waiting"], north["backlog_bytes"], unfed["fed"], unfed["load_bps"]) == (
        3,
        5.008e9,
        False,
        None,
    )


def test_names_from_devices_stay_text(site):
    lines = status(site).splitlines()
    assert all(line.isprintable() for line in lines)
    assert lines[1].startswith(r"nörth\n") and lines[1].endswith("no load has come")
    assert lines[5].split()[:4] == ["north", "lost", "clip", "0%"] and lines[5].endswith("at risk")
    assert lines[6].split()[:6] == ["north", "soon", "clip", "50%", "4", "MB"]
    assert lines[-1] == "4 waiting, 1 at risk. Since the start: 1 in time, 0 late, 0 abandoned."


def test_a_daemons_rows_are_listed_until_it_falls_silent(serve, peer, message, monkeypatch):
    server = serve(cell_policy="laxity")
    peer(server.endpoint).ask(message(rows=30) | {"slot_s": 60})
    assert "… and 10 more uploads" in status(server)
    assert "more uploads" not in status(server, "--all")
    monkeypatch.setattr(board, "FRESH_S", 0)
    monkeypatch.setattr(board, "FRESH_SLOTS", 0)
    assert "its feed has stopped" in status(server)
    assert "0 waiting" in status(server)


def test_long_names_cannot_push_the_reply_past_a_frame(service, ask):
    long = "𝄞" * 256
    service.site.keeper = type(
        "Keeper", (), {"waiting": lambda _: [WaitingUpload(long, long, long, 1, 1, 1, 0, 1, False)] * 9000}
    )()
    reply = service.answer([b"\x82\xa1v\x01\xa4type\xa6status"])[0]
    assert 5 * 2**20 < len(reply) < 8 * 2**20
    assert ask({"v": 1, "type": "status", "most": 2})["waiting"] == 9000


def test_watching_gives_a_line_each_time(site):
    command = [sys.executable, "-m", "ebbline", "status", "--watch", "--json", "--endpoint", site.endpoint]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        first, second = (json.loads(process.stdout.readline()) for _ in range(2))
        process.terminate()
    assert second["uploads"][0]["deadline_s"] < first["uploads"][0]["deadline_s"] - 0.9


def test_a_host_with_uploads_of_its_own_gets_the_same_status_and_record(
    listen, peer, state, message, tmp_path
):
    class Keeper:
        def report(self, report, sender):
            self.heard = report["ue"], sender.address
            return Grant(1, 5.0, False, 1.0)

        def waiting(self):
            return [WaitingUpload("enb-1", "10.0.0.2", 7, 9e6, 1e6, 30.0, 2, 1e5, False)]

    server = listen(cell_policy="laxity", record=tmp_path / "record")
    server.site.keeper = keeper = Keeper()
    server.site.decide(state())
    server.site.ended(EndedUpload("enb-1", "10.0.0.3", 6, 10.0, 5e6, 40.0, 45.0, 1e6, "late"))
    client = peer(server.endpoint)

    def ask(request):
        client.send({"v": 1} | request)
        server.step(20)
        return client.receive()

    report = {"type": "upload", "cell": "x", "ue": "cam", "content": 1, "remaining_bytes": 1, "deadline_s": 1}
    assert (ask(report)["rate_bps"], keeper.heard) == (5.0, ("cam", "127.0.0.1"))
    assert ask(message(rows=0) | {"type": "load"})["code"] == "bad_type"
    found = ask({"type": "status"})
    assert ([upload["device"] for upload in found["uploads"]], found["ended"]["late"]) == (["10.0.0.2"], 1)
    history = read_history(tmp_path / "record")["enb-1"]
    assert (len(history.slots.time_s), history.uploads.late_bytes.tolist()) == (1, [1e6])


def test_a_spool_lists_its_unsent_files_with_the_refused_first(tmp_path):
    def run(*options):
        return CliRunner().invoke(main, ["status", str(tmp_path), *options])

    assert "is not a folder that `ebbline spool` has run on" in run().stderr
    (tmp_path / ".ebbline").mkdir()
    shutil.copy(Path(__file__).parents[2] / "fixtures/spool-1.sqlite", tmp_path / ".ebbline/spool.sqlite")
    lines = run().stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["FILE", "b.mp4", "incidents/a.mp4"]
    assert lines[-1].startswith("1 waiting, ") and lines[-1].endswith("; 1 refused.")
    assert [file["state"] for file in json.loads(run("--json").stdout)["files"]] == ["refused", "waiting"]


def test_an_overdue_upload_is_shown_as_late(serve):
    server = serve(cell_policy="laxity")
    overdue = WaitingUpload("north", "cam", "clip", 2e6, 1e6, -30.0, 0, 1e6, True)
    server.site.keeper = type("Keeper", (), {"waiting": lambda _: [overdue]})()
    assert " ".join(status(server).splitlines()[4].split()[3:]) == "50% 1 MB 30 s ago forced 1 Mbit/s late"
