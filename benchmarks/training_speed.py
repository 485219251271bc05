"""Cell training beside Tianshou's dueling double DQN on the Gymnasium environment.

    python benchmarks/training_speed.py [--seed 0] [--scenario demo-cell] [--effort 0.25]

Tianshou gets ten times the CPU time that our whole `train` took, export included, and its best checkpoint on
validation data is the one judged. Ours starts from the bundled policy, as it does for a user.
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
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

ENVS, CHECKPOINTS = 4, 10


def as_policy(net):
    return CellEnv.policy(torch.inference_mode()(lambda seen: int(net(seen[None])[0].argmax())))


def tianshou(scenario, seed, budget_s):
    """The network at each tenth of the budget."""
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (Tianshou explores with the global generator)
    env, envs = CellEnv(scenario), DummyVectorEnv([lambda: CellEnv(scenario, "fit")] * ENVS)
    head = {"hidden_sizes": [64]}
    net = Net(
        state_shape=env.observation_space.shape,
        action_shape=int(env.action_space.n),
        hidden_sizes=[64],
        dueling_param=(head, dict(head)),
    )
    policy = DiscreteQLearningPolicy(model=net, action_space=env.action_space)
    learner = DQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=5e-4),
        gamma=0.99,
        n_step_return_horizon=5,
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
    trials = episodes(scenario, "validate", 6)
    candidates = map(as_policy, tianshou(scenario, options.seed, 10 * took_s))
    theirs = min(candidates, key=lambda policy: simulate(trials, policy).cost_bytes.sum())
    print(evaluate(scenario, {"ours": ours, "Tianshou": theirs}, bound=False, planning=False))


if __name__ == "__main__":
    main()
