"""Which batches may send, and how fast: by their deadlines alone, or by a cell's grants."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter

from ebbline.coordination.grants import Grant
from ebbline.uploading.gate import UNPACED, Follower, Need
from ebbline.uploading.reports import Reporter
from ebbline.uploading.spool.batches import Batch
from ebbline.uploading.spool.journal import Entry
from ebbline.uploading.stores.store import Store

MAX_REPORTED = 32
"""How many batches a cell is told of, the soonest due first."""

SLACK_S = 30.0
"""A late batch goes ahead of the others while they have this much time to spare."""

MEASURE_S = 2.0

TRIAL_BYTES = 1e6
"""This is more than buffers can hide. A link that carries it before it has been measured is not slow."""


class Speed:
    """The rate that unpaced batches have lately had, or None until one has been busy for `MEASURE_S`."""

    def __init__(self) -> None:
        self.bps: float | None = None
        self._batch: Batch | None = None
        self._seen_s = self._seen_bytes = self._busy_s = self._moved_bytes = self._total_bytes = 0.0

    @property
    def tried(self) -> bool:
        return self._total_bytes >= TRIAL_BYTES

    def watch(self, batch: Batch | None) -> None:
        """Count the progress of the batch that was last watched, and go on to watch this one."""
        now_s, last = time.monotonic(), self._batch
        if last and (last.flights or last.gate.passed_bytes > self._seen_bytes):
            self._busy_s += now_s - self._seen_s
            self._moved_bytes += last.gate.passed_bytes - self._seen_bytes
            self._total_bytes += last.gate.passed_bytes - self._seen_bytes
        if self._busy_s >= MEASURE_S:
            if self._moved_bytes:
                bps = 8 * self._moved_bytes / self._busy_s
                self.bps = (bps + (self.bps or bps)) / 2
            self._busy_s = self._moved_bytes = 0.0
        self._batch, self._seen_s, self._seen_bytes = batch, now_s, batch.gate.passed_bytes if batch else 0


class Steering:
    """With no cell and no links: one batch at a time, as fast as it will go.

    Attributes:
        batch_bytes: How large a batch it can plan with.
    """

    batch_bytes = math.inf

    def __init__(self) -> None:
        self._speed = Speed()

    @property
    def roams(self) -> bool:
        """Whether it is on a network that may have a login page, whose refusals say nothing of the store."""
        return False

    async def run(self, wake: Callable[[], None]) -> None:
        """Work beside the spooler until cancelled. `wake` brings the next `steer` forward."""

    def steer(self, batches: list[Batch]) -> None:
        """Set each batch's gate. It is called several times a second, and when a batch ends."""
        chosen = first(filter(attrgetter("ready"), batches), self._speed.bps)
        self._speed.watch(chosen)
        for batch in batches:
            batch.gate.set_rate(UNPACED if batch is chosen else 0.0)

    def taken(self, entry: Entry, within_s: float) -> None:
        """Hear of a new file."""

    def set_back(self, batch: Batch, *, reached: bool) -> None:
        """Hear of a failed try, and whether it got as far as the store."""

    async def close(self) -> None:
        """Let go of what it holds."""


def first(batches: Iterable[Batch], link_bps: float | None) -> Batch | None:
    """The soonest due of the batches that can be in time. Where not all can, the important ones are."""
    waiting = sorted(batches, key=attrgetter("priority", "due_s"))
    kept: list[Batch] = []
    for batch in waiting:
        if batch.left_s > 0 and slack_s([*kept, batch], link_bps) >= 0:
            kept.append(batch)
    if not kept:
        return waiting[0] if waiting else None
    soonest = min(kept, key=attrgetter("due_s"))
    if slack_s(kept, link_bps) > SLACK_S:
        return next((batch for batch in waiting if batch.due_s < soonest.due_s), soonest)
    return soonest


def slack_s(batches: list[Batch], link_bps: float | None) -> float:
    """How long these could wait, and still all be in time."""
    busy_s, least_s = 0.0, math.inf
    for batch in sorted(batches, key=attrgetter("due_s")):
        busy_s += 8 * batch.remaining_bytes / link_bps if link_bps else 0.0
        least_s = min(least_s, batch.left_s - 1.1 * busy_s)
    return least_s


class Reported:
    """The batches that a cell is told of. Each is one upload there, and `follow` hears of its grants."""

    def __init__(self, reporter: Reporter, store: Store, follow: Callable[[Batch, Grant], None]) -> None:
        self.reporter, self._store, self._follow = reporter, store, follow
        self.followers: dict[Batch, Follower] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def only(self, batches: list[Batch]) -> None:
        for batch in self.followers.keys() - batches:
            task = self.followers.pop(batch).close(abandoned=batch.files > 0 or batch.refused)
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
        for batch in batches:
            if batch not in self.followers:
                need, follow = partial(self._need, batch), partial(self._follow, batch)
                self.followers[batch] = Follower(self.reporter, batch.name, need, follow)

    async def close(self) -> None:
        self.only([])
        await asyncio.gather(*self._closing)

    def _need(self, batch: Batch) -> Need:
        return self._store.need(batch.remaining_bytes, batch.safe_s, batch.largest_bytes, batch.files)


class Granted(Steering):
    """Each batch follows its own grant."""

    def __init__(self, reporter: Reporter, store: Store) -> None:
        self._reported = Reported(reporter, store, self._follow)
        self._at_risk: set[Batch] = set()

    def steer(self, batches: list[Batch]) -> None:
        # The cell knows no priorities. So once a batch is at risk, the less important ones stand back.
        self._at_risk = {batch for batch in self._at_risk if batch.files and batch.left_s > 0}
        least = min((batch.priority for batch in self._at_risk), default=math.inf)
        order = sorted((batch for batch in batches if batch.priority <= least), key=attrgetter("due_s"))
        late = [batch for batch in order if batch.left_s <= 0 and batch.ready]
        timely = [batch for batch in order if batch.left_s > 0]
        reported = sorted(late, key=attrgetter("priority"))[:1] + timely[:MAX_REPORTED]
        for batch in self._reported.followers.keys() - reported:
            batch.gate.set_rate(0.0)
        self._reported.only(reported)

    def set_back(self, batch: Batch, *, reached: bool) -> None:
        if follower := self._reported.followers.get(batch):
            follower.set_back()

    async def close(self) -> None:
        await self._reported.close()

    def _follow(self, batch: Batch, grant: Grant) -> None:
        batch.gate.set_rate(grant.rate_bps)
        if grant.at_risk and batch.ready:
            self._at_risk.add(batch)
