import runpy
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from ebbline import Client
from ebbline_sdk import evaluate
from ebbline_trainer.demo import serving

EXAMPLE = Path(__file__).parents[2] / "examples" / "stable_baselines.py"


def test_a_stock_agent_trains_is_exported_and_is_served_as_it_acts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "paper-basic", "2048"])
    made = runpy.run_path(str(EXAMPLE))
    costs = next(table for table in capsys.readouterr().out.split("\n\n") if "\nbound " in table)
    rows = {line[:13].strip(): line[13:].split() for line in costs.splitlines()}
    assert rows["PPO"][0] == rows["bound"][0] == "0"  # with no background, every headroom is the right one
    assert rows["no control"][0] != "0"

    # Under a background the headroom matters, so only the same actions give the same cost.
    env = made["env"].unwrapped
    agent = env.policy(lambda observation: made["model"].predict(observation, deterministic=True)[0])
    file = tmp_path / "ppo.onnx"
    with serving({"cell": file}) as endpoint, Client(endpoint, timeout_s=30, fallback=False) as client:
        assert client.ping()["policies"]["cell"] == sha256(file.read_bytes()).hexdigest()
        found = evaluate(EXAMPLE.parent / "ns3/bursty.toml", {"served": client, "agent": agent}, seeds=1)
    assert found.mean("served").mean == pytest.approx(found.mean("agent").mean) != 0
