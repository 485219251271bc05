"""A device's reports to its cell, and the pace that it keeps when they go unanswered."""

from __future__ import annotations

import math
import os
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ebbline import checks
from ebbline.coordination.grants import Grant, even_pace
from ebbline.errors import EbblineError
from ebbline.log import Logger
from ebbline.terminal import plain

if TYPE_CHECKING:
    from ebbline.client.client import Client
    from ebbline.coordination.coordinator import Coordinator

FORCED = 0
"""The QoS of an upload that its deadline drives."""

REPORT_S = 0.02, 5.0
"""The least and the most time between reports, whatever a grant says."""

LATELY_S = 15.0
"""A server that answered this recently may only have lost a report, so it is still told of an upload's end."""


class PacingError(EbblineError):
    """The file, or the way that it is being read, cannot be paced."""


def margin_s(within_s: float) -> float:
    """How far ahead of a deadline to aim, for the bytes in flight and the store's answer."""
    return min(0.05 * within_s + 1, 0.15 * within_s)


def content_for(name: str) -> str:
    """What the cell is to call an upload: a name that an operator can follow, and no other upload has."""
    return f"{plain(name, 100)}~{os.urandom(4).hex()}"


class Reporter:
    """Asks for grants under one device's name. Its calls block, and threads may share it."""

    def __init__(
        self,
        coordinator: Client | Coordinator,
        *,
        cell: str | int,
        ue: str | int | None,
        link_bps: float | None,
        logger: Logger,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not hasattr(coordinator, "upload"):
            raise PacingError(
                f"coordinator is {checks.shown(coordinator)}; it must be a Client or a Coordinator"
            )
        self.cell = checks.name("cell", cell)
        self.link_bps = None if link_bps is None else checks.number("link_bps", link_bps)
        if self.link_bps == 0:
            raise PacingError("nothing can be sent over a link with a rate of 0")
        self._ue = checks.name("ue", socket.gethostname() if ue is None else ue)
        self._coordinator, self._log, self._clock = coordinator, logger, clock
        self._answered = True
        self._ask_s = self._answered_s = -math.inf

    def grant(self, content: str, remaining_bytes: float, deadline_s: float) -> Grant:
        """The cell's grant, or else an even pace to the deadline."""
        asked_s = self._clock()
        # A silent server is asked for one upload at a time, and not by one that has no time to wait for it.
        if self._answered or (asked_s >= self._ask_s and deadline_s > REPORT_S[1]):
            self._ask_s = asked_s + REPORT_S[1]
            if grant := self._ask(content, remaining_bytes, deadline_s):
                return grant._replace(valid_s=min(max(grant.valid_s, REPORT_S[0]), REPORT_S[1]))
        deadline_s -= self._clock() - asked_s
        return Grant(FORCED, even_pace(remaining_bytes, deadline_s), deadline_s <= 0, REPORT_S[1])

    def end(self, content: str, deadline_s: float, *, abandoned: bool) -> None:
        """Give an upload's share back to the cell."""
        if self._answered or self._clock() < self._answered_s + LATELY_S:
            self._ask(content, 0, deadline_s, abandoned=abandoned)

    def _ask(
        self, content: str, remaining_bytes: float, deadline_s: float, *, abandoned: bool = False
    ) -> Grant | None:
        try:
            grant = self._coordinator.upload(
                cell=self.cell,
                ue=self._ue,
                content=content,
                remaining_bytes=remaining_bytes,
                deadline_s=deadline_s,
                link_bps=self.link_bps,
                abandoned=abandoned,
            )
        except EbblineError as error:
            if self._answered and remaining_bytes:
                self._log.warning("no_grant", effect="pacing to the deadline", cause=str(error))
            self._answered = False
            return None
        if not self._answered:
            self._log.info("grants_resumed")
        self._answered, self._answered_s = True, self._clock()
        return grant
