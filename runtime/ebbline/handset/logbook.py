"""A device's log of its links and files, from which `ebbline init` makes a scenario."""

from pathlib import Path

from ebbline.files import StrPath, write_atomically
from ebbline.handset.state import HandsetState

HEADER = "time_s,event,cellular_bps,wifi_bps,size_bytes,within_s,priority"

RATES_EVERY_S = 30.0
"""A link that comes or goes is logged at once, and a changed rate at most this often."""

ALIVE_EVERY_S = 600.0
"""Links that have not changed are logged this often, to tell a quiet device from one that is off."""

MAX_LOG_BYTES = 32 * 2**20
"""About a year. Past it, the older half is dropped."""


class Logbook:
    """Appends to a CSV file, a row at a time. Times are seconds since 1970."""

    def __init__(self, path: StrPath) -> None:
        self._path = Path(path)
        self._logged_s = 0.0
        self._rates: tuple[float | None, ...] = ()
        if not self._path.exists():
            write_atomically(self._path, f"{HEADER}\n".encode())
        elif not (data := self._path.read_bytes()).endswith(b"\n"):  # a power cut tore the last row
            write_atomically(self._path, data[: data.rfind(b"\n") + 1] or f"{HEADER}\n".encode())

    def links(self, state: HandsetState) -> None:
        """Log the links of a state that has a `time_s`, if they are news. Metered Wi-Fi is logged as none."""
        assert state.time_s is not None
        rates = (state.cellular_bps, 0.0 if state.wifi_metered else state.wifi_bps)
        same_links = [rate == 0 for rate in rates] == [rate == 0 for rate in self._rates]
        quiet_s = ALIVE_EVERY_S if rates == self._rates else RATES_EVERY_S
        if same_links and 0 <= state.time_s - self._logged_s < quiet_s:
            return
        self._logged_s, self._rates = state.time_s, rates
        cellular, wifi = ("" if rate is None else f"{rate:.0f}" for rate in rates)
        self._append(f"{state.time_s:.3f},links,{cellular},{wifi},,,")

    def file(self, time_s: float, size_bytes: int, within_s: float, priority: int = 0) -> None:
        """Log a file, once, when it appears."""
        self._append(f"{time_s:.3f},file,,,{size_bytes},{within_s:.3f},{priority}")

    def _append(self, row: str) -> None:
        with self._path.open("a", encoding="ascii") as log:
            log.write(f"{row}\n")
            full = log.tell() > MAX_LOG_BYTES
        if full:
            rows = self._path.read_bytes().splitlines(keepends=True)
            write_atomically(self._path, b"".join([rows[0], *rows[len(rows) // 2 :]]))
