import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.scenario import Site
from ebbline_sdk.cell.workload import Workload
from ebbline_trainer.cell.actor import Greedy
from ebbline_trainer.cell.dqn import Config, learn
from ebbline_trainer.cell.experience import Record, successors, transitions
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.targets import double_q


def test_the_online_network_chooses_and_the_target_network_values():
    online, target = torch.tensor([[1.0, 5.0], [2.0, 0.0]]), torch.tensor([[9.0, 3.0], [4.0, 7.0]])
    found = double_q(torch.tensor([1.0, -1.0]), torch.tensor([0.5, 0.0]), online, target)
    assert found.tolist() == [2.5, -1.0]  # plain Q-learning would give 5.5 for the first


@pytest.mark.parametrize("sent", [True, False])
def test_a_byte_is_followed_until_it_goes_out_or_its_episode_ends(sent):
    """Content 0 waits, and ends in slot 1. Content 1 waits from then to slot 2, the episode's last."""
    slots, rows = np.zeros(3), np.zeros(4)
    record = Record(
        *(np.arange(3.0), slots, slots),
        row=rows,
        place=np.array([0, 1, 1, 2]),
        content=np.array([0, 0, 1, 1]),
        can_end=rows,
        sent=np.array([False, True, False, sent]),
    )
    found = transitions(record, successors(record.content), np.array([0, 2]), 5)
    assert (found.next_cell.tolist(), found.next_must_send.tolist()) == ([1, 2], [1, sent])


def see_saw(rng):
    """The background fills the target in every other slot, so the answer is to send only after a full slot."""
    arrival, each = np.arange(0, 54, 2), []
    for _ in range(32):
        background_bps = 1e6 * np.where((np.arange(61) + rng.integers(2)) % 2, 1.0, 0.2)
        sizes = rng.uniform(2e4, 5e4, len(arrival))
        count = np.ones(len(arrival))
        load = Workload(
            np.arange(27),
            0 * arrival,
            arrival + rng.integers(2, size=27),
            5 * count,
            sizes,
            1e6 * count,
            0 * count,
        )
        each.append(Episode(background_bps, load, 0.0, 0, 0, 0, 0))
    return Episodes(each, 1.0, 1e7, 1e6, 2.0, ["toy"], Site())


def test_a_policy_that_has_planned_one_cell_can_be_freed():
    policy, trials = Greedy(QNetwork()), see_saw(np.random.default_rng(0))
    simulate(trials.only(trials.each[0]), policy)
    policy = weakref.ref(policy)
    gc.collect()
    assert policy() is None


def test_the_learner_solves_a_toy_problem():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network, trials = QNetwork(), see_saw(np.random.default_rng(99))
    offered = simulate(trials, Greedy(network)).size_bytes.sum()
    assert simulate(trials, Greedy(network)).cost_bytes.sum() > 0.2 * offered
    config = replace(
        Config(),
        rounds=8,
        updates=100,
        epsilons=(0.5, 0.05),
        batch_size=256,
        learning_rates=(5e-3, 1e-3),
        target_mix=0.05,
    )
    assert len(list(learn(network, see_saw, config, seed=0))) == 8
    assert simulate(trials, Greedy(network)).cost_bytes.sum() < 0.01 * offered
