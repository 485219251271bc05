"""Trains Ebbline's policies and exports them: ONNX for a cell, msgpack for a handset."""

from ebbline_trainer.runs import export, train

__all__ = ["export", "train"]
