"""Copies of what a controller remembers of one cell, or an agent of one device.

With one, a decision can be made again elsewhere: by a candidate policy, or from a record that begins in the
middle of a run. This is the only module that reaches into those memories. It goes by their fields' names, so
a copy that another version stored is either read right or refused.
"""

from copy import copy
from typing import Any

import numpy as np

from ebbline.cell.controller import CellController
from ebbline.cell.core import CellPolicy
from ebbline.cell.state import CellState
from ebbline.handset import memory as handset_memory
from ebbline.handset.agent import HandsetAgent
from ebbline.handset.policy import HandsetPolicy
from ebbline.server.deciders import Deciders
from ebbline.wire.messages import State

Snapshot = Any
Name = str | int | None

_CLASSES: dict[str, Any] = {
    "device": handset_memory.Memory,
    "link": handset_memory.Link,
}
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}


def subject(state: State) -> tuple[str, Name]:
    """Whose memory `state` is decided with."""
    return ("cell", state.cell) if isinstance(state, CellState) else ("handset", state.device)


def take(deciders: Deciders, state: State) -> Snapshot:
    """A copy of the memory that `state` will be decided with, or None if there is none."""
    if isinstance(state, CellState):
        return deciders.controller.snapshot(state.cell)
    if state.device is None or (memory := copy(deciders.agent._memories.get(state.device))) is None:
        return None
    memory.cellular, memory.wifi = copy(memory.cellular), copy(memory.wifi)
    return memory


def decider_with(policy: CellPolicy | HandsetPolicy, snapshots: dict[Any, Snapshot]) -> Any:
    """A new controller or agent that remembers just these."""
    known = {name: snapshot for name, snapshot in snapshots.items() if snapshot is not None}
    if isinstance(policy, HandsetPolicy):
        agent = HandsetAgent(policy)
        agent._memories.update(known)
        return agent
    controller = CellController(policy)
    for name, cell in known.items():
        controller.restore(name, cell)
    return controller


def freeze(value: Snapshot) -> Any:
    """A snapshot as values that msgpack packs."""
    if tag := _TAGS.get(type(value)):
        return {"is": tag, "of": {name: freeze(getattr(value, name)) for name in _fields(type(value))}}
    if isinstance(value, np.ndarray) and value.ndim:
        return {"is": value.dtype.str, "shape": value.shape, "of": value.tobytes()}
    if isinstance(value, tuple):
        return [freeze(item) for item in value]
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def thaw(value: Any) -> Snapshot:
    """The snapshot that was frozen. Raises `ValueError` if this version's memory has another shape."""
    if isinstance(value, list):
        return tuple(thaw(item) for item in value)
    if not isinstance(value, dict) or value.get("is", "cell") == "cell":
        return value
    if "shape" in value:
        return np.frombuffer(value["of"], value["is"]).reshape(value["shape"])
    kind = _CLASSES.get(value["is"])
    if kind is None or set(value["of"]) != set(_fields(kind)):
        raise ValueError("the memory is another version's")
    fields = {name: thaw(item) for name, item in value["of"].items()}
    if issubclass(kind, tuple):
        return kind(**fields)
    snapshot = object.__new__(kind)
    for name, item in fields.items():
        setattr(snapshot, name, item)
    return snapshot


def _fields(kind: Any) -> tuple[str, ...]:
    return tuple(kind._fields if issubclass(kind, tuple) else kind.__slots__)
