"""A rate that coroutines send at, and the task that keeps it at what the cell grants."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ebbline.coordination.grants import Grant
from ebbline.uploading.bucket import Bucket
from ebbline.uploading.reports import Reporter, content_for, margin_s

UNPACED = math.inf

RETRY_SHARE = 0.2
"""The share of its time that a file keeps for starting again, if it cannot resume and its link is unknown."""

FILE_S = 0.025
"""What each further file is allowed beside its bytes: a slow round trip, shared with others in flight."""


async def wait_for(event: asyncio.Event, timeout_s: float) -> None:
    """Wait until `event` is next set, or the time is up."""
    event.clear()
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()


class Gate:
    """Shares one rate among the bodies that pass through it. At a rate of 0 they are held.

    Attributes:
        last_bps: The latest rate that was not a hold.
        passed_bytes: All that bodies have sent through it.
    """

    def __init__(self, rate_bps: float = 0.0) -> None:
        self.rate_bps = self.last_bps = 0.0
        self.passed_bytes = 0
        self._changed_s = time.monotonic()
        self._bucket = Bucket(self._changed_s)
        self._changed = asyncio.Event()
        self.set_rate(rate_bps)

    @property
    def held_s(self) -> float:
        return 0.0 if self.rate_bps else time.monotonic() - self._changed_s

    def set_rate(self, rate_bps: float) -> None:
        if rate_bps != self.rate_bps:
            self.rate_bps, self.last_bps = rate_bps, rate_bps or self.last_bps
            self._changed_s = time.monotonic()
            self._bucket.set_rate(self._changed_s, 0.0 if rate_bps == UNPACED else rate_bps)
            self._changed.set()

    async def opened(self) -> None:
        while not self.rate_bps:
            self._changed.clear()
            await self._changed.wait()

    async def take(self, size: int, left_bytes: int) -> int:
        """Wait until some of `size` bytes may go, and say how many. A hold yields one a second."""
        asked_s = time.monotonic()
        while self.rate_bps != UNPACED:
            now_s = time.monotonic()
            allowed, wait_s = self._bucket.take(now_s, size, left_bytes=left_bytes, quiet_s=now_s - asked_s)
            if allowed:
                return allowed
            await wait_for(self._changed, wait_s)
        return size


class Need(NamedTuple):
    """What waits behind a gate. `redo_bytes` is the most that one failure would have it send again."""

    remaining_bytes: int
    left_s: float
    redo_bytes: int
    resumes: bool
    files: int = 1


class Follower:
    """Reports one `Need` to the cell until `close`, and hands each grant to `follow`."""

    def __init__(
        self, reporter: Reporter, name: str, need: Callable[[], Need], follow: Callable[[Grant], None]
    ) -> None:
        self._reporter, self._need, self._follow = reporter, need, follow
        self._content = content_for(name)
        self._within_s, self._most_bytes = need().left_s, 0
        self._closed = self._abandoned = False
        self._news = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    def set_back(self) -> None:
        """After a failure, spend the time that was kept in hand, and report at once."""
        self._within_s, self._most_bytes = self._need().left_s, 0
        self._news.set()

    def close(self, *, abandoned: bool) -> asyncio.Task[None]:
        """Follow no more grants. The task ends once the cell has been told."""
        self._closed, self._abandoned = True, abandoned
        self._news.set()
        return self._task

    async def _run(self) -> None:
        while not self._closed:
            self._news.clear()
            need = self._need()
            self._most_bytes = max(self._most_bytes, need.remaining_bytes)
            if need.left_s <= self._lead_s(need):  # it has missed its aim, but may yet meet its deadline
                self._within_s, self._most_bytes = need.left_s, need.remaining_bytes
            remaining_bytes = max(need.remaining_bytes, 1)  # 0 would say that the store has confirmed it
            deadline_s = need.left_s - self._lead_s(need)
            grant = await asyncio.to_thread(self._reporter.grant, self._content, remaining_bytes, deadline_s)
            if not self._closed:
                self._follow(grant)
            if not self._news.is_set():
                await wait_for(self._news, grant.valid_s)
        await asyncio.to_thread(
            self._reporter.end, self._content, self._need().left_s, abandoned=self._abandoned
        )

    def _lead_s(self, need: Need) -> float:
        """How far ahead of the deadline to aim, so that there is time for one more try."""
        within_s = max(self._within_s, 0.0)
        if link_bps := self._reporter.link_bps:
            retry_s = 1.25 * 8 * need.redo_bytes / link_bps + 2
            # Time that the first try needs is not kept for a second: the cell would take the file for lost.
            retry_s = min(retry_s, max(0.0, 0.8 * within_s - 8 * self._most_bytes / link_bps))
        else:
            retry_s = within_s * (RETRY_SHARE / 4 if need.resumes else RETRY_SHARE)
        return margin_s(within_s) + min(retry_s + FILE_S * (need.files - 1), within_s / 2)
