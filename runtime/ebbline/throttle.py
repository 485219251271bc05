"""Complaints that a peer or a model can cause, at a rate that it cannot choose."""

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ebbline.log import Logger

QUIET_S = 10.0


class Throttle:
    """Logs each event at most once in `quiet_s`. `skipped` counts those left out since its last line.

    With no logger it takes the library's own, and imports structlog only when it first complains.
    """

    def __init__(self, logger: "Logger | None" = None, quiet_s: float = QUIET_S) -> None:
        self._logger, self._quiet_s = logger, quiet_s
        self._events: dict[str, tuple[float, int]] = {}

    def warning(self, event: str, **fields: object) -> None:
        self._log("warning", event, fields)

    def error(self, event: str, **fields: object) -> None:
        self._log("error", event, fields)

    def _log(self, level: str, event: str, fields: dict[str, object]) -> None:
        now_s = time.monotonic()
        quiet_until_s, skipped = self._events.get(event, (now_s, 0))
        if now_s < quiet_until_s:
            self._events[event] = quiet_until_s, skipped + 1
            return
        self._events[event] = now_s + self._quiet_s, 0
        if self._logger is None:
            from ebbline.log import default_logger

            self._logger = default_logger()
        getattr(self._logger, level)(event, skipped=skipped, **fields)
