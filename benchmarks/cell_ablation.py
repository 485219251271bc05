"""The cell's learner with one idea taken away at a time, from random weights, on three seeds.

Usage: python benchmarks/cell_ablation.py DATA [VARIANT ...] [--rounds N]

Each network learns on the synthetic family alone. Its figures are its cost over the seasonal rule's on the six series
of cell_weeks.py, summed, from their fifth week on; and the same on demo-cell, which costs little and has no history.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from cell_weeks import judged, runs, series

from ebbline.cell.policy import load_policy
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_trainer.cell.actor import Greedy
from ebbline_trainer.cell.dqn import learn
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.training import FROM_NOTHING, one_round

VARIANTS = {"all": {}, "last-weights": {"averaged": 0.0}, "one-step": {"steps": 1}}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--rounds", type=int, default=16)
    options = parser.parse_args()
    torch.set_num_threads(1)
    weeks = runs([scenario for _, scenario in series(options.data, first_week=5)])
    demo = episodes(load_scenario("demo-cell"), "validate", 12)

    def costs(policy):
        return judged(weeks, policy)[0].sum(), simulate(demo, policy).cost_bytes.sum()

    rule, draw = costs(load_policy("seasonal")), partial(one_round, load_scenario("default-cell"), "fit")
    for name in options.variants:
        print(f"| {name} |", end="")
        for seed in range(3):
            torch.manual_seed(seed)
            network = QNetwork()
            list(learn(network, draw, replace(FROM_NOTHING, rounds=options.rounds, **VARIANTS[name]), seed))
            ours = costs(Greedy(network))
            print(f" {ours[0] / rule[0]:.3f}, {ours[1] / rule[1]:.2f} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
