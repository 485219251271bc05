"""Train a stock Stable-Baselines3 agent on a cell, export it, and judge it beside the baselines.

    python examples/stable_baselines.py [SCENARIO [STEPS]]

`ebbline serve --policy ppo.onnx` then serves the file that it writes.
"""

import sys

import gymnasium
from stable_baselines3 import PPO

import ebbline_sdk
from ebbline_trainer import export_network

scenario = sys.argv[1] if len(sys.argv) > 1 else "demo-cell"
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 20_000

env = gymnasium.make("ebbline_sdk.environments:ebbline/Cell-v0", scenario=scenario)
model = PPO("MlpPolicy", env, seed=0, device="cpu").learn(steps)
export_network(model, env, "ppo.onnx")

print(ebbline_sdk.evaluate(scenario, {"PPO": "ppo.onnx", "bundled": None}, seeds=10))
