"""The whole loop on bundled scenarios: train both policies, serve them, and judge the server over ZeroMQ."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from ebbline import Client, EbblineError
from ebbline.units import format_size
from ebbline_sdk.comparison import Comparison
from ebbline_sdk.evaluation import evaluate
from ebbline_sdk.report import write_report
from ebbline_trainer.runs import SUFFIXES, train

SCENARIOS = {"cell": "demo-cell", "handset": "demo-handset"}
EFFORT = {"cell": 0.5, "handset": 1.0}
SEEDS = {"cell": 20, "handset": 2}
"""Every decision crosses a socket, so there are few draws."""


class DemoError(EbblineError):
    """The demo cannot start its server."""


def run_demo(folder: Path, say: Callable[[str], object], *, progress: bool = False) -> list[Comparison]:
    """Leave both policies and `report.html` in `folder`. `say` hears of each step as it starts."""
    files = {kind: folder / f"{scenario}{SUFFIXES[kind]}" for kind, scenario in SCENARIOS.items()}
    infos = {}
    for kind, scenario in SCENARIOS.items():
        say(f"Training {files[kind]}")
        infos[kind] = train(scenario, files[kind], effort=EFFORT[kind], progress=progress)

    comparisons = []
    with serving(files) as endpoint, Client(endpoint, timeout_s=10.0, fallback=False) as client:
        for kind, scenario in SCENARIOS.items():
            say(f"Driving the server at {endpoint} through {scenario}")
            policies = {"trained": client, "bundled": None}
            comparison = evaluate(scenario, policies, seeds=SEEDS[kind], planning=True, progress=progress)
            comparisons.append(_with_info(comparison, "trained", infos[kind]))
        say(f"Writing {folder / 'report.html'}")
        write_report(folder / "report.html", "Ebbline demo", comparisons)
    return comparisons


def what_yielding_gives(cell: Comparison) -> str:
    """The simulated shaper, beside the policy that was trained and beside a plain low class."""

    def fares(name: str) -> str:
        excess, late = (format_size(cell.mean(name, key).mean) for key in ("excess_bytes", "late_bytes"))
        return f"puts {excess} over the target, and leaves {late} late"

    return (
        f"What yielding gives, {cell.episode}: the trained policy sets rates a slot ahead, so it has to guess the "
        f"other traffic. It {fares('trained')}. A low class yields to that traffic as it comes, but knows no "
        f"deadlines. It {fares('low class')}. `ebbline shape` yields and keeps deadlines. It {fares('shaper')}."
    )


@contextmanager
def serving(files: Mapping[str, Path]) -> Iterator[str]:
    """`ebbline serve` in a second process, on a free port of this machine. Gives its endpoint."""
    command = [sys.executable, "-P", "-m", "ebbline", "serve", "--bind", "tcp://127.0.0.1:*"]
    command += [f"--{kind}-policy={path}" for kind, path in files.items()]
    # The settings of a real server on this machine, such as its keys and its record, are not the demo's.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("EBBLINE_")}
    with (
        TemporaryFile("w+") as log,
        TemporaryDirectory() as state,
        subprocess.Popen(
            [*command, "--state", state], stdout=subprocess.PIPE, stderr=log, env=environment, text=True
        ) as server,
    ):
        try:
            assert server.stdout is not None
            if not (endpoint := server.stdout.readline().strip()):
                server.wait()
                log.seek(0)
                raise DemoError(f"the server did not start: {log.read().strip()}")
            yield endpoint
        finally:
            server.terminate()


def _with_info(comparison: Comparison, name: str, info: Mapping[str, object]) -> Comparison:
    """A server does not tell how its policy learned, but here the file is at hand."""
    results = {**comparison.results, name: replace(comparison.results[name], info=info)}
    note = f"{name} answered over ZeroMQ from a second process. Its method: {info['method']}."
    yielding = [what_yielding_gives(comparison)] if comparison.kind == "cell" else []
    return replace(comparison, results=results, notes=[*yielding, *comparison.notes, note])
