import json
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner

from ebbline import CellController, Client, EbblineError, HandsetAgent, Server
from ebbline.cell.rules import Laxity
from ebbline.cli import main
from ebbline_sdk import evaluate, load_scenario

CELL = """
kind = "cell"
slot = "1 min"
duration = "30 min"
capacity = "20 Mbit/s"
target = "5 Mbit/s"
synthetic = { mean = "3 Mbit/s" }
traffic = [{ name = "a", ues = 5, size = "25 MB", every = "8 min", tolerance = "8 min", link = "1 Mbit/s" }]
"""
HANDSET = """
kind = "handset"
slot = "10 s"
data_unit = "1 MB"
sizes = ["10 MB"]
deadlines = ["40 s"]
price = { cellular = 1, wifi = 0 }
penalty = { miss = 100, linear = 1 }
synthetic = { cellular_rate = "6 Mbit/s", wifi_rate = "12 Mbit/s", wifi_spell = "40 s", wifi_gap = "100 s" }
"""
RULES = """
from types import SimpleNamespace

class Flat:
    def decide(self, state):
        return SimpleNamespace(rate_bps=state.link_bps)

class Broken:
    def decide(self, state):
        return 1 / 0

flat = Flat()
make = lambda: Flat()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text(CELL)
    (tmp_path / "phone.toml").write_text(HANDSET)
    (tmp_path / "my_rules.py").write_text(RULES)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    sys.modules.pop("my_rules", None)


@contextmanager
def serving(**settings):
    with Server("tcp://127.0.0.1:*", **settings) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *arguments], catch_exceptions=False)


def assert_same(comparison, names):
    first, *others = (comparison.results[name].episodes for name in names)
    assert first[comparison.figures[0].key].any()
    for other in others:
        for key, values in first.items():
            assert other[key] == pytest.approx(values, rel=1e-6, nan_ok=True), key


@pytest.mark.parametrize(("scenario", "seeds"), [("site.toml", 3), ("phone.toml", 1)])
def test_a_server_judged_twice_gives_the_figures_of_its_policy_in_process(scenario, seeds):
    with serving() as server, Client(server.endpoint, timeout_s=30) as client:
        comparison = evaluate(
            scenario, {"file": None, "once": client, "again": client}, seeds=seeds, bound=False
        )
    assert_same(comparison, ["file", "once", "again"])


def test_a_controller_judged_twice_gives_the_figures_of_its_policy():
    controller = CellController("laxity")
    comparison = evaluate("site.toml", {"rule": "laxity", "once": controller, "again": controller}, seeds=2)
    assert_same(comparison, ["rule", "once", "again"])


def test_a_dead_server_is_an_error_even_for_a_client_that_would_fall_back():
    with serving(cell_policy="laxity") as server:
        pass
    with (
        Client(server.endpoint, timeout_s=0.05) as client,
        pytest.raises(EbblineError, match="no reply from"),
    ):
        evaluate("site.toml", {"served": client})


def test_a_server_that_dies_on_the_way_is_an_error():
    class Stopping(Laxity):
        def room_bps(self, slot):
            server.stop()
            return super().room_bps(slot)

    with (
        serving(cell_policy=Stopping()) as server,
        Client(server.endpoint, timeout_s=1) as client,
        pytest.raises(EbblineError, match="stopped answering"),
    ):
        evaluate("site.toml", {"served": client}, seeds=1)


def test_a_server_whose_model_fails_is_not_judged_by_its_fallback():
    class Failing(Laxity):
        def room_bps(self, slot):
            raise RuntimeError

    with (
        serving(cell_policy=Failing()) as server,
        Client(server.endpoint, timeout_s=30) as client,
        pytest.raises(EbblineError, match="a rule answered for it"),
    ):
        evaluate("site.toml", {"served": client}, seeds=1)


def test_a_server_whose_policy_is_replaced_on_the_way_is_an_error(monkeypatch):
    with serving(cell_policy="laxity") as server, Client(server.endpoint, timeout_s=30) as client:
        digests = iter(["before", "after"])
        monkeypatch.setattr(client, "ping", lambda: {"policies": {"cell": next(digests)}})
        with pytest.raises(EbblineError, match="changed its cell policy"):
            evaluate("site.toml", {"served": client}, seeds=1)


def test_an_object_a_class_and_a_factory_are_all_policies():
    names = ["my_rules:flat", "my_rules:Flat", "my_rules:make"]
    comparison = evaluate("site.toml", {name: name for name in names}, seeds=2)
    assert len({comparison.mean(name) for name in names}) == 1
    assert comparison.ratio(names[0], "no control").mean == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policies": ["laxity"]}, "must be a map"),
        ({"policies": {"mine": 7}}, "mine is 7; expected an object with decide"),
        ({"policies": {"mine": CellController}}, "expected an object with decide"),
        ({"policies": {"mine": "lab/rules.py:Flat"}}, "from its folder, write rules:Flat"),
        ({"seeds": 0}, "seeds is 0"),
        ({"seeds": 10**6}, "from 1 to 1,000"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(EbblineError, match=message):
        evaluate(load_scenario("site.toml"), **arguments)


def test_numpys_integers_are_seeds():
    assert evaluate("site.toml", {}, seeds=np.int64(2), seed=np.int64(1)).to_json() == (
        evaluate("site.toml", {}, seeds=2, seed=1).to_json()
    )


def test_by_default_no_planning_is_done_for_the_baselines_alone():
    found = json.loads(run("site.toml", "--policy", "my_rules:Flat", "--seeds", "2", "--json").stdout)
    assert "lowest_target_bps" not in found
    assert "Planning is slow for my_rules:Flat; --planning asks for it." in found["notes"]


def test_the_command_prints_json_alone_and_writes_the_report(folder):
    result = run("site.toml", "--seeds", "2", "--json", "--report", "new/report.html")
    found = json.loads(result.stdout)
    assert list(found["results"]) == [
        *("bundled", "no control", "even pace", "fixed cap", "MDOP", "laxity", "tuned rule", "seasonal rule"),
        *("low class", "shaper", "bound"),
    ]
    assert (
        found["results"]["bundled"]["figures"]["cost_bytes"]["mean"]
        == evaluate("site.toml", seeds=2).mean("bundled").mean
    )
    assert (
        found["lowest_target_bps"]["bound"]["as given"] < found["lowest_target_bps"]["no control"]["as given"]
    )
    assert found["answer"] in (folder / "new/report.html").read_text()


def test_what_a_policy_prints_stays_out_of_the_json(folder):
    (folder / "chatty.py").write_text("from my_rules import Flat\nprint('hello', flush=True)\n")
    result = run("site.toml", "--policy", "chatty:Flat", "--seeds", "1", "--json")
    assert ("chatty:Flat" in json.loads(result.stdout)["results"], result.stderr) == (True, "hello\n")


def test_something_that_is_no_scenario_is_named():
    with pytest.raises(EbblineError, match="scenario is None"):
        evaluate(None)


def test_a_served_handset_policy_gets_its_charts(folder):
    with serving() as server:
        result = run("phone.toml", "--endpoint", server.endpoint, "--seeds", "1", "--report", "report.html")
    assert result.exit_code == 0, result.stderr
    assert '<img alt="One journey"' in (folder / "report.html").read_text()


def test_a_policy_of_the_other_kind_is_refused():
    for scenario, policy in (("phone.toml", CellController("laxity")), ("site.toml", HandsetAgent())):
        with pytest.raises(EbblineError, match=f"other is a {type(policy).__name__}, and the scenario"):
            evaluate(scenario, {"other": policy}, seeds=1)


def test_the_command_judges_a_server_beside_other_policies():
    with serving(cell_policy="mdop") as server:
        result = run("site.toml", "--endpoint", server.endpoint, "--policy", "mdop", "--seeds", "2")
        refused = run("site.toml", "--endpoint", server.endpoint, "--no-guard")
    rule, served = (line.split() for line in result.stdout.split("\n\n", 2)[2].splitlines()[5:7])
    assert (rule[0], served[0], rule[1:]) == ("mdop", server.endpoint, served[1:])
    assert f"Planning is slow for {server.endpoint}" in result.stdout
    assert "guards cannot be switched off" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "absent.onnx"], "cannot read absent.onnx"),
        (["--policy", "site.toml"], "expected a cell policy"),
        (["--policy", "absent:Rule"], "No module named 'absent'"),
        (["--policy", "my_rules:Absent"], "has no attribute 'Absent'"),
        (["--policy", "my_rules:Broken"], "ZeroDivisionError: division by zero (my_rules.py, line 10)"),
        (["--policy", "json:loads"], "by calling it, to make an object with decide(state): TypeError"),
        (["--report", "site.toml"], "ends in .html"),
        (["--ray", "auto"], "needs --each"),
        (["--each", "cell", "--planning"], "does not go with"),
    ],
)
def test_a_mistake_gets_a_short_message(folder, arguments, message):
    result = run("site.toml", *arguments)
    assert result.exit_code != 0 and not result.stdout
    assert message in result.stderr
    assert (folder / "site.toml").read_text() == CELL
