"""The client: asks a server within a deadline, and decides by itself while the server is away.

A device that only reports uploads has no numpy, so states and plans are imported by the calls that use them.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Self, TypeVar, overload

import zmq

from ebbline import checks
from ebbline.client.dealer import Dealer
from ebbline.client.dialing import Dialing
from ebbline.client.local import LocalRule
from ebbline.coordination.grants import Grant, grant_in
from ebbline.errors import StateError
from ebbline.files import StrPath
from ebbline.log import Logger, default_logger
from ebbline.wire import DEFAULT_ENDPOINT, endpoints, keys
from ebbline.wire.codec import VERSION, Message
from ebbline.wire.errors import NoReplyError, RefusedError, SetupError

if TYPE_CHECKING:
    from ebbline.cell.state import CellPlan, CellState
    from ebbline.handset.state import HandsetChoice, HandsetState
    from ebbline.wire.messages import Decision, State

T = TypeVar("T")

TIMEOUT_S, GRANT_TIMEOUT_S = 1.0, 4.0
"""The default waits. A plan is soon out of date, but a grant has to cross a loaded cell both ways."""

HANDSHAKE_TIMEOUTS = 3
"""A handshake with keys takes over four round trips, so a report waits this many timeouts for it."""


class Client:
    """A connection to a server, with a controller's or an agent's `decide`, and a coordinator's calls.

    Threads may share one: each call borrows a socket of its own. Coroutines use `decide_async` and
    `request_async`.

    Args:
        endpoint: Where the server listens. It need not be there yet.
        timeout_s: How long a call waits for its reply. By default 1 s, and 4 s for `upload`, which first
            also waits for a connection.
        key_file: This client's `NAME.key_secret`, for a server that has keys.
        server_key: That server's `server.key`.
        fallback: With no reply in time, decide here: by the least-laxity rule for a cell, with `source` set
            to `fallback`, and by the bundled table for a handset. Calls then wait no more until the server
            is back. If False, raise `NoReplyError`.
        logger: A structlog logger, which is told when the server goes and returns.

    Attributes:
        away: Whether the last call went unanswered.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        *,
        timeout_s: float | None = None,
        key_file: StrPath | None = None,
        server_key: StrPath | None = None,
        fallback: bool = True,
        logger: Logger | None = None,
    ) -> None:
        self.endpoint = endpoints.checked(endpoint)
        self.timeout_s = (
            TIMEOUT_S if timeout_s is None else min(checks.number("timeout_s", timeout_s, 1e-3), 1e6)
        )
        self._least_grant_s = GRANT_TIMEOUT_S if timeout_s is None else 0.0
        self.away = False
        self._options = keys.client_options(key_file, server_key)
        self._dialing = Dialing(self.endpoint)
        self._local = LocalRule() if fallback else None
        self._logger = logger or default_logger()
        self._closed = False
        self._open()

    @overload
    def decide(self, state: CellState) -> CellPlan: ...
    @overload
    def decide(self, state: HandsetState) -> HandsetChoice: ...
    def decide(self, state: State) -> Decision:
        """The server's decision. Raises `RefusedError` if the server finds the state wrong."""
        return self._decide([state], self.timeout_s)[0]

    @overload
    def decide_many(self, states: Iterable[CellState]) -> list[CellPlan]: ...
    @overload
    def decide_many(self, states: Iterable[HandsetState]) -> list[HandsetChoice]: ...
    def decide_many(self, states: Iterable[State]) -> Sequence[Decision]:
        """As `decide` on each in turn, with many in flight. The timeout runs from one reply to the next."""
        return self._decide(checks.many(states), self.timeout_s)

    def load(self, state: CellState) -> CellPlan:
        """As `Coordinator.load`, on the server. It raises as `request` does."""
        from ebbline.cell.state import CellState
        from ebbline.wire import messages

        if not isinstance(state, CellState):
            raise StateError(f"state is {checks.shown(state)}; it must be a CellState")
        return messages.plan_in(self.request(messages.request_for(state) | {"type": "load"}))

    def upload(
        self,
        *,
        cell: str | int,
        ue: str | int,
        content: str | int,
        remaining_bytes: float,
        deadline_s: float,
        link_bps: float | None = None,
        time_s: float | None = None,
        abandoned: bool = False,
    ) -> Grant:
        """As `Coordinator.upload`, on the server. It raises as `request` does."""
        names = {"type": "upload", "cell": cell, "ue": ue, "content": content}
        figures = {"remaining_bytes": remaining_bytes, "deadline_s": deadline_s, "link_bps": link_bps}
        request = {"v": VERSION, **names, **figures, "time_s": time_s, "abandoned": abandoned}
        connect_s = self.timeout_s * (HANDSHAKE_TIMEOUTS if self._options and not self.away else 1)
        replies = self._exchange([request], max(self.timeout_s, self._least_grant_s), connect_s)
        return grant_in(self._accepted(replies[0]))

    def request(self, message: Message) -> Message:
        """Send any message, and return its reply. `v` may be left out. There is no local rule for this.

        Raises `RefusedError` on an `error` reply, and `NoReplyError` if none comes in time.
        """
        return self._request(message, self.timeout_s)

    def ping(self) -> Message:
        """The server's `pong`: its `version`, and the SHA-256 of its `policies`."""
        return self.request({"type": "ping"})

    @overload
    async def decide_async(self, state: CellState) -> CellPlan: ...
    @overload
    async def decide_async(self, state: HandsetState) -> HandsetChoice: ...
    async def decide_async(self, state: State) -> Decision:
        """`decide`, without blocking the event loop."""
        return await self._in_thread(lambda left_s: self._decide([state], left_s)[0])

    async def request_async(self, message: Message) -> Message:
        """`request`, without blocking the event loop."""
        return await self._in_thread(lambda left_s: self._request(message, left_s))

    def close(self) -> None:
        """Close the sockets, once any calls on other threads have ended."""
        self._closed = True
        if self._pid == os.getpid():
            self._close_idle()
            self._context.term()
            self._threads.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        self._pid = os.getpid()
        self._context: zmq.Context[endpoints.Socket] = zmq.Context()
        self._idle = [self._dial()]
        self._threads = ThreadPoolExecutor(32, "ebbline-client")  # they start as coroutines need them

    def _ensure_open(self) -> None:
        if self._closed:
            raise SetupError("the client is closed")
        if self._pid != os.getpid():  # neither a context nor a thread survives a fork
            self._open()

    def _decide(self, states: Sequence[State], left_s: float) -> list[Decision]:
        import ebbline.wire.messages as messages  # a third of the time of `from`

        local, decisions = self._local, []
        requests = list(map(messages.request_for, states))
        replies = self._exchange(requests, left_s, 0.0 if local and self.away else None)
        for place, state in enumerate(states):
            try:
                decisions.append(messages.decision_in(self._accepted(replies[place]), state))
            except (NoReplyError, RefusedError) as error:
                if not local or (isinstance(error, RefusedError) and error.code != "internal"):
                    raise
                decisions.append(local.decide(state))
            else:
                if local:
                    local.note(state)
        return decisions

    def _request(self, message: Message, left_s: float) -> Message:
        if not isinstance(message, Mapping):
            raise StateError(f"message is {checks.shown(message)}; it must be a dict with a type")
        reply = self._accepted(self._exchange([{"v": VERSION, **message}], left_s)[0])
        del reply["id"]
        return reply | {"id": message["id"]} if "id" in message else reply

    def _accepted(self, reply: Message | None) -> Message:
        if reply is None:
            keyed = "is this client's key on its list" if self._options else "does it want keys"
            raise NoReplyError(
                f"no reply from {self.endpoint} in time; is `ebbline serve` running there, and {keyed}?"
            )
        if reply.get("type") == "error":
            raise RefusedError(str(reply.get("code")), str(reply.get("message")))
        return reply

    def _exchange(
        self, requests: list[Message], left_s: float, connect_s: float | None = None
    ) -> list[Message | None]:
        """The replies. A connection is waited for within `left_s`, or else beforehand, for `connect_s`."""
        if not requests:
            return []
        self._ensure_open()
        try:
            dealer = self._idle.pop()
        except IndexError:
            dealer = self._dial()
        try:
            if self.away and dealer.failed(
                max(self._dialing.renew_s, 2 * HANDSHAKE_TIMEOUTS * self.timeout_s)
            ):
                self._dialing.failed()
                dealer = self._renewed(dealer)
            if connect_s is None or dealer.connected(connect_s):
                replies = dealer.exchange(requests, left_s, self.timeout_s)
            else:
                replies = [None] * len(requests)
            if not (away := None in replies):
                self._dialing.answered()
            if away != self.away:
                self._set_away(away)
            if dealer.unanswered:  # the connection may be dead, and what is queued on it is stale
                dealer = self._renewed(dealer)
            return replies
        except zmq.ContextTerminated:
            raise SetupError("the client is closed") from None
        finally:
            self._idle.append(dealer)
            if self._closed:
                self._close_idle()

    def _dial(self) -> Dealer:
        return Dealer(self._context, self.endpoint, self._options, self._dialing)

    def _renewed(self, dealer: Dealer) -> Dealer:
        dealer.close()
        self._close_idle()
        return self._dial()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _set_away(self, away: bool) -> None:
        self.away = away
        if self._local and away:
            self._logger.warning("server_away", endpoint=self.endpoint)
        elif self._local:
            self._logger.info("server_back", endpoint=self.endpoint)

    async def _in_thread(self, call: Callable[[float], T]) -> T:
        """Run `call(seconds left)` on a thread. Time spent waiting for the thread counts."""
        import asyncio

        self._ensure_open()
        deadline_s = time.monotonic() + self.timeout_s
        return await asyncio.wrap_future(self._threads.submit(lambda: call(deadline_s - time.monotonic())))
