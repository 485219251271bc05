"""The cell's learner with one idea taken away at a time, from random weights, on three seeds.

Usage: python benchmarks/cell_ablation.py DATA [--rounds N] [VARIANT ...]

Each network learns on the synthetic family alone. Its figure is its cost over the seasonal rule's, summed over the
six series of cell_weeks.py, from their fifth week on.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from cell_weeks import judged, runs, series

from ebbline.cell.policy import load_policy
from ebbline_sdk import load_scenario
from ebbline_trainer.cell.actor import Greedy
from ebbline_trainer.cell.dqn import learn
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.training import FROM_NOTHING, one_round

BASE = replace(FROM_NOTHING, updates=100, target_mix=0.04, learning_rate=4e-3)
VARIANTS = {
    "all": BASE,
    "no-regret": replace(BASE, regret_weight=0.0),
    "uniform": replace(BASE, sampling=replace(BASE.sampling, focus=1e9, evenness=0.0)),
    "one-step": replace(BASE, sampling=replace(BASE.sampling, steps=1)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    torch.set_num_threads(1)
    trials = runs([scenario for _, scenario in series(options.data, first_week=5)])
    rule = judged(trials, load_policy("seasonal"))[0].sum()
    draw = partial(one_round, load_scenario("default-cell"), "fit")
    for name in options.variants:
        print(f"| {name} |", end="")
        for seed in range(3):
            torch.manual_seed(seed)
            network = QNetwork()
            list(learn(network, draw, replace(VARIANTS[name], rounds=options.rounds), seed))
            print(f" {judged(trials, Greedy(network))[0].sum() / rule:.3f} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
