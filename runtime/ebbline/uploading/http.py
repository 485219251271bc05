"""Requests to a store, on connections that are kept for the next, over the chosen interface."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from ebbline import __version__
from ebbline.uploading.answers import PUBLIC_HEADER, Answer
from ebbline.uploading.body import Body
from ebbline.uploading.connection import Connection
from ebbline.uploading.failures import BrokenError, DivertedError, PausedError, StoreError, failure_of
from ebbline.uploading.reply import Reply
from ebbline.uploading.routes import Routes, request_head
from ebbline.uploading.upload import STALL_S
from ebbline.urls import Url

MAX_REDIRECTS = 5

WATCH_S = 0.2

IDLE_S = 2.0
"""How long a connection is kept for the next request."""

USUAL_HEADERS = {"User-Agent": f"ebbline/{__version__}", "Accept-Encoding": "identity"}


class Http:
    """The connections to one store. Credentials go only to its `home`, and to the same over https."""

    def __init__(self, home: Url, *, dscp: int = 0, ca_file: str | None = None) -> None:
        self.home, self._routes = home, Routes(home, dscp, ca_file)
        self._interface: str | None = None
        self._stalled: dict[Reply, Callable[[], bool]] = {}
        self._idle: dict[Connection, tuple[str, float]] = {}  # each one's origin, and when it is to close
        self._watcher: asyncio.Task[None] | None = None
        self._online = asyncio.Event()
        self._online.set()

    def use(self, interface: str | None) -> None:
        """Move to an interface, ending the requests in flight. With None, requests wait for one."""
        if interface is None or interface != self._interface:
            self.close()
        self._interface = interface
        if interface is None:
            self._online.clear()
        else:
            self._online.set()

    async def connected(self) -> None:
        while not self._online.is_set():
            await self._online.wait()

    def close(self) -> None:
        while self._stalled:
            self._stalled.popitem()[0].end(PausedError())
        while self._idle:
            self._idle.popitem()[0].abort()

    async def request(
        self,
        method: str,
        url: Url,
        headers: dict[str, str],
        body: Body | bytes = b"",
        timeout_s: float = STALL_S[1],
    ) -> Answer:
        """The answer, after any redirects that keep the method. A `Body` sets its own timeouts."""
        for _ in range(MAX_REDIRECTS + 1):
            await self.connected()
            if url.origin not in (self.home.origin, f"https://{self.home.authority}"):
                headers = {name: value for name, value in headers.items() if PUBLIC_HEADER.fullmatch(name)}
            connection, start_s = self._connection(url.origin), time.monotonic()
            ask = partial(self._exchange, method, url, headers, body, start_s + timeout_s)
            kept = connection.is_open
            try:
                answer = await ask(connection)
            except BrokenError:
                # A store may close a kept connection just as a request sets out. That is no failure of either.
                if not kept or method in ("POST", "PATCH") or time.monotonic() > start_s + IDLE_S:
                    raise
                await self.connected()
                answer = await ask(Connection())
            if answer.status not in (307, 308) or "location" not in answer.headers:
                return answer
            url = answer.location()
        raise DivertedError(f"it redirected the upload more than {MAX_REDIRECTS} times")

    async def _exchange(
        self,
        method: str,
        url: Url,
        headers: dict[str, str],
        body: Body | bytes,
        due_s: float,
        connection: Connection,
    ) -> Answer:
        origin, target = url.origin, url.path + url.query
        if url.scheme == "http" and (proxy := self._routes.proxy(url)):
            target, headers = origin + target, headers | proxy.login
        fields = {"Host": url.authority} | USUAL_HEADERS | headers
        if method in ("PUT", "PATCH", "POST"):
            fields["Content-Length"] = str(len(body))
        head, reply = request_head(method, target, fields), Reply(method)
        self._idle.pop(connection, None)
        paced = body.begun(connection) if isinstance(body, Body) else None
        writer = asyncio.create_task(self._write(connection, url, head, body, reply))
        early = accepted = False

        def answered() -> None:
            nonlocal early
            writer.cancel()
            early = paced is not None and not paced.arrived()

        reply.when_answered = answered
        self._stalled[reply] = paced.stalled if paced else lambda: time.monotonic() > due_s
        if not self._watcher:
            self._watcher = asyncio.create_task(self._watch())
        try:
            await reply.ended
            if early and reply.status < 300:
                raise StoreError(f"it answered {reply.status} before it had the whole body")
            accepted = reply.status < 300
        finally:
            writer.cancel()
            connection.listener = None
            if self._stalled.pop(reply, None) and accepted and reply.keeps_alive:
                self._idle[connection] = origin, time.monotonic() + IDLE_S
            else:
                connection.abort()
            if paced and not accepted:
                paced.cut()
        return Answer(reply.status, reply.headers, reply.text.decode(errors="replace"), url, headers)

    def _connection(self, origin: str) -> Connection:
        """The idle connection that was used last, or else one that has yet to be made."""
        for connection in reversed(self._idle):
            if self._idle[connection][0] == origin and connection.is_open:
                return connection
        return Connection()

    async def _write(
        self, connection: Connection, url: Url, head: bytes, body: Body | bytes, reply: Reply
    ) -> None:
        try:
            if not connection.is_open:
                await self._routes.connect(connection, url, self._interface)
            connection.listener = reply
            if isinstance(body, Body):
                await body.write(head)
            else:
                connection.write(head + body)
        except Exception as error:  # it is raised where the request waits
            reply.end(failure_of(error) if isinstance(error, OSError) else error)

    async def _watch(self) -> None:
        while self._stalled or self._idle:
            await asyncio.sleep(WATCH_S)
            for reply, stalled in self._stalled.items():
                if reply.waited_enough or stalled():
                    reply.end(BrokenError("it stopped responding"))
            for connection, (_, until_s) in list(self._idle.items()):
                if time.monotonic() > until_s:
                    del self._idle[connection]
                    connection.abort()
        self._watcher = None
