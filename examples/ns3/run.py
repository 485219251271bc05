"""Run a scenario in ns-3 under each policy, and set the result beside the fluid simulator's."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import click
import numpy as np

from ebbline import EbblineError, Server
from ebbline.cell.policy import CellPolicy, load_policy
from ebbline.cell.rules import RULES
from ebbline.commands.options import DURATION
from ebbline_sdk.cell.episodes import Episodes, episodes
from ebbline_sdk.cell.exchange import read_outcome, write_workload
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.scenario import load_scenario
from ebbline_sdk.tables import Table

PROGRAM = Path(__file__).resolve().parents[2] / "build/ns3/cell"
ANY_PORT = "tcp://127.0.0.1:*"
BUNDLED = "bundled"

Figures = dict[str, float]
Runs = dict[tuple[str, str], list[Figures]]
"""Each episode's figures, by policy and simulator."""


@click.command()
@click.argument("scenario")
@click.option(
    "--policy",
    "names",
    multiple=True,
    default=("none", "mdop", BUNDLED),
    show_default=True,
    help=f"An .onnx file, {BUNDLED}, or a rule ({', '.join(RULES)}), which runs unguarded. May be repeated.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Chooses the draws.")
@click.option("--seeds", type=click.IntRange(1), default=1, help="How many draws to run.")
@click.option("--duration", type=DURATION, help="Shorten each episode to this, such as 4min.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as one line for each run.")
@click.option("--check", is_flag=True, help="Fail unless every other policy has less excess than none.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A folder to keep each run's files in.")
def main(
    scenario: str,
    names: tuple[str, ...],
    seed: int,
    seeds: int,
    duration: float | None,
    as_json: bool,
    check: bool,
    output: Path | None,
) -> None:
    """Run SCENARIO, a file or a bundled name, in ns-3 and in the fluid simulator.

    \b
    Examples:
      python examples/ns3/run.py paper-basic --seeds 3
      python examples/ns3/run.py examples/ns3/bursty.toml --policy mdop --policy cell.onnx
    """
    if not PROGRAM.exists():
        raise EbblineError(f"{PROGRAM} is missing; build it with `make -C examples/ns3 build`")
    if check and not {"none"} < set(names):
        raise EbblineError("--check needs the policy none, and another")
    if not isinstance(loaded := load_scenario(scenario), CellScenario):
        raise EbblineError(f"{scenario} is not a cell scenario")
    if duration is not None:
        if not loaded.slot_s <= duration <= loaded.duration_s:
            raise EbblineError("--duration must be from one slot to the scenario's own")
        loaded = loaded.changed(duration_s=duration)
    names = tuple(BUNDLED if name == "default" else name for name in names)  # its name in version 0.1.0
    policies = {name: policy_named(name) for name in names}
    drawn = episodes(loaded, "evaluate", seeds, seed)
    runs: Runs = {}
    with TemporaryDirectory() as scratch:
        for place, episode in enumerate(drawn.each, 1):
            one = replace(drawn, each=[episode])
            for name, policy in policies.items():
                click.echo(f"{name}: episode {place} of {len(drawn.each)}", err=True)
                folder = (output or Path(scratch)) / f"{Path(name).name}-{place}"
                outcomes = {"ns-3": in_ns3(one, name, policy, folder), "fluid": simulate(one, policy)}
                for simulator, outcome in outcomes.items():
                    figures = {key: value.item() for key, value in outcome.figures().items()}
                    runs.setdefault((name, simulator), []).append(figures)
                    if as_json:
                        run = {"policy": name, "sha256": policy.sha256, "simulator": simulator}
                        click.echo(json.dumps({**run, "episode": place, **figures}))
    if not as_json:
        click.echo(table(loaded.name, runs))
    if check:
        check_excess(runs)


def policy_named(name: str) -> CellPolicy:
    policy = load_policy(name)
    return unguarded(policy) if name in RULES else policy


def in_ns3(one: Episodes, name: str, policy: CellPolicy, folder: Path) -> Outcome:
    workload, receipts = folder / "workload.msgpack", folder / "receipts.msgpack"
    write_workload(one, workload)
    with serve_command(name) if policy.guarded else embedded_server(policy) as endpoint:
        options = {"workload": workload, "receipts": receipts, "endpoint": endpoint}
        command = [PROGRAM, f"--RngRun={one.each[0].seed}", *(f"--{k}={v}" for k, v in options.items())]
        # ns-3 spends a quarter of its time in malloc, and half as much with a larger cache of small blocks.
        if subprocess.call(command, env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=4096", **os.environ}):
            raise EbblineError(f"ns-3 failed under {name}")
    return read_outcome(one, receipts)


@contextmanager
def serve_command(name: str) -> Iterator[str]:
    """`ebbline serve` in a process of its own. None of the caller's settings for it apply."""
    command = [sys.executable, "-m", "ebbline", "serve", "--bind", ANY_PORT, "--log-level", "warning"]
    command += ["--policy", name]
    env = {key: value for key, value in os.environ.items() if not key.startswith("EBBLINE_")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            if not (server.stdout and (endpoint := server.stdout.readline().strip())):
                raise EbblineError("ebbline serve did not start")
            yield endpoint
        finally:
            server.terminate()


@contextmanager
def embedded_server(policy: CellPolicy) -> Iterator[str]:
    """The same server in this process, since the command never switches the guards off."""
    with Server(ANY_PORT, cell_policy=policy) as server:
        thread = Thread(target=server.run)
        thread.start()
        try:
            yield server.endpoint
        finally:
            server.stop()
            thread.join()


def mean(figures: list[Figures], key: str) -> float:
    return float(np.mean([one[key] for one in figures]))


def table(title: str, runs: Runs) -> Table:
    rows = [
        (
            name,
            simulator,
            f"{mean(figures, 'excess_bytes') / 1e6:.3f}",
            f"{mean(figures, 'late_bytes') / 1e6:.3f}",
            f"{1 - mean(figures, 'late_bytes') / mean(figures, 'offered_bytes'):.2%}",
            f"{mean(figures, 'undelivered_bytes') / 1e6:.3f}",
        )
        for (name, simulator), figures in runs.items()
    ]
    columns = "policy", "simulator", "excess MB", "late MB", "in time", "undelivered MB"
    return Table(title, columns, rows, "Means over the episodes, from the bytes received.")


def check_excess(runs: Runs) -> None:
    excess = {name: mean(figures, "excess_bytes") for (name, kind), figures in runs.items() if kind == "ns-3"}
    uncontrolled = excess.pop("none")
    if worse := [name for name in excess if excess[name] >= uncontrolled]:
        raise EbblineError(f"{', '.join(worse)} gave no less excess than no control")


if __name__ == "__main__":
    try:
        main()
    except EbblineError as error:
        sys.exit(f"Error: {error}")
