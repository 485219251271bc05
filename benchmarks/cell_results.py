"""Trained and bundled cell policies against the rules, on the six Barcelona scenarios.

    python benchmarks/cell_results.py SCENARIO_FOLDER OUT_FOLDER [--seeds 0 1 2] [--later]

Each policy is trained by `ebbline_trainer.train` and judged from its exported file. With --later, training and
the tuned rule see only the first three quarters of each trace's days, and the rest are judged.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ebbline.cell.policy import load_policy
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.baselines import baselines
from ebbline_sdk.cell.episodes import blocks, episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.traces import Trace

NAMES = [f"{cell}-{load}" for cell in ("elborn", "poblesec", "lescorts") for load in ("light", "heavy")]


def geometric_mean(ratios):
    """Ratios of nearly zero are left out: one day without cost would otherwise decide the mean."""
    return float(np.exp(np.log([ratio for ratio in ratios if ratio > 0.01]).mean()))


def trials(scenario, part, count):
    """At least `count` episodes on the part's blocks; for zero, one on the first."""
    drawn = episodes(scenario, part, max(1, -(-count // len(blocks(scenario, part)))))
    return drawn if count else replace(drawn, each=drawn.each[:1])


def days(scenario, first, last):
    rate_bps = scenario.measured.rate_bps[first * scenario.slots : last * scenario.slots]
    return scenario.with_trace(Trace(np.arange(len(rate_bps)) * scenario.slot_s, rate_bps, scenario.slot_s))


def split(scenario):
    """The scenario on its earlier days, and 20 draws on each of the later ones."""
    count = len(scenario.measured.rate_bps) // scenario.slots
    cut = round(0.75 * count)
    later = [episodes(days(scenario, day, day + 1), draws=20, seed=day) for day in range(cut, count)]
    return days(scenario, 0, cut), replace(later[0], each=[episode for day in later for episode in day.each])


def main():
    from ebbline_trainer import train

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--later", action="store_true")
    arguments = parser.parse_args()
    costs = {}
    for name in NAMES:
        scenario = load_scenario(arguments.scenarios / f"{name}.toml")
        scenario, judged = split(scenario) if arguments.later else (scenario, episodes(scenario, draws=20))
        policies = baselines(scenario) | {"bundled": load_policy()}
        for seed in arguments.seeds:
            path = arguments.out / f"{name}-{seed}{'-later' * arguments.later}.onnx"
            if not path.exists():
                started = time.process_time()
                train(scenario, path, seed=seed)
                print(f"{name}, seed {seed}: trained in {time.process_time() - started:.0f} s of CPU")
            policies[f"seed {seed}"] = load_policy(path)
        for label, policy in policies.items():
            figures = simulate(judged, policy).figures()
            costs.setdefault(label, []).append(figures["cost_bytes"].mean())
            excess, late = (figures[key].mean() / 1e6 for key in ("excess_bytes", "late_bytes"))
            print(f"{name:15} {label:11} {excess:8.1f} / {late:7.1f} MB  {policy.info['method']}", flush=True)
    for label, cost in costs.items():
        to_mdop, to_rule = np.divide(cost, costs["MDOP"]), np.divide(cost, costs["tuned rule"])
        means = f"÷ MDOP {geometric_mean(to_mdop):.3f}  ÷ tuned rule {geometric_mean(to_rule):.3f}"
        print(f"{label:11} {means} {to_rule.round(2)}")


if __name__ == "__main__":
    main()
