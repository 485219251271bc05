"""What a cell's run leaves behind: weights and plain data, with nothing that runs when it is loaded."""

import csv
import io
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ebbline.files import write_atomically
from ebbline_trainer.runs import TrainingError

CURVE_POINTS = 60
"""A policy file carries its learning curves, thinned to about this many points."""


class Checkpoint(NamedTuple):
    weights: dict[str, Tensor]
    info: dict[str, Any]
    """The policy file's metadata: at least design, scaling, method, scenario, seed and scores."""


def save(run: Path, checkpoint: Checkpoint, curves: list[dict[str, float]]) -> None:
    """Write the checkpoint, and `curves.csv` with a line for each round so far."""
    text = io.StringIO()
    metrics = list(curves[0]) if curves else []
    csv.writer(text).writerows(
        [["round", *metrics], *([step, *row.values()] for step, row in enumerate(curves, 1))]
    )
    write_atomically(run / "curves.csv", text.getvalue().encode())

    kept = list(enumerate(curves, 1))[:: max(1, len(curves) // CURVE_POINTS)]
    thinned = {metric: [[step, float(f"{row[metric]:.5g}")] for step, row in kept] for metric in metrics}
    data = io.BytesIO()
    torch.save({"weights": dict(checkpoint.weights), "info": {**checkpoint.info, "curves": thinned}}, data)
    write_atomically(run / "checkpoint.pt", data.getvalue())


def load(run: Path) -> Checkpoint:
    path = run / "checkpoint.pt"
    if not path.is_file():
        raise TrainingError(f"{run} has no checkpoint yet")
    try:
        return Checkpoint(**torch.load(path, weights_only=True))
    except Exception:  # torch raises half a dozen kinds for a damaged file
        raise TrainingError(f"{path} is damaged") from None
