"""Train a stock Stable-Baselines3 agent on a cell, and judge it beside the baselines.

Usage: python examples/stable_baselines.py [SCENARIO [STEPS]]
"""

import sys

import gymnasium
from stable_baselines3 import PPO

import ebbline_sdk

scenario = sys.argv[1] if len(sys.argv) > 1 else "demo-cell"
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 20_000

env = gymnasium.make("ebbline_sdk.environments:ebbline/Cell-v0", scenario=scenario)
model = PPO("MlpPolicy", env, seed=0, device="cpu").learn(steps)

agent = env.unwrapped.policy(lambda observation: model.predict(observation, deterministic=True)[0])
print(ebbline_sdk.evaluate(scenario, {"PPO": agent, "bundled": None}, seeds=10))
