"""Ebbline moves delay-tolerant traffic to where there is room: a cell's quiet moments, or Wi-Fi.

Names load on first use, so a program that runs only a `HandsetAgent` never imports numpy or onnxruntime.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ebbline.errors import EbblineError, PolicyError, StateError

if TYPE_CHECKING:
    from ebbline.cell.controller import CellController
    from ebbline.cell.state import CellPlan, CellState
    from ebbline.client.client import Client
    from ebbline.coordination.coordinator import Coordinator
    from ebbline.coordination.grants import Grant
    from ebbline.handset.agent import HandsetAgent
    from ebbline.handset.state import HandsetChoice, HandsetState
    from ebbline.server.server import Server
    from ebbline.uploading.pacing import PacedReader
    from ebbline.wire.errors import NoReplyError, RefusedError

__version__ = "0.2.0"

__all__ = [
    "CellController",
    "CellPlan",
    "CellState",
    "Client",
    "Coordinator",
    "EbblineError",
    "Grant",
    "HandsetAgent",
    "HandsetChoice",
    "HandsetState",
    "NoReplyError",
    "PacedReader",
    "PolicyError",
    "RefusedError",
    "Server",
    "StateError",
]

_HOMES = {
    "CellController": "cell.controller",
    "CellPlan": "cell.state",
    "CellState": "cell.state",
    "Client": "client.client",
    "Coordinator": "coordination.coordinator",
    "Grant": "coordination.grants",
    "HandsetAgent": "handset.agent",
    "HandsetChoice": "handset.state",
    "HandsetState": "handset.state",
    "NoReplyError": "wire.errors",
    "PacedReader": "uploading.pacing",
    "RefusedError": "wire.errors",
    "Server": "server.server",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ebbline' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"ebbline.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
