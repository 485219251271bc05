import re
import signal

import pytest
from click.testing import CliRunner

from ebbline import Client, EbblineError
from ebbline.cli import main
from ebbline_trainer import demo


def test_the_demo_trains_serves_and_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "EFFORT", dict.fromkeys(demo.SCENARIOS, 0.02))
    monkeypatch.setattr(demo, "SEEDS", dict.fromkeys(demo.SCENARIOS, 1))
    monkeypatch.setitem(demo.SCENARIOS, "cell", "paper-basic")
    monkeypatch.setattr("ebbline_sdk.handset.course.JOURNEYS", 20)
    monkeypatch.setenv("EBBLINE_RECORD", "site.rec")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("from an earlier run")

    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)

    assert result.exit_code == 0, result.stderr
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")}
    assert files == {"out/paper-basic.onnx", "out/demo-handset.msgpack", "out/report.html"}
    page = (tmp_path / "out/report.html").read_text()
    answers = [line for line in result.stdout.splitlines() if re.search(r"On \S+, \w+ costs", line)]
    assert len(answers) == 2 and all(answer[answer.rindex("On ") :] in page for answer in answers)
    (yielding,) = (line for line in result.stdout.splitlines() if line.startswith("What yielding gives"))
    # Of the 40 MB, a low class leaves as much late as MDOP does, and the shaper none.
    assert re.findall(r"leaves (.*?) late", yielding)[1:] == ["10 MB", "0 B"] and yielding in page
    assert page.count("trained answered over ZeroMQ") == 2
    endpoint = re.search(r"tcp://\S+", result.stderr)[0]
    with Client(endpoint, timeout_s=0.1) as client, pytest.raises(EbblineError, match="no reply"):
        client.ping()


def test_a_server_that_cannot_start_says_why(tmp_path):
    with (
        pytest.raises(EbblineError, match=r"cannot read .*absent\.onnx"),
        demo.serving({"cell": tmp_path / "absent.onnx"}),
    ):
        pass


def test_a_demo_that_is_terminated_takes_its_server_along(tmp_path, monkeypatch):
    endpoints = []

    def terminated(folder, say, progress):
        with demo.serving({}) as endpoint:
            endpoints.append(endpoint)
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(demo, "run_demo", terminated)
    assert CliRunner().invoke(main, ["demo", "-o", tmp_path]).exit_code == 128 + signal.SIGTERM
    with Client(endpoints[0], timeout_s=0.1) as client, pytest.raises(EbblineError, match="no reply"):
        client.ping()
