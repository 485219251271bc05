"""Cell policies on six long series: two weeks are the past, and the two that follow are judged, in one run.

Usage: python benchmarks/cell_weeks.py DATA [--first-week N] [--train FOLDER]

DATA holds scenarios/weeks-*.toml and their traces. Each series is scaled so that the 80th percentile of its past is
the target of 10 Mbit/s, and is cut at five times that. Figures are MB a day, for one draw.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ebbline.cell.policy import load_policy
from ebbline_sdk.cell.baselines import baselines
from ebbline_sdk.cell.episodes import over
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.scenario import Relative
from ebbline_sdk.fleet.cells import split
from ebbline_sdk.traces import Slots

WEEK, TARGET_BPS = 7 * 144, 10e6


def series(data, first_week):
    """A scenario for each series, on four weeks from `first_week`, which counts from 1."""
    for path in sorted(data.glob("scenarios/weeks-*.toml"), reverse=True):
        for name, cell in split(path, ["cell"]).cells.items():
            load = cell.measured.rate_bps[(first_week - 1) * WEEK :][: 4 * WEEK]
            load = np.minimum(load / np.percentile(load[: 2 * WEEK], 80), 5) * TARGET_BPS
            rates = {"target": Relative(TARGET_BPS, "bit/s"), "capacity": Relative(6 * TARGET_BPS, "bit/s")}
            measured = Slots(cell.measured.start_s, load, np.zeros(len(load), bool))
            yield name, cell.changed(background=None, **rates).with_measured(measured)


def runs(scenarios):
    """The four weeks of each, side by side."""
    each = [over(scenario, [range(4 * WEEK)], "evaluate", 1, 0) for scenario in scenarios]
    return replace(each[0], each=[trials.each[0] for trials in each])


def judged(trials, policy):
    """Each run's cost and late bytes in its last two weeks, in MB a day."""
    figures = simulate(trials, policy).during(np.arange(2 * WEEK, 4 * WEEK)).figures()
    return figures["cost_bytes"] / 14e6, figures["late_bytes"] / 14e6


def geometric_mean(ratios):
    return float(np.exp(np.log(ratios).mean()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--first-week", type=int, default=1)
    parser.add_argument("--train", type=Path, help="Also train on each past, and keep the policies here.")
    options = parser.parse_args()
    found = {}
    scenarios = dict(series(options.data, options.first_week))
    for name, scenario in scenarios.items():
        measured = (
            scenario.measured
        )  # the rules are tuned on three quarters, so this much gives them two weeks
        early = replace(measured, rate_bps=measured.rate_bps[: 19 * 144], gaps=measured.gaps[: 19 * 144])
        policies = baselines(scenario.with_measured(early)) | {"bundled": load_policy()}
        if options.train:
            import ebbline_trainer

            started_s, path = time.process_time(), options.train / f"{name}.onnx"
            info = ebbline_trainer.train(scenario.with_measured(early), path)
            print(f"{name}: {time.process_time() - started_s:.0f} s. {info['verdict']}", flush=True)
            policies["trained"] = load_policy(path)
        for label, policy in policies.items():
            found.setdefault(label, []).append(np.ravel(judged(runs([scenario]), policy)))

    print("| |", " | ".join(scenarios), "| ÷ seasonal rule | worst | late |")
    for label, figures in found.items():
        cost, late = np.transpose(figures)
        ratios = cost / np.transpose(found["seasonal rule"])[0]
        cells = [*(f"{x:,.0f}" for x in cost), f"{geometric_mean(ratios):.2f}", f"{ratios.max():.2f}"]
        print(f"| {label} |", " | ".join(cells), f"| {late.sum():,.0f} |")


if __name__ == "__main__":
    main()
