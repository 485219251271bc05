"""Which policies a fleet keeps. Tasks run in this process; the SDK's `test_cluster` has the real Ray."""

import math
import pickle

import pytest

from ebbline.cell.policy import load_policy
from ebbline.server.folder import policy_file_name
from ebbline_sdk.fleet import tasks
from ebbline_sdk.fleet.cells import FleetError
from ebbline_trainer import fleet

SCENARIO = """
kind = "cell"
slot = "1 h"
duration = "12 h"
capacity = "100 Mbit/s"
target = "1.3 x mean"
background = { trace = "cells.csv" }
traffic = [{ name = "a", ues = 4, share = 0.2, every = "4 h", tolerance = "4 h", link = "0.2 x target" }]
"""


@pytest.fixture
def train_each(tmp_path, monkeypatch):
    def run_each(work, arguments, **_):
        for name, make in arguments.items():
            yield name, tasks.attempt(work, pickle.loads(pickle.dumps(make())))

    def run(hours, **options):
        rows = [f"{3600 * h},{name},{2 + math.sin(h / 2):.2f}" for name in hours for h in range(hours[name])]
        (tmp_path / "cells.csv").write_text("\n".join(["time,cell,load_mbps", *rows]))
        (tmp_path / "fleet.toml").write_text(SCENARIO)
        return fleet.train_each(
            tmp_path / "fleet.toml", tmp_path / "out" / "policies", each=["cell"], **options
        )

    monkeypatch.setattr(fleet, "run_each", run_each)
    return run


@pytest.fixture
def costs(monkeypatch):
    """Stands in for the trainer. Each cell's cost is taken from here once; the bundled policy's is 1."""
    left = {}

    def train(cell, file, *, seed, **_):
        cost = left.pop(cell.name)
        file.write_text(f"{cell.name} {seed}")
        return {"method": "any", "scores": {"policy": cost, "bundled": 1.0}}

    monkeypatch.setattr(fleet, "train", train)
    return left


def policies(tmp_path):
    return {path.name: path.read_text() for path in tmp_path.rglob("*.onnx")}


def test_only_a_winner_is_kept_and_only_inside_the_folder(train_each, costs, tmp_path):
    costs |= {"../../up": 0.9, "tie": 1.0}
    trained = train_each({"../../up": 48, "tie": 48, "short": 12})
    assert [path.parent for path in tmp_path.rglob("*.onnx")] == [tmp_path / "out" / "policies"]
    assert policies(tmp_path) == {policy_file_name("../../up"): "../../up 0"}
    assert "too short" in trained.skipped["short"]
    assert "1 of 2 trained cells" in str(trained)


def test_the_same_call_resumes_and_replaces_a_lost_file(train_each, costs, tmp_path):
    hours = dict.fromkeys("ABC", 48)
    costs |= {"A": 0.5, "B": 1.0}
    with pytest.raises(KeyError, match="C"):
        train_each(hours)
    costs["C"] = 0.5
    assert list(train_each(hours).cells) == ["A", "B", "C"]
    (tmp_path / "out" / "policies" / "A.onnx").unlink()
    costs["A"] = 0.5
    train_each(hours)
    assert policies(tmp_path) == {"A.onnx": "A 0", "C.onnx": "C 0"}


def test_a_later_loss_removes_the_runs_own_file_and_no_other(train_each, costs, tmp_path):
    costs |= {"A": 0.5, "B": 0.5}
    train_each({"A": 48, "B": 48})
    (tmp_path / "out" / "policies" / "B.onnx").write_text("by hand")
    costs |= {"A": 1.0, "B": 1.0}
    train_each({"A": 48, "B": 48}, seed=1)
    assert policies(tmp_path) == {"B.onnx": "by hand"}


def test_the_real_trainer_gives_a_file_exactly_where_it_wins(train_each, tmp_path):
    cell = train_each({"A": 48}, effort=0.01).cells["A"]
    files = [load_policy(path).sha256 for path in tmp_path.rglob("*.onnx")]
    assert files == [cell["sha256"]] * (cell["scores"]["policy"] < cell["scores"]["bundled"])


def test_a_fleet_with_nothing_to_train_is_an_error(train_each):
    with pytest.raises(FleetError, match="none of the 1 cells could be used; 'A': its trace is too short"):
        train_each({"A": 12})
