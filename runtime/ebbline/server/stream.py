"""Streaming: states in on a SUB socket, and decisions out to all on a PUB socket."""

import math
import time
from collections.abc import Hashable
from contextlib import ExitStack, suppress

import zmq

from ebbline.log import Logger
from ebbline.server.gate import Gate
from ebbline.server.router import LARGE_BYTES, MAX_UNREAD_BYTES, QUEUED_REQUESTS, Unread, listener
from ebbline.wire import codec, endpoints
from ebbline.wire.endpoints import Socket
from ebbline.wire.errors import RefusedError, SetupError

MAX_DRAIN_S = 0.25
MAX_KEPT_BYTES = 16 * 2**20
"""Catching up stops at either, so that a flood still gets answers, in bounded memory."""

_REFILL_S = 0.002  # how long ZeroMQ's own thread may take to bring more from a backlog
_SUBJECTS = {
    "cell": ("cell",),
    "load": ("cell",),
    "handset": ("device",),
    "upload": ("cell", "ue", "content"),
}


class Stream:
    """Both sockets are bound, so any number of cells and listeners connect to one server.

    Every listener hears of every cell, so with keys both are for operators alone.
    """

    def __init__(
        self,
        context: "zmq.Context[Socket]",
        subscribe: str,
        publish: str,
        gate: Gate | None,
        heard: set[int],
        cleanup: ExitStack,
        logger: Logger,
    ) -> None:
        self._context, self._gate, self._heard, self._logger = context, gate, heard, logger
        self.superseded = 0
        self.socket = cleanup.enter_context(listener(context, zmq.SUB, gate))
        self.socket.subscribe(b"")
        self.subscribe = endpoints.bind(self.socket, subscribe, cleanup)
        self._publishing = cleanup.enter_context(ExitStack())
        self._publisher: Socket | None = None
        self._unread = Unread()
        self._removals = 0
        self.publish = self._open(publish)

    def receive(self) -> list[bytes]:
        """What has come, with only the newest frame about each cell, device or upload.

        ZeroMQ reads only a little ahead, so an empty queue may hide a backlog. Once the queue has been found
        full this waits for more, but only while waiting takes little longer than reading. A steady stream,
        which is mostly waiting, is therefore not held up.
        """
        newest: dict[Hashable, bytes] = {}
        started_s = time.monotonic()
        count = size = 0
        patience_s = _REFILL_S
        while size < MAX_KEPT_BYTES and (asked_s := time.monotonic()) < started_s + MAX_DRAIN_S:
            if not self.socket.poll(0):
                behind = count >= QUEUED_REQUESTS // 2 and patience_s > 0
                if not (behind and self.socket.poll(math.ceil(_REFILL_S * 1e3))):
                    break
                patience_s -= time.monotonic() - asked_s
                continue
            count += 1
            if (frame := self._frame()) is not None:
                subject = _subject(frame) or count
                if (older := newest.pop(subject, None)) is not None:
                    self.superseded += 1
                    size -= len(older)
                newest[subject] = frame
                size += len(frame)
            patience_s += 2 * (time.monotonic() - asked_s)
        return list(newest.values())

    def send(self, replies: list[bytes]) -> None:
        """Publish. Call it often, even with nothing to say, so that it can shut listeners out.

        A PUB socket cannot drop one listener. So when an operator is taken off the list, or a listener has stopped
        reading, all are dropped, and those that may come back do so within a moment.
        """
        removed = self._gate and self._gate.removals != self._removals
        if self._publisher and (removed or self._unread.size_bytes() > 2 * MAX_UNREAD_BYTES):
            self._logger.warning(
                "listeners_dropped", reason="a key was removed" if removed else "one is stuck"
            )
            self._publishing.close()
            self._publisher = None
        if not self._publisher:
            with suppress(SetupError):  # the old socket lets go of the endpoint a moment after it is closed
                self._open(self.publish)
        if self._publisher:
            for reply in replies:
                self._publisher.send(reply if len(reply) < LARGE_BYTES else self._unread.frame(reply))

    def _open(self, endpoint: str) -> str:
        self._removals = self._gate.removals if self._gate else 0
        with ExitStack() as opening:
            publisher = opening.enter_context(listener(self._context, zmq.PUB, self._gate))
            publisher.maxmsgsize = 1024  # all that comes in is subscriptions, which take 30 times their size
            endpoint = endpoints.bind(publisher, endpoint, opening)
            self._publishing.push(opening.pop_all())
        self._publisher, self._unread = publisher, Unread()
        return endpoint

    def _frame(self) -> bytes | None:
        """The next message's last frame, since any before it are a topic. None if its sender is shut out."""
        frame = self.socket.recv(copy=False)
        while frame.more:
            frame = self.socket.recv(copy=False)
        self._heard.add(frame.get(zmq.SRCFD))
        if self._gate and not ((client := self._gate.client(frame)) and client.is_operator):
            return None
        return frame.bytes


def _subject(frame: bytes) -> Hashable:
    """What a frame is about, or None if no later frame can stand in for it."""
    try:
        message = codec.decode(frame)
        subject = message["type"], *(message[key] for key in _SUBJECTS[message["type"]])
    except (RefusedError, KeyError, TypeError):
        return None
    return subject if all(type(part) in (str, int) for part in subject) else None
