"""From a checkpoint to one sealed ONNX file, which is proved to give the trained model's values."""

import json
import logging
import warnings
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ebbline.cell.choice import HEADROOMS, OBSERVED
from ebbline.cell.features import CELL, ROW
from ebbline.cell.model import FORMAT, INFO_KEY, SEAL_KEY, Model
from ebbline.cell.paper import INPUTS
from ebbline.cell.policy import DESIGNS, parse_policy
from ebbline.files import write_atomically
from ebbline_sdk.cell.parts import trained_on
from ebbline_trainer.cell import checkpoint
from ebbline_trainer.cell.network import QNetwork, widened
from ebbline_trainer.cell.paper import PaperNetwork
from ebbline_trainer.networks import scoring
from ebbline_trainer.runs import TrainingError

OPSET, IR_VERSION = 18, 8
"""Fixed, because a newer `onnx` would stamp versions that older runtimes refuse."""


class Design(NamedTuple):
    """How to build one kind of model, and call it."""

    build: Callable[[], nn.Module]
    inputs: dict[str, tuple[str, int]]
    """For each input, what its first axis counts and how many features it has. Zero marks an index of cells."""


MODELS = {
    "pricing": Design(
        QNetwork,
        {"cell": ("cells", len(CELL)), "row": ("rows", len(ROW)), "index": ("rows", 0)},
    ),
    "headroom": Design(lambda: nn.Linear(3, 1), {"cell": ("cells", 3)}),
    "paper": Design(PaperNetwork, {"row": ("rows", len(INPUTS))}),
    "paper-ue": Design(PaperNetwork, {"row": ("rows", len(INPUTS))}),
    "choice": Design(nn.Identity, {"cell": ("cells", len(OBSERVED))}),  # the network is a user's own
}


def export(run: Path, output: Path) -> dict[str, Any]:
    weights, info = checkpoint.load(run)
    with torch.random.fork_rng():
        network = MODELS[info["design"]].build().eval()
    network.load_state_dict(widened(weights) if info["design"] == "pricing" else weights)
    return _written(network, info, output)


def export_network(scores: nn.Module, env: Any, output: Path) -> dict[str, Any]:
    """Write a network that scores the Gymnasium environment's actions, for a batch of its observations."""
    with scoring(2):
        shape = tuple(scores(torch.zeros(2, len(OBSERVED))).shape)
    if shape != (2, len(HEADROOMS)):
        raise TrainingError(
            f"for 2 observations the network gives {shape}; expected (2, {len(HEADROOMS)}) scores"
        )
    scenario = env.unwrapped.scenario
    info = {
        "design": "choice",
        "scaling": {},
        "method": "a network trained on the Gymnasium environment",
        "scenario": scenario.name,
        "seed": 0,
        "scores": {},
        "trained_on": trained_on(scenario, env.unwrapped.part),
    }
    return _written(scores, info, output)


def _written(network: nn.Module, info: dict[str, Any], output: Path) -> dict[str, Any]:
    design, interface = MODELS[info["design"]], DESIGNS[info["design"]].interface
    header = {
        "kind": "cell",
        "format": FORMAT,
        "acts_per": interface.acts_per,
        "features": interface.features,
    }
    data = seal(_graph(network, design, interface.outputs), header | info)
    prove(data, network, design)
    checked = dict(parse_policy(data, str(output)).info)
    write_atomically(output, data)
    return checked


def seal(model: onnx.ModelProto, info: dict[str, Any]) -> bytes:
    """The model's bytes, with its metadata and, last of all, its checksum."""
    del model.metadata_props[:]
    model.metadata_props.add(key=INFO_KEY, value=json.dumps(info, allow_nan=False))
    model.metadata_props.add(key=SEAL_KEY, value=f"format={info['format']} sha256={'0' * 64}")
    body: bytes = model.SerializeToString()[:-64]
    return body + sha256(body).hexdigest().encode()


def prove(data: bytes, network: nn.Module, design: Design) -> None:
    """Compare every output, for a batch and for one row alone: a mean taken across the batch shows only there."""
    model = Model(data, "the exported model")
    for cells, rows in ((1, 1), (7, 300)):
        inputs = _examples(design, cells, rows)
        with torch.no_grad():
            expected = network(*inputs.values())
        found = model({name: x.numpy() for name, x in inputs.items()})
        for name, ours, theirs in zip(
            model.outputs, found, expected if isinstance(expected, tuple) else [expected], strict=True
        ):
            tolerance = 1e-4 * max(1.0, float(theirs.abs().max()))
            if ours.shape != theirs.shape or not np.allclose(ours, theirs.numpy(), rtol=0, atol=tolerance):
                raise TrainingError(
                    f"the exported model's {name} differs from the trained one's; nothing was written"
                )


def weights_in(path: Path) -> dict[str, Tensor]:
    """The weights of an exported `QNetwork`, to train on from."""
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    with torch.random.fork_rng():
        return widened({name: torch.tensor(stored[name]) for name in QNetwork().state_dict()})


def _graph(network: nn.Module, design: Design, outputs: list[str]) -> onnx.ModelProto:
    axes = {axis: torch.export.Dim(axis) for axis, _ in design.inputs.values()}
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    exporter.setLevel(logging.ERROR)  # it reports every optional package that is not installed
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                tuple(_examples(design, 3, 5).values()),
                input_names=list(design.inputs),
                output_names=outputs,
                dynamic_shapes=[{0: axes[axis]} for axis, _ in design.inputs.values()],
                opset_version=OPSET,
                external_data=False,
                verbose=False,
            )
    finally:
        exporter.setLevel(level)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _examples(design: Design, cells: int, rows: int) -> dict[str, Tensor]:
    generator, sizes = torch.Generator().manual_seed(0), {"cells": cells, "rows": rows}
    return {
        name: torch.randn(sizes[axis], width, generator=generator)
        if width
        else torch.randint(cells, (sizes[axis],), generator=generator)
        for name, (axis, width) in design.inputs.items()
    }
