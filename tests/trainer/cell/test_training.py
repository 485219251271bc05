import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ebbline_trainer
from ebbline import EbblineError
from ebbline.cell.policy import load_policy
from ebbline.files import BUNDLED
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.baselines import Tuned
from ebbline_sdk.cell.environment import CellEnv
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_trainer.cell import checkpoint, export, training, validation
from ebbline_trainer.cell.actor import Greedy
from ebbline_trainer.cell.augment import varied
from ebbline_trainer.cell.network import QNetwork

SCENARIO = """
kind = "cell"
slot = "1 min"
duration = "1 h"
capacity = "50 Mbit/s"
target = "10 Mbit/s"
background = { trace = "load.csv", step = "1 min", column = "load", unit = "Mbit/s" }
traffic = [{ name = "a", ues = 8, share = 0.3, every = "10 min", tolerance = "10 min", link = "3 Mbit/s" }]
"""


def site(folder, held_out):
    folder.mkdir()
    load = np.random.default_rng(0).uniform(2, 9, 300)
    load[225:] = held_out
    (folder / "load.csv").write_text("load\n" + "\n".join(map(str, load)))
    (folder / "site.toml").write_text(SCENARIO)
    return folder / "site.toml"


def test_a_seed_decides_the_policy_and_the_days_that_follow_do_not(tmp_path):
    one, other, run = tmp_path / "one.onnx", tmp_path / "other.onnx", tmp_path / "run"
    info = ebbline_trainer.train(site(tmp_path / "quiet", 0.0), one, effort=0.07, run_dir=run)
    arguments = ["train", site(tmp_path / "busy", 40.0), "-o", other, "--effort", "0.07"]
    printed = subprocess.run(
        [sys.executable, "-m", "ebbline", *arguments], capture_output=True, text=True, check=True
    )
    assert one.read_bytes() == other.read_bytes()
    assert info["verdict"] in printed.stdout
    assert info["scores"]["policy"] <= min(info["scores"][name] for name in ("trained", "bundled")) / 0.98
    assert (run / "curves.csv").read_text().splitlines()[0] == "round,cost_share,send_loss,hold_loss,mean_q"

    ebbline_trainer.export(run, other)
    assert one.read_bytes() == other.read_bytes()
    (run / "checkpoint.pt").write_bytes(b"torn")
    with pytest.raises(EbblineError, match="is damaged"):
        ebbline_trainer.export(run, other)


def test_a_run_that_goes_wrong_exports_what_the_user_already_had(tmp_path, monkeypatch):
    def ruin(network, draw, config, seed):
        network.hold[-1].bias.data += 20  # waiting then looks so dear that everything goes at once
        yield from [{"cost_share": 1.0}] * config.rounds

    monkeypatch.setattr(training, "learn", ruin)
    info = ebbline_trainer.train(site(tmp_path / "site", 5.0), tmp_path / "cell.onnx")
    assert info["scores"]["policy"] < info["scores"]["trained"]
    assert info["method"].startswith(("the bundled", "tuned rule"))


def test_a_network_is_validated_on_slots_that_it_has_not_yet_met(tmp_path):
    scenario = load_scenario(site(tmp_path / "site", 40.0))
    load_bps = np.where(np.arange(300) < 169, 4e6, scenario.measured.rate_bps + 20e6)
    scenario = scenario.with_measured(replace(scenario.measured, rate_bps=load_bps))
    fitted = varied(scenario, "fit", 50, np.random.default_rng(0))
    assert max(episode.background_bps.max() for episode in fitted.each) <= 5e6
    judged = validation.validation_episodes(scenario, 0).each[0].background_bps[1:]
    assert judged.tolist() == load_bps[169:225].tolist()


@pytest.mark.parametrize(("earlier", "best"), [(90, "tuned rule"), (110, "bundled")])
def test_the_rule_is_chosen_only_if_it_also_wins_on_the_days_before(tmp_path, monkeypatch, earlier, best):
    def costs(trials, name):
        rule = 80 if trials.each[0].start_s else earlier
        return SimpleNamespace(
            cost_bytes=np.array([{"trained": 120, "bundled": 100, "tuned rule": rule}[name]])
        )

    monkeypatch.setattr(validation, "simulate", costs)
    names = {name: name for name in ("trained", "bundled", "tuned rule")}
    assert validation.validate(load_scenario(site(tmp_path / "site", 5.0)), names, 0).best == best


def test_an_exported_rule_plans_as_the_rule_does(tmp_path):
    rule = Tuned(0.08, 0.8, 0.5)
    info = dict(load_policy().info) | {"design": "headroom", "method": "tuned rule"}
    info["scaling"] = {}
    del info["acts_per"], info["features"]
    checkpoint.save(tmp_path, checkpoint.Checkpoint(training._linear(rule), info), [])
    export.export(tmp_path, tmp_path / "rule.onnx")
    trials = episodes(load_scenario("demo-cell"), draws=2)
    found = simulate(trials, load_policy(tmp_path / "rule.onnx")).cost_bytes
    assert found == pytest.approx(simulate(trials, rule).cost_bytes, rel=1e-3)


def test_the_file_and_the_network_agree_and_the_proof_can_fail():
    network, data = QNetwork(), (BUNDLED / "cell.onnx").read_bytes()
    network.load_state_dict(export.weights_in(BUNDLED / "cell.onnx"))
    export.prove(data, network, export.MODELS["pricing"])
    trials = episodes(load_scenario("demo-cell"), draws=4)
    served, trained = (
        simulate(trials, policy).cost_bytes.sum() for policy in (load_policy(), Greedy(network))
    )
    assert served == pytest.approx(trained, rel=0.01)
    with torch.no_grad():
        network.value.bias += 0.01
    with pytest.raises(EbblineError, match="differs from the trained"):
        export.prove(data, network, export.MODELS["pricing"])


def test_a_network_from_the_environment_is_served_as_it_was_judged(tmp_path):
    torch.manual_seed(0)
    env, path = CellEnv(site(tmp_path / "site", 5.0)), tmp_path / "mine.onnx"
    network = torch.nn.Sequential(
        torch.nn.Linear(10, 16), torch.nn.Tanh(), torch.nn.Linear(16, 7, bias=False)
    )
    network[0].weight.data *= 20
    info, actions = ebbline_trainer.export_network(network, env, path), set()

    def act(observation):
        actions.add(action := int(network(torch.from_numpy(observation)).argmax()))
        return action

    trials = episodes(env.scenario)
    assert simulate(trials, load_policy(path)).cost_bytes == simulate(trials, env.policy(act)).cost_bytes
    assert len(actions) > 1 and info["trained_on"]["end_s"] == 225 * 60
    with pytest.raises(EbblineError, match=r"expected \(2, 7\)"):
        ebbline_trainer.export_network(torch.nn.Linear(10, 3), env, path)


def test_released_weights_give_the_same_plans_with_and_without_the_new_features(monkeypatch):
    released, network = Path(__file__).parents[2] / "fixtures" / "cell-1.onnx", QNetwork()
    network.load_state_dict(export.weights_in(released))
    trials = episodes(load_scenario("demo-cell"))
    monkeypatch.setattr("ebbline_trainer.cell.actor.SCALING", {})  # as in the released file
    served, widened = (
        simulate(trials, policy).cost_bytes for policy in (load_policy(released), Greedy(network))
    )
    assert served == pytest.approx(widened, rel=0.02)
