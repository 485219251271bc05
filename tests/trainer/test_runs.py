import json

import numpy as np
import pytest

from ebbline import EbblineError
from ebbline_trainer import export, train


@pytest.fixture
def started(monkeypatch):
    """The seeds that training began with. Each run then fails before its first checkpoint."""
    seeds = []

    def fail(scenario, run, *, seed, **settings):
        seeds.append(json.loads((run / "run.json").read_text())["seed"])
        raise EbblineError("no uploads")

    monkeypatch.setattr("ebbline_trainer.cell.training.train", fail)
    return seeds


def test_an_output_that_cannot_be_written_is_refused_before_training(tmp_path, started):
    (tmp_path / "taken").touch()
    with pytest.raises(EbblineError, match="cannot write"):
        train("paper-basic", tmp_path / "taken" / "cell.onnx")
    assert not started


def test_a_run_that_left_no_checkpoint_can_be_tried_again(tmp_path, started):
    for seed in np.arange(2):
        with pytest.raises(EbblineError, match="no uploads"):
            train("paper-basic", tmp_path / "cell.onnx", seed=seed, run_dir=tmp_path / "run")
    assert started == [0, 1]


@pytest.mark.parametrize(
    ("name", "value"), [("seed", 1.5), ("seed", 2**64), ("effort", "1"), ("effort", np.nan), ("preset", "x")]
)
def test_a_wrong_setting_is_named(tmp_path, name, value):
    with pytest.raises(EbblineError, match=f"{name} is"):
        train("paper-basic", tmp_path / "cell.onnx", **{name: value})


def test_a_newer_run_is_refused_by_its_format(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 2, "kind": "cell"}')
    with pytest.raises(EbblineError, match="of format 2; this version reads 1"):
        export(tmp_path, tmp_path / "cell.onnx")
