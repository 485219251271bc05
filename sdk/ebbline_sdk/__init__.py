"""What you test and judge Ebbline's policies with: scenarios, simulators, baselines and reports."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ebbline_sdk.comparison import Comparison
    from ebbline_sdk.evaluation import evaluate
    from ebbline_sdk.scenario import load_scenario

__all__ = ["Comparison", "evaluate", "load_scenario"]

_HOMES = {"Comparison": "comparison", "evaluate": "evaluation", "load_scenario": "scenario"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ebbline_sdk' has no attribute {name!r}")
    return getattr(import_module(f"ebbline_sdk.{_HOMES[name]}"), name)
