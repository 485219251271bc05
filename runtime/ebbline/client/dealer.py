"""One DEALER socket, used by one caller at a time: requests out, and their replies back by `id`."""

import math
import time
from collections.abc import Sequence

import msgpack
import zmq

from ebbline.client.dialing import RETRY_S, Dialing
from ebbline.errors import LimitError, StateError
from ebbline.limits import MAX_MESSAGE_BYTES
from ebbline.wire import codec
from ebbline.wire.codec import MAX_FRAME_BYTES, Message
from ebbline.wire.endpoints import Socket
from ebbline.wire.errors import SetupError

WINDOW = 256
WINDOW_BYTES = 2**20
"""What may be in flight: enough for the server to batch, and well within what it holds for one peer."""

_send = zmq.backend.Socket.send  # pyzmq's wrapper around it takes as long again


class Dealer:
    """A connection that queues nothing while the server is away, so that no stale state is sent later."""

    def __init__(
        self, context: "zmq.Context[Socket]", endpoint: str, options: dict[int, bytes], dialing: Dialing
    ) -> None:
        self._opened_s = time.monotonic()
        self.unanswered = False
        self._next_id = 0
        self._encode = codec.encoder()
        self._timeout_ms = -1
        self._socket = socket = context.socket(zmq.DEALER)
        socket.linger = 0
        socket.immediate = True
        socket.reconnect_ivl, socket.reconnect_ivl_max = round(1e3 * dialing.retry_s), round(1e3 * RETRY_S[1])
        socket.maxmsgsize = MAX_FRAME_BYTES
        socket.ipv6 = dialing.ipv6
        try:
            for option, value in options.items():
                socket.set(option, value)
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise SetupError(f"cannot connect to {endpoint}: {zmq.strerror(error.errno or 0)}") from None

    def connected(self, wait_s: float = 0.0) -> bool:
        return bool(self._socket.poll(math.ceil(1e3 * wait_s), zmq.POLLOUT))

    def failed(self, within_s: float) -> bool:
        """Whether it has had that long to connect, and is not connected."""
        return time.monotonic() - self._opened_s > within_s and not self.connected()

    def exchange(self, requests: Sequence[Message], first_s: float, next_s: float) -> list[Message | None]:
        """Each request's reply, or None where none came. The requests' `id`s are set here.

        It waits `first_s` for the first reply, and `next_s` from each one for the next.
        """
        first_id, count = self._next_id, len(requests)
        frames = list(map(self._frame, requests))
        replies: list[Message | None] = [None] * count
        deadline_s = time.monotonic() + first_s
        sent = answered = flying_bytes = 0
        try:
            while answered < count:
                timeout_ms = math.ceil((deadline_s - time.monotonic()) * 1e3)
                if timeout_ms <= 0:
                    raise zmq.Again
                if timeout_ms != self._timeout_ms:  # on a quick exchange it never changes
                    self._timeout_ms = timeout_ms
                    self._socket.set(zmq.RCVTIMEO, timeout_ms)
                    self._socket.set(zmq.SNDTIMEO, timeout_ms)
                if sent < count and sent - answered < WINDOW and flying_bytes < WINDOW_BYTES:
                    _send(self._socket, frames[sent])
                    flying_bytes += len(frames[sent])
                    sent += 1
                    continue
                try:
                    reply = msgpack.unpackb(self._socket.recv())
                    number = reply["id"]
                except (KeyError, ValueError, TypeError, msgpack.UnpackException):
                    continue  # it is no reply to anything
                if type(number) is int and 0 <= (index := number - first_id) < sent and not replies[index]:
                    replies[index] = reply
                    flying_bytes -= len(frames[index])
                    answered += 1
                    deadline_s = time.monotonic() + next_s
        except zmq.Again:
            self.unanswered = sent > answered
        return replies

    def close(self) -> None:
        self._socket.close()

    def _frame(self, request: Message) -> bytes:
        request["id"] = self._next_id
        self._next_id += 1
        try:
            frame = self._encode(request)
        except (TypeError, ValueError, OverflowError) as error:
            raise StateError(f"the message cannot be written as msgpack: {error}") from None
        if len(frame) > MAX_MESSAGE_BYTES:
            raise LimitError(f"the message has {len(frame):,} bytes; the limit is 8 MiB")
        return frame
