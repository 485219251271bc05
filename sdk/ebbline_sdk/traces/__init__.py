"""Measurements from users' own files: rates over time, and logs of uploads."""

from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.source import TraceSource
from ebbline_sdk.traces.trace import Slots, Trace
from ebbline_sdk.traces.uploads import Uploads, UploadSource

__all__ = ["Slots", "Trace", "TraceError", "TraceSource", "UploadSource", "Uploads"]
