"""Cell policies against the rules, on the last quarter of the six Barcelona scenarios.

Usage: python benchmarks/cell_results.py DATA [--draws N] [--train FOLDER]

DATA holds the scenarios and their traces. Figures are MB a day, with any late bytes after a slash.
"""

import argparse
from pathlib import Path

import numpy as np
from cell_weeks import geometric_mean

from ebbline_sdk import evaluate

NAMES = [f"{cell}-{load}" for cell in ("elborn", "poblesec", "lescorts") for load in ("light", "heavy")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--train", type=Path, help="Also train on each past, and keep the policies here.")
    options = parser.parse_args()
    found = {}
    for name in NAMES:
        scenario, policies = options.data / "scenarios" / f"{name}.toml", {"bundled": None}
        if options.train:
            import ebbline_trainer

            policies["trained"] = options.train / f"{name}.onnx"
            ebbline_trainer.train(scenario, policies["trained"])
        for label, result in evaluate(scenario, policies, seeds=options.draws).results.items():
            figures = [np.mean(result.episodes.get(key, 0)) / 1e6 for key in ("cost_bytes", "late_bytes")]
            found.setdefault(label, []).append(figures)

    print("| |", " | ".join(NAMES), "| sum | ÷ tuned rule |")
    rule = np.transpose(found["tuned rule"])[0]
    for label, figures in found.items():
        cells = [f"{cost:,.0f}" + (f" / {late:,.0f}" if late else "") for cost, late in figures]
        cost = np.transpose(figures)[0]
        ratio = f"{geometric_mean(cost / rule):.2f}" if cost.all() and rule.all() else "-"
        print(f"| {label} |", " | ".join(cells), f"| {cost.sum():,.0f} | {ratio} |")


if __name__ == "__main__":
    main()
