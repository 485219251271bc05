"""The uplink load from EdgeRIC on srsRAN Project 25.10, which publishes a protobuf message every TTI.

Written from its source. It has not met a live radio. Its scheduling weights size downlink grants only, so
they cannot pace an uplink, and nothing is sent back.
"""

import time
from typing import Any

import zmq
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ebbline.feeds.reading import FeedError, NoReading, Reading

MAX_MESSAGE_BYTES = 2**20
"""Far more than a TTI's metrics for a full cell."""


class EdgeRic:
    """Subscribes to the gNB's metrics `endpoint`. They name no cell, so the gNB must have only one."""

    def __init__(self, endpoint: str) -> None:
        self._metrics = _metrics_class()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.SUB)
        self._socket.maxmsgsize = MAX_MESSAGE_BYTES
        self._socket.subscribe(b"")
        try:
            self._socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise FeedError(f"cannot connect to {endpoint!r}: {zmq.strerror(error.errno or 0)}") from None

    def read(self, wait_s: float) -> Reading:
        """The publisher drops messages, so a sum would run low: this is the mean of the TTIs that came."""
        end_s = heard_s = time.monotonic() + wait_s
        first = last = None
        messages = ttis = decoded_bytes = 0
        while (left_s := end_s - time.monotonic()) > 0 and self._socket.poll(int(1000 * left_s) + 1):
            try:
                tti = self._metrics.FromString(self._socket.recv())
            except DecodeError:
                continue
            if not tti.timestamp_us:
                continue
            step = (tti.tti_index - last.tti_index) % 2**32 if last else 0
            if step >= 2**31:
                raise NoReading("the gNB has restarted")
            first, last, heard_s = first or tti, tti, time.monotonic()
            messages, ttis = messages + 1, ttis + step
            decoded_bytes += sum(ue.mac.ul_ok_bytes for ue in tti.ues)
        if not first or not last or not ttis or last.timestamp_us <= first.timestamp_us:
            raise NoReading("no metrics are coming from EdgeRIC")
        window_s = (last.timestamp_us - first.timestamp_us) / 1e6
        return Reading(8 * decoded_bytes / messages * ttis / window_s, window_s, time.monotonic() - heard_s)

    def close(self) -> None:
        self._context.destroy(linger=0)


def _metrics_class() -> Any:
    """A decoder for the few fields that are needed. Protobuf skips the others."""
    file = descriptor_pb2.FileDescriptorProto(name="metrics.proto", syntax="proto3")
    kind = descriptor_pb2.FieldDescriptorProto
    mac, ue, tti = (file.message_type.add(name=name) for name in ("Mac", "Ue", "Tti"))
    mac.field.add(name="ul_ok_bytes", number=23, type=kind.TYPE_UINT32)
    ue.field.add(name="mac", number=2, type_name="Mac")
    tti.field.add(name="tti_index", number=1, type=kind.TYPE_UINT32)
    tti.field.add(name="timestamp_us", number=2, type=kind.TYPE_UINT64)
    tti.field.add(name="ues", number=3, type_name="Ue", label=kind.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Tti"))
