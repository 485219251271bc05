"""A log of real uploads: when each was ready, on which device, how large, and how long it could wait."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import model_validator

from ebbline.arrays import Flags, Floats, Ints
from ebbline.quantities import Duration
from ebbline.record.cells import device_links, read_cell
from ebbline.record.files import is_record
from ebbline_sdk.schema import File
from ebbline_sdk.traces.errors import TraceError, about
from ebbline_sdk.traces.options import Column, TableOptions, unit_of

if TYPE_CHECKING:
    from ebbline_sdk.traces.table import Table

_USUAL_NAMES = {
    "device": r"(?:device|ue|imsi|imei|client|host)(?:id|name)?",
    "size": r"(?:file|upload)?(?:size|bytes|volume)(?:[kmg]?i?b|bytes)?",
    "tolerance": r"(?:tolerance|within|maxdelay)(?:ms|s|secs?|seconds|mins?|minutes|h|hours)?",
}
_KINDS = {"size": ("size", "MB"), "tolerance": ("time", "min"), "link": ("rate", "kbit/s")}


@dataclass(frozen=True, slots=True)
class Uploads:
    """One row for each upload, in order of time."""

    time_s: Floats
    """On the same clock as `Trace.time_s`."""
    device: Ints
    """From 0, in the order of each device's first upload."""
    size_bytes: Floats
    tolerance_s: Floats
    link_bps: Floats | None


class UploadSource(TableOptions):
    """A log of uploads in a file. Columns named `time`, `device`, `bytes` and `tolerance` need no key."""

    log: File
    device_column: Column | None = None
    size_column: Column | None = None
    size_unit: Annotated[str, unit_of("size", examples="'B' or 'MB'")] | None = None
    tolerance_column: Column | None = None
    tolerance_unit: Annotated[str, unit_of("time", examples="'s' or 'min'")] | None = None
    tolerance: Duration | None = None
    """One tolerance for every upload, for a log that has none."""
    link_column: Column | None = None
    link_unit: Annotated[str, unit_of("rate", examples="'kbit/s'")] | None = None

    @model_validator(mode="after")
    def _one_tolerance(self) -> Self:
        if self.tolerance is not None and self.tolerance_column is not None:
            raise ValueError("give tolerance or tolerance_column, not both")
        return self

    def read(self) -> Uploads:
        """The uploads, less those of no bytes. A row that lacks a value is refused: it would hide load."""
        from ebbline_sdk.traces.formats.dispatch import open_table

        with about(self.log):
            if is_record(self.log):
                return self._recorded()
            with open_table(self.log, self, self.size_column) as table:
                return self._read(table)

    def _recorded(self) -> Uploads:
        uploads = read_cell(self.log, self.where)[1].uploads
        if not len(uploads.device):
            raise TraceError("the record holds no upload that has ended")
        device, links_bps = device_links(uploads)
        tolerance_s = np.maximum(np.round(uploads.due_s - uploads.start_s, 3), 1e-3)
        return Uploads(uploads.start_s, device, uploads.size_bytes, tolerance_s, links_bps[device])

    def _read(self, table: "Table") -> Uploads:
        import polars as pl

        from ebbline_sdk.traces.numbers import parse_quantities, unit_column
        from ebbline_sdk.traces.table import trimmed
        from ebbline_sdk.traces.times import parse_times, time_columns

        head = table.head(self.where)
        if not (time_at := time_columns(table, head, self.time_column)):
            raise TraceError(f"name the column of times with time_column; {table.listing()}")
        device_at = self._column(table, "device")
        wanted = {"size": True, "tolerance": self.tolerance is None, "link": self.link_column is not None}
        places = {key: self._column(table, key) for key in wanted if wanted[key]}
        units_at = {key: unit_column(table, head, at, _KINDS[key][:1]) for key, at in places.items()}
        used = {*time_at, device_at, *places.values()}
        rows = table.read([0, *used, *(at for at in units_at.values() if at is not None)], self.where, {})
        rows = rows.filter(table.filled(rows, used))
        rows = table.without_footer(rows, time_at)

        def require(sound: Flags, column: int, expected: str) -> None:
            if not sound.all():
                raise table.garbled(rows, column, int(sound.argmin()), expected)

        time_s = parse_times(table, rows, time_at, self)[0]
        require(~np.isnan(time_s), time_at[0], "a time")
        devices = trimmed(rows[str(device_at)])
        require(devices.is_not_null().to_numpy(), device_at, "a device's name")
        values = {"tolerance": np.full(len(rows), self.tolerance or np.nan)}
        for key, at in places.items():
            kind, example = _KINDS[key]
            values[key] = parse_quantities(
                table,
                rows[str(at)],
                kinds=(kind,),
                unit=getattr(self, f"{key}_unit"),
                row_units=None if units_at[key] is None else rows[str(units_at[key])],
                decimal=self.decimal,
                remedy=f'give it, as with {key}_unit = "{example}"',
            ).values
            sound = values[key] >= 0 if key == "size" else values[key] > 0
            require(sound, at, "a size" if key == "size" else f"a {kind} above zero")

        order = np.argsort(time_s, kind="stable")
        order = order[values["size"][order] > 0]
        if not len(order):
            raise TraceError("no upload has any bytes")
        first_seen = (
            devices[order].to_frame("name").with_row_index("row").select(pl.col("row").min().over("name"))
        )
        device = first_seen.to_series().rank("dense").to_numpy().astype(np.int64) - 1
        link_bps = values["link"][order] if "link" in values else None
        return Uploads(time_s[order], device, values["size"][order], values["tolerance"][order], link_bps)

    def _column(self, table: "Table", key: str) -> int:
        if (wanted := getattr(self, f"{key}_column")) is not None:
            return table.find(wanted)
        if len(found := table.named(_USUAL_NAMES[key])) != 1:
            other = ", or give one tolerance for all" if key == "tolerance" else ""
            raise TraceError(f"name the column with {key}_column{other}; {table.listing()}")
        return found[0]
