"""The server: sockets and a file watcher around the service."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import zmq

from ebbline.checks import shown
from ebbline.files import StrPath
from ebbline.log import Logger, default_logger
from ebbline.record.recorder import DEFAULT_LIMIT_BYTES, Recorder
from ebbline.server.deciders import Deciders
from ebbline.server.gate import Gate
from ebbline.server.overflow import LOOK_S, Overflow
from ebbline.server.router import MAX_BATCH, Router, Sender, listener
from ebbline.server.rows import RowFollower
from ebbline.server.service import Service
from ebbline.server.shadow import Shadow
from ebbline.server.site import Site
from ebbline.server.state import SAVE_S, SavedProfiles
from ebbline.server.stream import Stream
from ebbline.throttle import Throttle
from ebbline.wire import DEFAULT_ENDPOINT, endpoints
from ebbline.wire.errors import SetupError

WATCH_S = 0.4
"""How often policy files and the list of clients are looked at."""

_EXPIRE_S = 1.0  # how often silent uploads are looked for
_LIST_S, _LISTED_PER_S = 2.0, 20  # how often the record is told of the uploads that wait
_WAKE_S = 0.1  # how long `run` may take to notice `stop`


class Server:
    """Answers the wire protocol. It listens once it is made, and answers in `run` or `step`.

    One thread at a time may use it, but any may call `stop`. It keeps threads of its own, which follow the
    policy files, the list of clients and its memory. Any of the three policies may also be an object with
    `decide(state)`, or its `module:name`.

    Args:
        bind: `tcp://HOST:PORT` or `ipc://PATH`. A port of `*` takes a free one.
        cell_policy: An ONNX file, a folder with one for each cell, or a rule's name. By default, the bundled.
        handset_policy: A msgpack file. By default, the bundled one.
        keys: A folder from `ebbline keys`. An endpoint that other machines can reach needs one.
        subscribe: Where to bind a SUB socket that takes a stream of states.
        publish: Where to bind the PUB socket that gives their decisions.
        shadow: A candidate policy's file or a rule's name, to compare with the live one.
        record: A file for every state and decision, and each upload's outcome.
        record_limit_bytes: The most that the record takes, in that file and those beside it.
        state: A folder in which the cells' profiles of their days outlive the server. By default, none.
        metrics_port: Serve Prometheus metrics to this machine on this port. 0 takes a free one.
        logger: A structlog logger. By default, the standard `ebbline` logger.

    Attributes:
        endpoint: Where it listens, with any free port filled in. So are `subscribe`, `publish` and
            `metrics_port`, which are None when not in use.
        site: What it knows and decides, for a host that has states of its own.
        stopping: Whether `stop` has been called.
    """

    def __init__(
        self,
        bind: str = DEFAULT_ENDPOINT,
        *,
        cell_policy: Any = None,
        handset_policy: Any = None,
        keys: StrPath | None = None,
        subscribe: str | None = None,
        publish: str | None = None,
        shadow: Any = None,
        record: StrPath | None = None,
        record_limit_bytes: float = DEFAULT_LIMIT_BYTES,
        state: StrPath | None = None,
        metrics_port: int | None = None,
        logger: Logger | None = None,
    ) -> None:
        self.logger = logger = logger or default_logger()
        _check_endpoints(bind, subscribe, publish, keys)
        paths = {"keys": keys, "state": state, "record": record}
        for name, path in (paths | {"shadow": shadow, "handset_policy": handset_policy}).items():
            if not isinstance(path, str | os.PathLike | None) and not hasattr(path, "decide"):
                raise SetupError(f"{name} is {shown(path)}; it must be a path")
        gate = None if keys is None else Gate(keys, logger)
        deciders = Deciders(cell_policy, handset_policy, logger)
        candidate = None if shadow is None else Shadow(shadow, logger)
        self.site = site = Site(deciders, logger)
        self._service = Service(site, logger, candidate, gate.folder if gate else "")
        self._expire_at_s = self._list_at_s = 0.0
        overflow = Overflow(logger)
        self._stream: Stream | None = None
        self._poller = zmq.Poller()
        self.stopping = self._closed = False
        self.subscribe = self.publish = self.metrics_port = None

        with ExitStack() as cleanup:
            context: zmq.Context[endpoints.Socket] = zmq.Context()
            cleanup.callback(context.term)
            if gate:
                gate.start(context, cleanup)
            socket = cleanup.enter_context(listener(context, zmq.ROUTER, gate))
            self._router = Router(socket, gate, overflow.heard, logger)
            self.endpoint = endpoints.bind(socket, bind, cleanup)
            if subscribe is not None and publish is not None:
                stream = Stream(context, subscribe, publish, gate, overflow.heard, cleanup, logger)
                self._stream, self.subscribe, self.publish = stream, stream.subscribe, stream.publish
                self._poller.register(socket, zmq.POLLIN)
                self._poller.register(stream.socket, zmq.POLLIN)
            if record is not None:
                recorder = Recorder(record, record_limit_bytes, logger)
                cleanup.callback(recorder.close)
                site.recorder = recorder.observe
                site.coordinator.resume(recorder.unfinished)
                deciders.askers.append(recorder.needs_memory)
            if metrics_port is not None:
                from ebbline.server.metrics import Metrics  # it needs the `site` extra

                metrics = Metrics(site, candidate, self._stream)
                self.metrics_port = metrics.start(metrics_port, cleanup)
                site.observers.append(metrics.observe)
            if record is not None or metrics_port is not None:
                site.observers.append(RowFollower(site.ended).observe)
            if candidate:
                site.observers.append(candidate.observe)
                deciders.askers.append(candidate.needs_memory)
                cleanup.callback(candidate.report)
            if state is not None:
                saved = SavedProfiles(state, deciders, logger)
                cleanup.callback(saved.save)
                _watch([saved.save], SAVE_S, cleanup, logger)
            cleanup.callback(self._catch_up)
            _watch([part.refresh for part in (gate, deciders, candidate) if part], WATCH_S, cleanup, logger)
            bound = {"endpoint": self.endpoint, "subscribe": self.subscribe, "publish": self.publish}
            if overflow.works():
                _watch([partial(overflow.look, bound.values())], LOOK_S, cleanup, logger)
            port, policies = self.metrics_port, deciders.digests()
            logger.info("serving", **bound, metrics_port=port, curve=bool(gate), policies=policies)
            self._cleanup = cleanup.pop_all()

    def step(self, timeout_s: float = 0.0) -> int:
        """Answer one batch of what is queued, waiting up to `timeout_s` for it. Returns how many requests."""
        if self._closed:
            raise SetupError("the server is closed")
        self._catch_up()
        router, stream = self._router, self._stream
        timeout_ms = math.ceil(min(timeout_s, 1e6) * 1e3) if timeout_s > 0 else 0
        if stream:
            self._poller.poll(timeout_ms)
        if requests := router.receive(0 if stream else timeout_ms):
            self._answer(requests, router.senders, router.send)
        if not stream:
            return len(requests)
        states = stream.receive()
        for first in range(0, len(states) or 1, MAX_BATCH):  # in parts, or a listener's queue would overflow
            self._answer(states[first : first + MAX_BATCH], (), stream.send)
        return len(requests) + len(states)

    def fileno(self) -> int:
        """Becomes readable when a request may have come. It does so once: `step` until that returns 0."""
        return self._router.socket.fileno()

    def run(self) -> None:
        """Answer until `stop` is called."""
        while not self.stopping:
            self.step(_WAKE_S)

    def stop(self) -> None:
        """Make `run` return. Any thread or a signal handler may call this."""
        self.stopping = True

    def close(self) -> None:
        """Let go of every socket, file and thread. `run` must have returned."""
        self._closed = True
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, frames: list[bytes], senders: Sequence[Sender], send: Callable[..., None]) -> None:
        started_s = time.perf_counter()
        replies = self._service.answer(frames, senders)
        self.site.record()
        send(replies)
        self.site.settle(time.perf_counter() - started_s)

    def _catch_up(self) -> None:
        """Tell observers of what no request brought: a host's own states, and uploads that have ended."""
        site = self.site
        if (now_s := time.monotonic()) >= self._expire_at_s:
            self._expire_at_s = now_s + _EXPIRE_S
            site.coordinator.expire()
        if site.recorder and now_s >= self._list_at_s:
            self._list_at_s = now_s + max(_LIST_S, site.list_waiting() / _LISTED_PER_S)
        while site.activity.decided or site.activity.ended or site.activity.waiting is not None:
            site.record()
            site.settle(0.0)


def _check_endpoints(bind: str, subscribe: str | None, publish: str | None, keys: StrPath | None) -> None:
    if (subscribe is None) != (publish is None):
        raise SetupError("streaming needs both endpoints: subscribe for states, and publish for decisions")
    for endpoint in (bind, subscribe, publish):
        if endpoint is not None and not endpoints.is_local(endpoint) and keys is None:
            raise SetupError(
                f"other machines could reach {endpoint}, so it needs CURVE keys and a list of allowed "
                "clients. Make them with `ebbline keys keys/ CLIENT_NAME`, then serve with `--keys keys/`"
            )


def _watch(refreshers: list[Callable[[], None]], every_s: float, cleanup: ExitStack, logger: Logger) -> None:
    closing, throttle = threading.Event(), Throttle(logger)

    def watch() -> None:
        while not closing.wait(every_s):
            for refresh in refreshers:
                try:
                    refresh()
                except Exception as error:  # if this thread ended, a removed key would stay admitted
                    throttle.warning("refresh_failed", exc_info=error)

    thread = threading.Thread(target=watch, name="ebbline-watch", daemon=True)
    thread.start()
    cleanup.callback(thread.join, 0.25)  # it may be in the middle of a large file
    cleanup.callback(closing.set)
