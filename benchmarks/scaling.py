"""Every command's start, and the SDK's jobs at their usual size and at ten times that.

python benchmarks/scaling.py [--seed 0]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path

from ebbline.cell.policy import load_policy
from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.cell.baselines import tuned_rule, tuning_episodes
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.report import write_report


def seconds(job, *arguments):
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    starts = {}
    for command in ("", *entry_points(group="ebbline.commands").names):
        line = [sys.executable, "-m", "ebbline", *command.split(), "--help"]
        starts[f"ebbline {command}"] = sorted(seconds(subprocess.check_output, line) for _ in range(5))[2]
    slowest = max(starts, key=starts.get)
    print(
        f"--help: {min(starts.values()) * 1e3:.0f} to {starts[slowest] * 1e3:.0f} ms ({slowest}); target 150 ms"
    )

    demo, policy = load_scenario("demo-cell"), load_policy()
    crowded = [t.model_copy(update={"ues": 10 * t.ues, "size": t.size / 10}) for t in demo.traffic]
    sizes = {
        "a day, 32 UEs": demo,
        "ten days": demo.changed(duration_s=10 * demo.duration_s),
        "320 UEs": demo.changed(traffic=crowded),
    }
    for name, scenario in sizes.items():
        trials = episodes(scenario, draws=20, seed=seed)
        bound = Hindsight(trials.each[0], trials.slot_s).unfitted_bytes
        comparison = evaluate(scenario, seeds=2, bound=False, planning=False)
        with tempfile.TemporaryDirectory() as folder:
            report_s = seconds(write_report, Path(folder, "report.html"), name, [comparison])
        print(
            f"{name}: simulating 20 episodes {seconds(simulate, trials, policy):.2f} s, "
            f"tuning the rule {seconds(tuned_rule, tuning_episodes(scenario, 'train')):.1f} s, "
            f"one bound {seconds(bound, trials.target_bps):.2f} s, the report {report_s:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
