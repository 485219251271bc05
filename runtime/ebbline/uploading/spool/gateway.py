"""Steering for two links: the handset agent chooses, and this puts its choices into effect."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import msgpack

from ebbline.coordination.grants import Grant
from ebbline.errors import EbblineError
from ebbline.handset.agent import HandsetAgent
from ebbline.handset.logbook import Logbook
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.log import Logger
from ebbline.throttle import Throttle
from ebbline.uploading.gate import UNPACED
from ebbline.uploading.reports import FORCED, Reporter
from ebbline.uploading.spool.batches import Batch
from ebbline.uploading.spool.journal import Entry, Journal
from ebbline.uploading.spool.links import Link, watch
from ebbline.uploading.spool.meter import Meter
from ebbline.uploading.spool.steering import Reported, Steering, slack_s
from ebbline.uploading.stores.store import Store

DEVICE = "spool"
MAX_TRANSFERS = 1000

OVERHEAD = 1.08
"""What a byte of a file costs on the wire, with its share of headers and acknowledgements."""

RESERVE_BYTES = 200_000
"""The end of a budget, which is kept for what is in flight when sending stops."""

ANSWER_S = 2.0
"""How far ahead of a deadline the last byte has to leave."""

RECHECK_S, SAVE_S = (2.0, 60.0), 600.0
"""The longest that a choice stands while sending and while idle, and how often the agent's memory is saved."""

SLOWEST_BPS = 400e3
"""Cellular that has not been tried may be this slow."""

UNHURRIED = ("cell_room", "unmetered")
"""The agent's reasons that leave the pace to a cell. With any other, its grant is too little for a deadline."""


class Gateway(Steering):
    """Only small files share a batch, so that the agent can give up one large file and not the next."""

    batch_bytes = 2**20

    def __init__(
        self,
        agent: HandsetAgent,
        links: list[Link],
        *,
        meter: Meter,
        budget_bytes: float | None,
        journal: Journal,
        log_path: Path,
        store: Store,
        reporter: Reporter | None,
        logger: Logger,
    ) -> None:
        self._agent, self._links, self._meter, self._budget_bytes = agent, links, meter, budget_bytes
        self._cellular = next((link for link in links if link.cellular), Link("", cellular=True))
        self._wifi = next(
            (link for link in links if not link.cellular), Link("", cellular=False, metered=False)
        )
        self._journal, self._log_path, self._store = journal, log_path, store
        self._log, self._complaints = logger, Throttle(logger)
        self._cell = reporter and Reported(reporter, store, self._follow)
        self._given_bps = reporter.link_bps if reporter else None
        self._granted_bps = self._room_bps = 0.0
        self._link: Link | None = None
        self._batch: Batch | None = None
        self._reason, self._seen, self._recheck_s = "", object(), 0.0
        self._said = object()
        self._save_s = time.monotonic() + SAVE_S
        store.http.use(None)
        try:
            agent.restore(DEVICE, msgpack.unpackb(journal.fact("agent") or msgpack.packb(None)))
        except ValueError as error:
            logger.warning("memory_lost", cause=str(error), effect="the routine is learned again")

    @property
    def roams(self) -> bool:
        return self._link is self._wifi

    async def run(self, wake: Callable[[], None]) -> None:
        await watch(self._links, wake, self._log)

    def steer(self, batches: list[Batch]) -> None:
        self._meter.read()
        ready = sorted(
            filter(attrgetter("ready"), batches), key=lambda batch: (batch.left_s <= 0, batch.due_s)
        )
        del ready[MAX_TRANSFERS:]
        spare_bytes = self._spare_bytes()
        seen = (
            [(batch.number, batch.size_bytes) for batch in ready],
            [(link.usable, link.metered, link.speed.tried) for link in self._links],
            (spare_bytes > 0, self._room_bps > 0),
        )
        if seen != self._seen or time.monotonic() >= self._recheck_s:
            self._seen = seen
            self._choose(ready, spare_bytes, pausing=bool(batches) and not ready)
        self._apply(batches, spare_bytes)
        if self._cell:
            self._report(self._cell, ready)
        if time.monotonic() >= self._save_s:
            self._save()

    def taken(self, entry: Entry, within_s: float) -> None:
        self._write_log(lambda: self._logbook.file(time.time(), entry.size_bytes, within_s, entry.priority))

    def set_back(self, batch: Batch, *, reached: bool) -> None:
        if self.roams and not reached:
            self._wifi.led_nowhere()

    async def close(self) -> None:
        self._meter.read()
        self._save()
        if self._cell:
            await self._cell.close()

    def _report(self, cell: Reported, ready: list[Batch]) -> None:
        """Tell the cell of the one batch that would go over cellular next."""
        cell.reporter.link_bps = self._given_bps or self._cellular.speed.bps
        batch = self._batch or next((batch for batch in ready if batch.left_s > 0), None)
        if batch and self._cellular.usable and not (self._batch and self.roams):
            cell.only([batch])
        else:
            cell.only([])
            self._granted_bps = self._room_bps = 0.0

    def _follow(self, batch: Batch, grant: Grant) -> None:
        """What a deadline forces is no room to spare."""
        self._granted_bps, self._room_bps = grant.rate_bps, 0.0 if grant.qos == FORCED else grant.rate_bps

    def _spare_bytes(self) -> float:
        """How much of the files the rest of the budget pays for."""
        if self._budget_bytes is None:
            return math.inf
        return max(0.0, (self._budget_bytes - self._meter.used_bytes - RESERVE_BYTES) / OVERHEAD)

    def _choose(self, batches: list[Batch], spare_bytes: float, *, pausing: bool) -> None:
        """`pausing` says that every file waits for another try, so that the agent is shown none."""
        capped, now_s = spare_bytes < math.inf, time.time()
        state = HandsetState(
            device=DEVICE,
            time_s=now_s,
            remaining_bytes=[batch.remaining_bytes for batch in batches],
            deadline_s=[batch.due_s - ANSWER_S - now_s for batch in batches],
            priority=[batch.priority for batch in batches],
            cellular_bps=self._cellular.bps,
            wifi_bps=self._wifi.bps,
            cellular_metered=self._cellular.metered,
            wifi_metered=self._wifi.metered,
            cellular_budget_bytes=spare_bytes if capped else None,
            budget_renews_s=max(self._meter.renews_s - now_s, 1.0) if capped else None,
            cell_room_bps=self._room_bps if self._cell else None,
        )
        choice = self._agent.decide(state)
        self._write_log(lambda: self._logbook.links(state))
        if choice.action == "wifi" and self._batch in batches and self._must_finish_on_cellular():
            self._reason = "deadline"
        elif choice.transfer is None and (trial := self._trial(batches, choice, spare_bytes)):
            self._link, self._batch, self._reason = self._cellular, trial, "measuring"
        elif choice.transfer is None:
            self._batch, self._reason = None, "retrying" if pausing else choice.reason
        else:
            self._link = self._wifi if choice.action == "wifi" else self._cellular
            self._batch, self._reason = batches[choice.transfer], choice.reason
        self._recheck_s = time.monotonic() + min(choice.recheck_s, RECHECK_S[0 if self._batch else 1])
        action = "idle" if not self._batch else "wifi" if self.roams else "cellular"
        if self._said != (action, self._reason):
            self._said = action, self._reason
            self._log.info("choice", action=action, reason=self._reason, metered_bytes=self._meter.used_bytes)

    def _trial(self, batches: list[Batch], choice: HandsetChoice, spare_bytes: float) -> Batch | None:
        """The batch to measure cellular with, once a slow link would have to start. The agent expects a usual one."""
        if not self._cellular.usable or self._cellular.speed.tried:
            return None
        kept = [batch for batch, at_risk in zip(batches, choice.at_risk, strict=True) if not at_risk]
        pressed = slack_s(kept, SLOWEST_BPS) < 0
        return kept[0] if pressed and kept[0].remaining_bytes <= spare_bytes else None

    def _must_finish_on_cellular(self) -> bool:
        """A file that cannot resume stays where it is, unless it has ample time to start again."""
        batch, bps = self._batch, self._cellular.speed.bps
        if self._store.resumes or not batch or not bps or self._link is not self._cellular:
            return False
        sent_bytes = batch.size_bytes - batch.remaining_bytes
        return self._cellular.usable and sent_bytes > 0 and 2 * 8 * batch.size_bytes / bps > batch.left_s

    def _apply(self, batches: list[Batch], spare_bytes: float) -> None:
        """While idle it stays on its link, where a held PUT may be waiting."""
        open_links = [link for link in self._links if link.usable and (spare_bytes > 0 or not link.metered)]
        if self._link not in open_links:
            self._link, self._batch = min(open_links, key=attrgetter("metered"), default=None), None
        link, rate_bps = self._link, UNPACED
        self._store.http.use(link.name if link else None)
        if self._cell and link is self._cellular and self._reason in UNHURRIED:
            rate_bps = self._granted_bps
        for each in self._links:
            each.speed.watch(self._batch if each is link and rate_bps == UNPACED else None)
        if link and link.metered:  # however fast the link, the rest of the budget then outlasts several ticks
            rate_bps = min(rate_bps, 8 * max(spare_bytes, RESERVE_BYTES / 4))
        for batch in batches:
            batch.gate.set_rate(rate_bps if batch is self._batch else 0.0)

    def _save(self) -> None:
        self._save_s = time.monotonic() + SAVE_S
        self._meter.save()
        self._journal.set_fact("agent", msgpack.packb(self._agent.snapshot(DEVICE)))

    @cached_property
    def _logbook(self) -> Logbook:
        """Made at its first use, since the disk may be full at the start."""
        return Logbook(self._log_path)

    def _write_log(self, write: Callable[[], None]) -> None:
        try:
            write()
        except (OSError, EbblineError) as error:
            self._complaints.warning("log_not_written", cause=str(error))
