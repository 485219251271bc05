"""Training runs: from a scenario to a policy file, by way of a run folder. Each half does its own learning."""

import json
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TYPE_CHECKING, Any

from ebbline.checks import shown
from ebbline.errors import EbblineError
from ebbline.files import StrPath, write_atomically

if TYPE_CHECKING:
    from ebbline_sdk.scenario import Scenario

PRESETS = ("default", "paper")
SUFFIXES = {"cell": ".onnx", "handset": ".msgpack"}
RUN_FORMAT = 1
MAX_SEED, MAX_EFFORT = 2**31, 1000


class TrainingError(EbblineError):
    """A run cannot be started, read or exported."""


def train(
    scenario: "StrPath | Scenario",
    output: StrPath,
    *,
    seed: int = 0,
    preset: str = "default",
    run_dir: StrPath | None = None,
    effort: float = 1.0,
    progress: bool = False,
) -> dict[str, Any]:
    """Train a policy on `scenario`, write it to `output`, and return what `ebbline inspect` shows of it.

    Args:
        scenario: A TOML file, a bundled scenario's name, or a loaded scenario.
        output: The policy file: `.onnx` for a cell, `.msgpack` for a handset.
        seed: The same seed gives the same policy on the same machine.
        preset: `paper` follows the source paper's method to the letter.
        run_dir: A folder that keeps the checkpoints and learning curves.
        effort: How long to train, as a multiple of the usual.
        progress: Whether to show progress on standard error.
    """
    from ebbline_sdk.scenario import load_scenario

    loaded = load_scenario(scenario)
    if preset not in PRESETS:
        raise TrainingError(f"preset is {preset!r}; expected one of {', '.join(PRESETS)}")
    if not (isinstance(effort, Real) and 0 < float(effort) <= MAX_EFFORT):
        raise TrainingError(f"effort is {shown(effort)}; it must be above 0 and at most {MAX_EFFORT:,}")
    if not (isinstance(seed, Integral) and 0 <= seed <= MAX_SEED):
        raise TrainingError(f"seed is {shown(seed)}; it must be a whole number from 0 to {MAX_SEED:,}")
    seed, kind = int(seed), loaded.kind
    check_output(output, kind)
    with TemporaryDirectory() as scratch:
        run = Path(scratch if run_dir is None else run_dir)
        if (run / "run.json").exists():
            raise TrainingError(f"{run} already holds a run; choose another folder, or remove that one")
        record = {"format": RUN_FORMAT, "kind": kind, "scenario": loaded.name, "seed": seed, "preset": preset}
        write_atomically(run / "run.json", json.dumps(record).encode())
        opened = set(run.iterdir())
        try:
            import_module(f"ebbline_trainer.{kind}.training").train(
                loaded, run, seed=seed, preset=preset, effort=effort, progress=progress
            )
        except BaseException:
            if set(run.iterdir()) == opened:  # with no checkpoint, the folder is free for another try
                (run / "run.json").unlink()
            raise
        return export(run, output)


def export(run_dir: StrPath, output: StrPath) -> dict[str, Any]:
    """Write the policy in a run's checkpoint to `output`, and return what `ebbline inspect` shows of it."""
    try:
        record = json.loads((Path(run_dir) / "run.json").read_bytes())
        version, kind = record["format"], str(record["kind"])
    except (OSError, ValueError, KeyError, TypeError):
        raise TrainingError(f"{run_dir} is not a run; `ebbline train --run-dir` makes one") from None
    if version != RUN_FORMAT or kind not in SUFFIXES:
        raise TrainingError(f"{run_dir} is a {kind} run of format {version}; this version reads {RUN_FORMAT}")
    check_output(output, kind)
    info: dict[str, Any] = import_module(f"ebbline_trainer.{kind}.export").export(Path(run_dir), Path(output))
    return info


def check_output(output: StrPath, kind: str) -> None:
    """Refuse now what would otherwise fail only once the training is done, and lose it."""
    if Path(output).suffix.lower() != SUFFIXES[kind] or Path(output).is_dir():
        raise TrainingError(f"a {kind} policy is a file whose name ends in {SUFFIXES[kind]}, not {output}")
    try:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=Path(output).parent).close()
    except OSError as error:
        raise TrainingError(f"cannot write {output}: {error.strerror}") from None
