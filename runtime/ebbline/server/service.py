"""The protocol without sockets: each request's bytes in, one reply's bytes out."""

from collections.abc import Sequence

from ebbline import __version__
from ebbline.cell.state import CellState
from ebbline.checks import shown
from ebbline.coordination.coordinator import Coordinator
from ebbline.errors import LimitError, StateError
from ebbline.log import Logger
from ebbline.server.deciders import Deciders
from ebbline.server.shadow import Shadow
from ebbline.throttle import Throttle
from ebbline.wire import codec, messages
from ebbline.wire.codec import VERSION, Message
from ebbline.wire.errors import RefusedError

REQUESTS = ("cell", "handset", "load", "upload", "ping")


class Service:
    """Answers requests. Nothing that a frame holds makes it raise."""

    def __init__(self, deciders: Deciders, logger: Logger, shadow: Shadow | None = None) -> None:
        self._deciders, self._shadow = deciders, shadow
        self._observers = deciders.observers
        self._coordinator = Coordinator(deciders, logger=logger)
        self._pack = codec.encoder()
        self._throttle = Throttle(logger)

    def answer(self, frames: Sequence[bytes]) -> list[bytes]:
        """A reply for each frame: the same as if they came one by one, but cells are planned in one pass."""
        replies = [b""] * len(frames)
        waiting: list[tuple[int, Message]] = []
        states: list[CellState] = []
        for index, frame in enumerate(frames):
            request = None
            try:
                request = codec.decode(frame)
                kind = _kind(request)
                if kind == "cell":
                    states.append(messages.cell_state(request))
                    waiting.append((index, request))
                    continue
                if kind == "load" and states:  # it may share a history with them
                    self._plan(waiting, states, replies)
                    waiting, states = [], []
                replies[index] = self._encode(self._reply(kind, request))
            except Exception as error:
                replies[index] = self._refuse(codec.salvage(frame) if request is None else request, error)
        if states:
            self._plan(waiting, states, replies)
        return replies

    def _refuse(self, request: Message, error: Exception) -> bytes:
        """The `error` reply for whatever went wrong with `request`."""
        if isinstance(error, RefusedError):
            code, text = error.code, str(error)
        elif isinstance(error, StateError):
            code, text = "too_large" if isinstance(error, LimitError) else "bad_state", str(error)
        else:
            code, text = "internal", "the server failed on this request; its log has the cause"
            self._throttle.warning("request_failed", exc_info=error)
        self._throttle.warning("request_refused", code=code, reason=text)
        return self._encode(messages.reply_to(request, "error") | {"code": code, "message": text})

    def _plan(
        self, waiting: list[tuple[int, Message]], states: list[CellState], replies: list[bytes]
    ) -> None:
        try:
            for (index, request), plan in zip(waiting, self._deciders.decide_many(states), strict=True):
                replies[index] = self._encode(messages.plan_reply(request, plan))
        except Exception as error:
            for index, request in waiting:
                replies[index] = replies[index] or self._refuse(request, error)

    def _reply(self, kind: str, request: Message) -> Message:
        if kind == "upload":
            return messages.grant_reply(request, self._coordinator.upload(**messages.upload_report(request)))
        if kind == "handset":
            return messages.action_reply(request, self._deciders.choose(messages.handset_state(request)))
        if kind == "load":
            return messages.plan_reply(request, self._coordinator.load(messages.cell_state(request)))
        pong: Message = {"version": __version__, "policies": self._deciders.digests()}
        if self._shadow:
            pong["shadow"] = self._shadow.summary()
        return messages.reply_to(request, "pong") | pong

    def _encode(self, reply: Message) -> bytes:
        for observer in self._observers:
            observer.replied(reply["type"], reply.get("code"))
        try:
            return self._pack(reply)
        except ValueError:  # msgpack reads deeper nesting than it writes, and a request's values are repeated
            return self._pack({key: value for key, value in reply.items() if key not in codec.ECHOED})


def _kind(request: Message) -> str:
    version, kind = request.get("v"), request.get("type")
    if version != VERSION or version is True:
        found = "missing" if version is None else shown(version)
        raise RefusedError("bad_version", f"v is {found}; this server speaks version {VERSION}")
    if kind not in REQUESTS:
        found = "missing" if kind is None else shown(kind)
        raise RefusedError("bad_type", f"type is {found}; it must be one of {', '.join(REQUESTS)}")
    return str(kind)
