"""The load from a Linux network interface's byte counter."""

import time
from pathlib import Path

from ebbline.feeds.reading import FeedError, NoReading, Reading


class Interface:
    """`direction` is `rx` or `tx`. At the core, the uplink is what the cell's interface receives."""

    def __init__(self, name: str, direction: str, root: Path = Path("/sys/class/net")) -> None:
        names = sorted(path.name for path in root.glob("*") if path.is_dir())
        if name not in names:
            raise FeedError(f"there is no interface {name!r}; this host has {', '.join(names) or 'none'}")
        self._folder, self._counter = root / name, f"statistics/{direction}_bytes"
        self._last: tuple[float, str, int] | None = None

    def read(self, wait_s: float) -> Reading:
        last, self._last = self._last or self._sample(), None
        time.sleep(wait_s)
        self._last = self._sample()
        (then_s, old_index, old_bytes), (now_s, index, count_bytes) = last, self._last
        if index != old_index or count_bytes < old_bytes:
            raise NoReading(f"the counter of {self._folder.name} was reset")
        return Reading(8 * (count_bytes - old_bytes) / (now_s - then_s), now_s - then_s, 0.0)

    def close(self) -> None:
        pass

    def _sample(self) -> tuple[float, str, int]:
        """The time, the count, and the index that changes when an interface is made anew."""
        try:
            state, index, count = (
                (self._folder / name).read_text().strip() for name in ("operstate", "ifindex", self._counter)
            )
            if state not in ("up", "unknown"):  # tunnels never say more than "unknown"
                raise NoReading(f"{self._folder.name} is {state}")
            return time.monotonic(), index, int(count)
        except (OSError, ValueError):
            raise NoReading(f"the counter of {self._folder.name} cannot be read") from None
