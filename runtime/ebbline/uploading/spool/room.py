"""A gateway's one report to its cell."""

import asyncio

from ebbline.coordination.grants import Grant
from ebbline.uploading.gate import Follower
from ebbline.uploading.reports import FORCED, Reporter
from ebbline.uploading.spool.batches import Batch
from ebbline.uploading.spool.steering import need
from ebbline.uploading.stores.store import Store


class Room:
    """What the cell offers the batch that would go next.

    Attributes:
        bps: The grant, if it is room to spare. What a deadline forces is not.
    """

    def __init__(self, reporter: Reporter, store: Store) -> None:
        self.bps = self.granted_bps = 0.0
        self._reporter, self._store, self._given_bps = reporter, store, reporter.link_bps
        self._asking: tuple[Batch, Follower] | None = None
        self._closing: set[asyncio.Task[None]] = set()

    def ask_for(self, batch: Batch | None, link_bps: float | None) -> None:
        self._reporter.link_bps = self._given_bps or link_bps
        if self._asking and self._asking[0] is not batch:
            last, follower = self._asking
            self._closing.add(task := follower.close(abandoned=last.files > 0 or last.refused))
            task.add_done_callback(self._closing.discard)
            self._asking = None
        if not batch:
            self.bps = self.granted_bps = 0.0
        elif not self._asking:
            self._asking = (
                batch,
                Follower(self._reporter, batch.name, lambda: need(batch, self._store), self._follow),
            )

    async def close(self) -> None:
        self.ask_for(None, None)
        await asyncio.gather(*self._closing)

    def _follow(self, grant: Grant) -> None:
        self.granted_bps, self.bps = grant.rate_bps, 0.0 if grant.qos == FORCED else grant.rate_bps
