"""The cell's learner with one idea taken away at a time: cost on the evaluate blocks, over the tuned rule's.

python benchmarks/cell_ablation.py SCENARIO_FOLDER [--seed 0]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from cell_results import geometric_mean

from ebbline.files import BUNDLED
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.baselines import tuned_rule
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_trainer.cell.actor import Greedy
from ebbline_trainer.cell.augment import JUMP, varied
from ebbline_trainer.cell.dqn import learn
from ebbline_trainer.cell.experience import Sampling
from ebbline_trainer.cell.export import weights_in
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.training import FROM_BUNDLED, FROM_NOTHING, ROUND_SLOTS

NAMES = ("elborn-heavy", "poblesec-heavy", "lescorts-light")
FRESH = {"bundled": False, "epsilons": FROM_NOTHING.epsilons, "learning_rate": FROM_NOTHING.learning_rate}
VARIANTS = {
    "all of it": {},
    "no double": {"double": False},
    "no displacement": {"sampling": Sampling(displace=False)},
    "one-step targets": {"sampling": Sampling(steps=1)},
    "uniform sampling": {"sampling": Sampling(focus=np.inf, evenness=0.0)},
    "no regret loss": {"regret_weight": 0.0},
    "no splicing": {"jump": 0.0},
    "no bundled start": FRESH,
    "no bundled start, no dueling": FRESH | {"dueling": False},
}


def trained(scenario, seed, bundled=True, dueling=True, jump=JUMP, **changes):
    torch.manual_seed(seed)
    network, count = QNetwork(dueling=dueling), ROUND_SLOTS // scenario.slots
    if bundled:
        network.load_state_dict(weights_in(BUNDLED / "cell.onnx"))
    list(
        learn(
            network,
            lambda rng: varied(scenario, "fit", count, rng, jump),
            replace(FROM_BUNDLED, **changes),
            seed,
        )
    )
    return Greedy(network)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    scenarios = [load_scenario(arguments.scenarios / f"{name}.toml") for name in NAMES]
    trials = [episodes(scenario, draws=20) for scenario in scenarios]
    rule = [
        simulate(judged, tuned_rule(s)).cost_bytes.mean() for s, judged in zip(scenarios, trials, strict=True)
    ]
    for title, variant in VARIANTS.items():
        policies = [trained(scenario, arguments.seed, **variant) for scenario in scenarios]
        ratios = np.array([outcome.cost_bytes.mean() for outcome in map(simulate, trials, policies)]) / rule
        print(f"{title:30}{geometric_mean(ratios):.2f} {ratios.round(2)}", flush=True)


if __name__ == "__main__":
    main()
