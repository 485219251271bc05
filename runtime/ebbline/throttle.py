"""Warnings that a peer can cause, at a rate that the peer cannot choose."""

import time

from ebbline.log import Logger

QUIET_S = 10.0


class Throttle:
    """Logs each event at most once in `QUIET_S`. `skipped` counts those left out since its last line."""

    def __init__(self, logger: Logger) -> None:
        self._logger = logger
        self._events: dict[str, tuple[float, int]] = {}

    def warning(self, event: str, **fields: object) -> None:
        now_s = time.monotonic()
        quiet_until_s, skipped = self._events.get(event, (now_s, 0))
        if now_s < quiet_until_s:
            self._events[event] = quiet_until_s, skipped + 1
        else:
            self._events[event] = now_s + QUIET_S, 0
            self._logger.warning(event, skipped=skipped, **fields)
