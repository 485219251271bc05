"""Trains Ebbline's policies and exports them: ONNX for a cell, msgpack for a handset."""

from ebbline_trainer.networks import export_network
from ebbline_trainer.runs import export, train

__all__ = ["export", "export_network", "train"]
