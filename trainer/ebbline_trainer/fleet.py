"""A policy for each cell of a long table, kept only where it beats the bundled one."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ebbline.files import BUNDLED, StrPath, read_policy, write_atomically
from ebbline.server.folder import policy_file_name
from ebbline_sdk.cell.parts import holds_back
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.fleet.cells import FleetError, fingerprint, split
from ebbline_sdk.fleet.journal import Journal
from ebbline_sdk.fleet.tasks import run_each
from ebbline_sdk.scenario import Scenario
from ebbline_sdk.tables import Table
from ebbline_trainer.runs import TrainingError, train

JOURNAL = "fleet.sqlite"
"""In the output folder: what each cell was trained on, and how it scored."""


@dataclass(frozen=True)
class Trained:
    cells: dict[str, dict[str, Any]]
    """By name: the `method`, the validation `scores`, and the `sha256` of the cell's file or None."""
    skipped: dict[str, str]

    def __str__(self) -> str:
        rows = [
            [
                name,
                _ratio(cell["scores"]),
                *((cell["method"], policy_file_name(name)) if cell["sha256"] else ("-", "-")),
            ]
            for name, cell in self.cells.items()
        ]
        tables = [Table("Validation", ["cell", "cost ÷ bundled", "its own policy", "file"], rows)]
        if self.skipped:
            tables.append(Table("Skipped", ["cell", "why"], [list(item) for item in self.skipped.items()]))
        kept = sum(bool(cell["sha256"]) for cell in self.cells.values())
        answer = f"{kept:,} of {len(self.cells):,} trained cells beat the bundled policy, and keep their own."
        return "\n\n".join([*map(str, tables), answer])


def train_each(
    scenario: "StrPath | Scenario",
    output: StrPath,
    *,
    each: Sequence[str],
    ray_address: str | None = None,
    seed: int = 0,
    preset: str = "default",
    effort: float = 1.0,
) -> Trained:
    """Train the cells that the folder `output` lacks a result for."""
    folder = Path(output)
    if folder.is_file() or folder.suffix.lower() == ".onnx":
        raise FleetError(f"with --each the output is a folder of policies, not a file such as {output}")
    if preset != "default":
        raise FleetError(f"--each starts from the bundled policy, so it cannot go with --preset {preset}")
    fleet = split(scenario, each)
    settings = {"seed": seed, "preset": preset, "effort": effort}
    start = _digest(BUNDLED / "cell.onnx")
    prints = {name: fingerprint(cell, settings, start) for name, cell in fleet.cells.items()}

    results: dict[str, Any] = {}
    with closing(Journal(folder / JOURNAL)) as journal:
        for name, made_from in prints.items():
            entry, path = journal.get(name), folder / policy_file_name(name)
            if entry and entry[0] == made_from and entry[1]["sha256"] in (None, _digest(path)):
                results[name] = entry[1]
        left = {name: partial(tuple, (fleet.cells[name], settings)) for name in prints if name not in results}
        run = run_each(_train, left, address=ray_address, done=len(results), progress=sys.stderr.isatty())
        with closing(run):
            for name, result in run:
                if isinstance(result, str):
                    results[name] = result
                else:
                    results[name] = _keep(folder / policy_file_name(name), *result, journal.get(name))
                    journal.put(name, prints[name], results[name])
    return Trained(*fleet.sorted_out(results))


def _train(cell: CellScenario, settings: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """On a worker: the policy's bytes, and what it is and scored."""
    if not holds_back(cell):
        raise TrainingError("its trace is too short to set days aside for validation")
    with TemporaryDirectory() as scratch:
        file = Path(scratch) / "cell.onnx"
        info = train(cell, file, **settings)
        return file.read_bytes(), {key: info[key] for key in ("method", "scores")}


def _keep(
    path: Path, data: bytes, info: dict[str, Any], earlier: tuple[str, dict[str, Any]] | None
) -> dict[str, Any]:
    """Write a policy that won. One that lost takes away the file of an earlier run, but no one else's."""
    if info["scores"]["policy"] < info["scores"]["bundled"]:
        write_atomically(path, data)
        return info | {"sha256": sha256(data).hexdigest()}
    if earlier and earlier[1]["sha256"] and earlier[1]["sha256"] == _digest(path):
        path.unlink()
    return info | {"sha256": None}


def _digest(path: Path) -> str | None:
    return sha256(read_policy(path)).hexdigest() if path.is_file() else None


def _ratio(scores: dict[str, float]) -> str:
    return f"{scores['policy'] / scores['bundled']:.3f}" if scores["bundled"] else "-"
