"""Cell training beside Tianshou's dueling double DQN on the Gymnasium environment.

    python benchmarks/training_speed.py [--seed 0] [--scenario demo-cell] [--effort 0.25]

Ours is run twice: as a user runs it, which starts from the bundled policy, and from random weights for as many
rounds. Tianshou gets ten times the CPU time of the longer, and its best checkpoint on validation data is judged.
"""

import argparse
import copy
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from gymnasium.wrappers import TransformReward
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

from ebbline.cell.policy import load_policy
from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.cell.environment import CellEnv
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_trainer import train
from ebbline_trainer.cell.actor import Greedy
from ebbline_trainer.cell.dqn import learn
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.training import FROM_BUNDLED, FROM_NOTHING, one_round

ENVS, CHECKPOINTS = 4, 10

# The best of 17 settings on demo-cell's validation episodes, in ten minutes of CPU: learning rates of 1.5e-4 to
# 2e-3, returns of 1 to 80 steps, discounts of 0.8 to 0.999, widths of 32 to 256 and reward scales of 1 to 100.
# Fourteen ran for 15 s, too short to tell them apart. Two of those and three with longer returns then ran for
# 58 s, once each: these settings cost 2.77 GB a day, and the others 2.98 to 3.37.
SETTINGS = {"learning_rate": 1e-3, "steps": 80, "discount": 0.999, "width": 64, "reward_scale": 3}


def as_policy(net):
    return CellEnv.policy(torch.inference_mode()(lambda seen: int(net(seen[None])[0].argmax())))


def tianshou(scenario, seed, budget_s, *, learning_rate, steps, discount, width, reward_scale):
    """The network at each tenth of the budget."""
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (Tianshou explores with the global generator)
    env = CellEnv(scenario)
    envs = DummyVectorEnv(
        [lambda: TransformReward(CellEnv(scenario, "fit"), lambda r: reward_scale * r)] * ENVS
    )
    head = {"hidden_sizes": [width]}
    net = Net(
        state_shape=env.observation_space.shape,
        action_shape=int(env.action_space.n),
        hidden_sizes=[width],
        dueling_param=(head, dict(head)),
    )
    policy = DiscreteQLearningPolicy(model=net, action_space=env.action_space)
    learner = DQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=learning_rate),
        gamma=discount,
        n_step_return_horizon=steps,
        target_update_freq=200,
    )
    collector = Collector(learner, envs, VectorReplayBuffer(300_000, ENVS), exploration_noise=True)
    collector.reset(gym_reset_kwargs={"seed": seed})
    started, kept = time.process_time(), []
    with policy_within_training_step(policy):
        while len(kept) < CHECKPOINTS:
            spent = (time.process_time() - started) / budget_s
            policy.set_eps_training(max(0.05, 1 - spent / 0.3))
            collector.collect(n_step=2 * ENVS)
            if len(collector.buffer) > 1000:
                learner.update(collector.buffer, 128)
            if spent * CHECKPOINTS >= len(kept) + 1:
                kept.append(copy.deepcopy(net))
    print(f"Tianshou: {collector.collect_step:,} steps in {budget_s:.0f} s")
    return kept


def from_nothing(scenario, seed, effort):
    """Our learner alone, from random weights. Its last network is judged, with no rule to fall back on."""
    torch.manual_seed(seed)
    network = QNetwork()
    config = replace(
        FROM_BUNDLED,
        rounds=max(1, round(FROM_BUNDLED.rounds * effort)),
        epsilons=FROM_NOTHING.epsilons,
        learning_rates=FROM_NOTHING.learning_rates,
    )
    list(learn(network, lambda rng: one_round(scenario, "fit", rng), config, seed))
    return Greedy(network)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scenario", default="demo-cell")
    parser.add_argument("--effort", type=float, default=0.25)
    options = parser.parse_args()
    torch.set_num_threads(1)
    scenario = load_scenario(options.scenario)
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        info = train(scenario, Path(folder, "cell.onnx"), seed=options.seed, effort=options.effort)
        took_s = time.process_time() - started
        ours = load_policy(Path(folder, "cell.onnx"))
    print(f"ours: {info['method']} in {took_s:.0f} s", flush=True)
    started = time.process_time()
    fresh = from_nothing(scenario, options.seed, options.effort)
    fresh_s = time.process_time() - started
    print(f"ours, from nothing: {fresh_s:.0f} s", flush=True)
    trials = episodes(scenario, "validate", 6)
    candidates = map(as_policy, tianshou(scenario, options.seed, 10 * max(took_s, fresh_s), **SETTINGS))
    theirs = min(candidates, key=lambda policy: simulate(trials, policy).cost_bytes.sum())
    print(evaluate(scenario, {"ours": ours, "ours, from nothing": fresh, "Tianshou": theirs}, bound=False))


if __name__ == "__main__":
    main()
