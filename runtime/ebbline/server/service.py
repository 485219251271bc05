"""The protocol without sockets: each request's bytes in, one reply's bytes out."""

from collections.abc import Sequence

from ebbline import __version__
from ebbline.cell.state import CellState
from ebbline.checks import number, shown
from ebbline.errors import LimitError, StateError
from ebbline.handset.state import HandsetState
from ebbline.limits import MAX_OWNED_MESSAGE_BYTES, MAX_OWNED_UPLOADS
from ebbline.log import Logger
from ebbline.server.router import Sender
from ebbline.server.shadow import Shadow
from ebbline.server.site import Site
from ebbline.server.status import status
from ebbline.throttle import Throttle
from ebbline.wire import codec, messages
from ebbline.wire.codec import VERSION, Message
from ebbline.wire.errors import RefusedError
from ebbline.wire.keys import promotion

REQUESTS = ("cell", "handset", "load", "upload", "status", "ping")
DEVICE_REQUESTS = ("upload", "handset", "ping")


class Service:
    """Answers requests. Nothing that a frame holds makes it raise.

    Args:
        keys: The folder of keys, which a device is told of when it asks too much.
    """

    def __init__(self, site: Site, logger: Logger, shadow: Shadow | None = None, keys: str = "DIR") -> None:
        self.site, self._shadow, self._keys = site, shadow, keys
        self._pack = codec.encoder()
        self._throttle = Throttle(logger)

    def answer(self, frames: Sequence[bytes], senders: Sequence[Sender] = ()) -> list[bytes]:
        """A reply for each frame: the same as if they came one by one, but cells are planned in one pass."""
        replies = [b""] * len(frames)
        waiting: list[tuple[int, Message]] = []
        states: list[CellState] = []
        for index, frame in enumerate(frames):
            request, sender = None, senders[index] if senders else Sender()
            try:
                request = codec.decode(frame)
                version, kind = request.get("v"), request.get("type")
                if version != VERSION or version is True or kind not in REQUESTS:
                    raise _unspoken(version, kind)
                if sender.owner is not None:
                    self._check_device(sender.owner, kind, frame)
                if kind == "cell":
                    states.append(messages.cell_state(request))
                    waiting.append((index, request))
                    continue
                if kind == "load" and states:  # it may share a history with them
                    self._plan(waiting, states, replies)
                    waiting, states = [], []
                replies[index] = self._encode(self._reply(kind, request, sender))
            except Exception as error:
                replies[index] = self._refuse(codec.salvage(frame) if request is None else request, error)
        if states:
            self._plan(waiting, states, replies)
        return replies

    def _check_device(self, owner: str, kind: str, frame: bytes) -> None:
        if kind not in DEVICE_REQUESTS:
            raise RefusedError("forbidden", f"{kind} needs an operator's key. {promotion(self._keys, owner)}")
        if len(frame) > MAX_OWNED_MESSAGE_BYTES:
            raise LimitError(f"the message has {len(frame):,} bytes; the limit for a device's key is 64 KiB")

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
            plans = self.site.deciders.plan(states, self.site.activity.decided, bare=True)
            for place, (index, request) in enumerate(waiting):
                replies[index] = self._encode(messages.plan_reply(request, plans[place]))
        except Exception as error:
            for index, request in waiting:
                replies[index] = replies[index] or self._refuse(request, error)

    def _reply(self, kind: str, request: Message, sender: Sender) -> Message:
        site = self.site
        if kind == "upload":
            return messages.grant_reply(request, site.report(messages.upload_report(request), sender))
        if kind == "handset":
            state = self._handset_state(request, sender.owner)
            return messages.action_reply(request, site.choose(state, sender.owner))
        if kind == "load":
            if site.keeper:
                raise RefusedError("bad_type", "a shaper measures the load itself, and needs no feed")
            return messages.plan_reply(request, site.coordinator.load(messages.cell_state(request)))
        if kind == "status":
            most = None if request.get("most") is None else int(number("most", request["most"]))
            return messages.reply_to(request, "status") | status(site.board, site.waiting(), most)
        pong: Message = {"version": __version__, "policies": site.deciders.digests()}
        if self._shadow and sender.owner is None:
            pong["shadow"] = self._shadow.summary()
        return messages.reply_to(request, "pong") | pong

    def _handset_state(self, request: Message, owner: str | None) -> HandsetState:
        if owner is None:
            return messages.handset_state(request)
        if request.get("device") is not None:
            request = request | {"device": self.site.own_device(owner, request["device"])}
        state = messages.handset_state(request)
        if (count := len(state.sizes_bytes)) > MAX_OWNED_UPLOADS:
            raise LimitError(
                f"there are {count:,} transfers; the limit for a device's key is {MAX_OWNED_UPLOADS:,}"
            )
        return state

    def _encode(self, reply: Message) -> bytes:
        self.site.activity.replies.append(reply.get("code") or reply["type"])
        try:
            return self._pack(reply)
        except ValueError:  # msgpack reads deeper nesting than it writes, and a request's values are repeated
            return self._pack({key: value for key, value in reply.items() if key not in codec.ECHOED})


def _unspoken(version: object, kind: object) -> RefusedError:
    if version != VERSION or version is True:
        found = "missing" if version is None else shown(version)
        return RefusedError("bad_version", f"v is {found}; this server speaks version {VERSION}")
    found = "missing" if kind is None else shown(kind)
    return RefusedError("bad_type", f"type is {found}; it must be one of {', '.join(REQUESTS)}")
