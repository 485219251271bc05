import pytest
import torch
from gymnasium.wrappers import NormalizeObservation, TimeLimit
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from ebbline import HandsetAgent, HandsetState
from ebbline_sdk.handset.environment import HandsetEnv
from ebbline_trainer import export_network
from ebbline_trainer.runs import TrainingError


@pytest.fixture(scope="module")
def env():
    return HandsetEnv("paper-zones")


def test_the_file_takes_cellular_where_the_network_does(env, tmp_path):
    network = torch.nn.Linear(7, 3)
    with torch.no_grad():  # cellular wins when log10(1 + MB left) passes 1, which is at 9 MB
        network.weight.zero_()[1, 0] = 1
        network.bias[:] = torch.tensor([1.0, 0.0, 0.0])
    export_network(network, env, tmp_path / "mine.msgpack")
    agent = HandsetAgent(tmp_path / "mine.msgpack")
    states = (
        HandsetState(remaining_bytes=k, deadline_s=560, cellular_bps=2e6, wifi_bps=0) for k in (7e6, 12e6)
    )
    assert [(c.action, c.reason) for c in map(agent.decide, states)] == [
        ("idle", "policy"),
        ("cellular", "policy"),
    ]


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (torch.nn.Linear(7, 2), "three finite scores"),
        (torch.nn.GRU(7, 3), "three finite scores"),  # it gives a tuple
        (torch.nn.Linear(10, 7), "fails on a batch"),
    ],
)
def test_a_network_of_another_shape_is_refused(env, tmp_path, network, cause):
    with pytest.raises(TrainingError, match=cause):
        export_network(network, env, tmp_path / "mine.msgpack")


@pytest.mark.parametrize("name", ["q_net", "action_net"])
def test_a_modules_layers_may_have_the_names_that_stable_baselines_uses(env, tmp_path, name):
    network = torch.nn.Sequential()
    network.add_module(name, torch.nn.Linear(7, 3))
    assert export_network(network, env, tmp_path / "mine.msgpack")["kind"] == "handset"


def test_a_network_that_learned_from_changed_observations_is_refused(env, tmp_path):
    def normalized(**options):
        return PPO("MlpPolicy", VecNormalize(DummyVecEnv([lambda: env]), **options))

    path = tmp_path / "mine.msgpack"
    with pytest.raises(TrainingError, match="NormalizeObservation changes the observations"):
        export_network(torch.nn.Linear(7, 3), TimeLimit(NormalizeObservation(env), 50), path)
    with pytest.raises(TrainingError, match="VecNormalize changes the observations"):
        export_network(normalized(), env, path)
    assert not path.exists()
    assert export_network(normalized(norm_obs=False), TimeLimit(env, 50), path)["kind"] == "handset"
