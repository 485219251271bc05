"""The ROUTER socket: takes what is queued as one batch, and never waits for a peer."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

import zmq

from ebbline.log import Logger
from ebbline.server.gate import Gate
from ebbline.throttle import Throttle
from ebbline.wire.codec import MAX_FRAME_BYTES
from ebbline.wire.endpoints import Socket

MAX_BATCH = 256
MAX_BATCH_BYTES = 2**20
"""A batch ends at either bound. ZeroMQ takes from peers in turn, so a flood delays others by one batch."""

QUEUED_REQUESTS = 8
"""Read ahead from one peer. The rest wait in its own memory, not the server's."""

QUEUED_REPLIES = 4096
MAX_UNREAD_BYTES = 32 * 2**20
"""What is held for a peer that does not read. Past either, its replies are dropped."""

LARGE_BYTES = 16 * 2**10  # smaller replies are bounded well enough by their number
_MAX_ENVELOPE = 8  # a REQ peer adds up to two frames, and each proxy one

# Plain integers: arithmetic on pyzmq's enums takes longer than the calls that they are for.
_DONTWAIT, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_SRCFD = int(zmq.SRCFD)
_send = zmq.backend.Socket.send


def listener(context: "zmq.Context[Socket]", kind: int, gate: Gate | None) -> Socket:
    """A socket that is ready to be bound."""
    socket = context.socket(kind)
    socket.linger = 0
    socket.maxmsgsize = MAX_FRAME_BYTES
    socket.rcvhwm = QUEUED_REQUESTS
    socket.sndhwm = QUEUED_REPLIES
    socket.tcp_keepalive = 1  # ZeroMQ's own heartbeats can abort the process when a queue is full
    socket.tcp_keepalive_idle = 60
    if gate:
        gate.guard(socket, operators_only=kind != zmq.ROUTER)
    return socket


class Unread:
    """The bytes that ZeroMQ still holds for a reader. Its own limit counts messages, whatever their size."""

    def __init__(self) -> None:
        self._frames: deque[tuple[zmq.MessageTracker, int]] = deque()
        self._size_bytes = 0

    def frame(self, reply: bytes) -> zmq.Frame:
        frame = zmq.Frame(reply, track=True, copy=False)
        assert frame.tracker is not None
        self._frames.append((frame.tracker, len(reply)))
        self._size_bytes += len(reply)
        return frame

    def size_bytes(self) -> int:
        while self._frames and self._frames[0][0].done:
            self._size_bytes -= self._frames.popleft()[1]
        return self._size_bytes


@dataclass(slots=True)
class Sender:
    """Who sent a request.

    Attributes:
        owner: The name of its key, if that is a device's. None: it may do everything.
        envelope: The frames that lead a reply back to it.
    """

    owner: str | None = None
    envelope: Sequence[bytes] = ()
    frame: zmq.Frame | None = None

    @property
    def address(self) -> str | None:
        """Its IP address. Over ipc, and on a stream, it has none."""
        try:
            address = ip_address(str(None if self.frame is None else self.frame.get("Peer-Address")))
        except (ValueError, zmq.ZMQError):
            return None
        return str(getattr(address, "ipv4_mapped", None) or address)


class Router:
    """`heard` gains the descriptor of each connection on which a message ends.

    Attributes:
        senders: Who sent each request of the last batch.
    """

    def __init__(self, socket: Socket, gate: Gate | None, heard: set[int], logger: Logger) -> None:
        self.socket, self._gate, self._heard, self._throttle = socket, gate, heard, Throttle(logger)
        self._timeout_ms = -1
        self._readable = [(socket, int(zmq.POLLIN))]
        self._unread: dict[bytes, Unread] = {}
        self.senders: list[Sender] = []

    def receive(self, timeout_ms: int) -> list[bytes]:
        """The requests that are queued or, if none is, the first to come. One of several frames comes empty.

        So a lone request is answered with no look for more: any behind it make the next batch.
        """
        socket, gate = self.socket, self._gate
        most, flags, size = MAX_BATCH, _DONTWAIT, 0
        frames: list[bytes] = []
        self.senders = senders = []
        if not zmq.zmq_poll(self._readable, 0):
            if not timeout_ms:
                return frames
            if timeout_ms != self._timeout_ms:
                socket.rcvtimeo = self._timeout_ms = timeout_ms
            most, flags = 1, 0
        for _ in range(most):
            try:
                envelope = [socket.recv(flags)]
            except zmq.Again:
                break
            last, whole, owner = socket.recv(0, False), True, None
            if last.more:
                last, whole = self._unwrap(envelope, last)
            self._heard.add(last.get(_SRCFD))
            if gate:
                if not (client := gate.client(last)):
                    continue
                owner = None if client.is_operator else client.name
            senders.append(Sender(owner, envelope, last))
            frames.append(last.bytes if whole else b"")
            if (size := size + len(last)) >= MAX_BATCH_BYTES:
                break
        return frames

    def send(self, replies: list[bytes]) -> None:
        """Queue a reply to each of `senders`. ZeroMQ drops one whose peer has gone, or has a full queue."""
        socket = self.socket
        for index, reply in enumerate(replies):
            envelope = self.senders[index].envelope
            frame = reply if len(reply) < LARGE_BYTES else self._counted(envelope[0], reply)
            if frame is not None:
                for part in envelope:
                    _send(socket, part, _MORE)
                _send(socket, frame, _DONTWAIT)

    def _unwrap(self, envelope: list[bytes], frame: zmq.Frame) -> tuple[zmq.Frame, bool]:
        """Extend `envelope` to its empty delimiter. Returns the last frame, and whether it stood alone."""
        parts: list[bytes] = []
        count = 0
        while frame.more:
            if count == len(parts) < _MAX_ENVELOPE and len(frame) < 256:
                parts.append(frame.bytes)
            count += 1
            frame = self.socket.recv(0, False)
        wrapping = parts.index(b"") + 1 if b"" in parts else 0
        envelope += parts[:wrapping]
        return frame, wrapping == count

    def _counted(self, peer: bytes, reply: bytes) -> zmq.Frame | None:
        """A large reply as a frame that is counted until it leaves, or None if too much waits for `peer`."""
        self._unread = {other: unread for other, unread in self._unread.items() if unread.size_bytes()}
        unread = self._unread.setdefault(peer, Unread())
        if unread.size_bytes() > MAX_UNREAD_BYTES:
            self._throttle.warning("reply_dropped", reason="the peer is not reading")
            return None
        return unread.frame(reply)
