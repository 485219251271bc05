"""The month's metered bytes, from the interfaces' own counters: both directions, and every program's."""

import calendar
import json
import socket
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ebbline.uploading.spool.journal import Journal
from ebbline.uploading.spool.links import Link

SAVE_BYTES = 2**16
"""How far the saved count may fall behind. Only a power cut loses that: the counters outlive a process."""


class Meter:
    """The count starts again at local midnight on day `renews` of each month, or on a short month's last day."""

    def __init__(self, journal: Journal, links: list[Link], renews: int) -> None:
        self._journal, self._links, self._renews = journal, links, renews
        self._boot = boot_id()
        saved = json.loads(journal.fact("meter") or "{}")
        self.used_bytes: int = saved.get("used_bytes", 0)
        self._counted_s: float = saved.get("counted_s", time.time())
        self._marks: dict[str, tuple[str, int]] = saved.get("marks", {})
        self._unsaved_bytes = SAVE_BYTES
        self.renews_s = renewal_s(self._counted_s, renews)

    def read(self) -> None:
        # A clock that is put back renews nothing.
        self._counted_s = max(self._counted_s, time.time())
        if self._counted_s >= self.renews_s:
            self.used_bytes, self.renews_s = 0, renewal_s(self._counted_s, self._renews)
            self._unsaved_bytes = SAVE_BYTES
        counters = read_counters()
        for link in self._links:
            with suppress(OSError, KeyError):  # it is unplugged
                life, count = f"{self._boot} {socket.if_nametoindex(link.name)}", counters[link.name]
                last_life, last_count = self._marks.get(link.name, (life, count))
                new_bytes = count - last_count if life == last_life and count >= last_count else count
                self._marks[link.name] = life, count
                self.used_bytes += new_bytes if link.metered else 0
                self._unsaved_bytes += new_bytes
        if self._unsaved_bytes >= SAVE_BYTES:
            self.save()

    def save(self) -> None:
        saved = {"used_bytes": self.used_bytes, "counted_s": self._counted_s, "marks": self._marks}
        self._journal.set_fact("meter", json.dumps(saved))
        self._unsaved_bytes = 0


def renewal_s(after_s: float, day: int) -> float:
    """The first renewal after an epoch time."""
    now = datetime.fromtimestamp(after_s)
    months = ((now.year, now.month), (now.year + now.month // 12, now.month % 12 + 1))
    dates = (datetime(*month, min(day, calendar.monthrange(*month)[1])) for month in months)
    return next(date.timestamp() for date in dates if date > now)


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def read_counters() -> dict[str, int]:
    """The bytes that each interface has received and sent."""
    lines = (line.rpartition(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return {name.strip(): int(figures.split()[0]) + int(figures.split()[8]) for name, _, figures in lines}
