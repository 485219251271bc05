"""Measurements from users' own files."""

from ebbline_sdk.traces.source import TraceSource
from ebbline_sdk.traces.trace import Slots, Trace, TraceError

__all__ = ["Slots", "Trace", "TraceError", "TraceSource"]
