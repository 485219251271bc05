import pytest
import torch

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


def test_a_network_of_another_shape_is_refused(env, tmp_path):
    with pytest.raises(TrainingError, match="three finite scores"):
        export_network(torch.nn.Linear(7, 2), env, tmp_path / "mine.msgpack")
