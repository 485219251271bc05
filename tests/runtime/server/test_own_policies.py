"""A researcher's own objects, served by name."""

import sys

import pytest
from click.testing import CliRunner

from ebbline import PolicyError
from ebbline.cli import main
from ebbline.server.settings import read_settings

MINE = """
import numpy as np
from ebbline import CellPlan

class Hold:
    def decide(self, state):
        rows = len(state.ue)
        return CellPlan(state.ue, np.full(rows, 4), np.zeros(rows), np.zeros(rows, bool), "policy")

class Idle:
    def decide(self, state):
        return "idle" if state.cellular_bps else 1 / 0

class Broken:
    def decide(self, state):
        return 1 / 0

number = 7
"""
HANDSET = {"v": 1, "type": "handset", "remaining_bytes": 5e6, "cellular_bps": 4e6, "wifi_bps": 4e6}


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "own_policies.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "own_policies.py"
    sys.modules.pop("own_policies", None)


def test_they_answer_inside_the_guards_and_can_be_replayed(serve, peer, message):
    names = {"cell_policy": "own_policies:Hold", "handset_policy": "own_policies:Idle"}
    server = serve(record="site.rec", **names)
    client = peer(server.endpoint)
    plan = client.ask(message())  # its last row is due in 10 s
    assert (plan["source"], [rate > 0 for rate in plan["rate_bps"]]) == ("policy", [False] * 5 + [True])
    assert [client.ask(HANDSET | {"deadline_s": s})["action"] != "idle" for s in (9000, 10)] == [False, True]
    server.end()
    options = [word for name in names.values() for word in ("--policy", name)]
    assert CliRunner().invoke(main, ["replay", "site.rec"]).exit_code == 1
    assert CliRunner().invoke(main, ["replay", "site.rec", *options]).stdout.startswith("3 of 3 decisions")


def test_a_rule_answers_for_one_that_fails(serve, peer, message, logged, module):
    client = peer(serve(cell_policy="own_policies:Broken", handset_policy="own_policies:Broken").endpoint)
    assert (
        client.ask(message())["source"] == client.ask(HANDSET | {"deadline_s": 9000})["reason"] == "fallback"
    )
    for event in ("model failed; the laxity rule answers", "handset_policy_failed"):
        assert logged(event)[0]["error"] == f"ZeroDivisionError: division by zero ({module}, line 16)"


@pytest.mark.parametrize(
    ("name", "counts"), [("Hold", (2, 2, 0)), ("Idle", (3, 3, 0)), ("Broken", (5, None, 5))]
)
def test_a_shadow_is_compared_on_the_kind_of_state_that_it_answers(serve, peer, message, name, counts):
    client = peer(serve(shadow=f"own_policies:{name}", cell_policy="none").endpoint)
    handset = HANDSET | {"deadline_s": 9000}
    for request in (handset, message(0), handset, message(1), handset):
        client.ask(request)
    found = client.ping()["shadow"]
    assert (found["compared"], counts[1] and found["differed"], found["failed"]) == counts


def test_the_log_says_why_a_shadow_fails(serve, peer, message, logged):
    client = peer(serve(shadow="own_policies:Broken").endpoint)
    assert client.ask(message())["source"] == "policy"
    client.ping()
    assert [entry["error"][:17] for entry in logged("shadow_failed")] == ["ZeroDivisionError"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("own_policies:Nothing", "has no attribute 'Nothing'"),
        ("own_policies:number", "has no decide"),
        ("own_policies.py", "write own_policies:NAME"),
    ],
)
def test_a_wrong_name_stops_the_start(listen, source, cause):
    with pytest.raises(PolicyError, match=cause):
        listen(cell_policy=source)


def test_a_settings_file_does_not_take_the_name_for_a_path(tmp_path):
    (tmp_path / "ebbline.toml").write_text('handset_policy = "own_policies:Idle"')
    assert read_settings(tmp_path / "ebbline.toml") == {"handset_policy": "own_policies:Idle"}
