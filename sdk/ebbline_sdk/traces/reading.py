"""Reading what a `TraceSource` asks for: one series, or each series of a long table."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ebbline.limits import MAX_REMEMBERED
from ebbline_sdk.traces.numbers import garbled_cell, parse_quantities, unit_column
from ebbline_sdk.traces.rates import make_trace
from ebbline_sdk.traces.series import check_one_series
from ebbline_sdk.traces.source import TraceSource
from ebbline_sdk.traces.table import Table, open_table
from ebbline_sdk.traces.times import Times, parse_times, time_columns
from ebbline_sdk.traces.trace import Trace, TraceError, setting

MAX_SERIES = MAX_REMEMBERED
"""In one fleet: as many cells as a server remembers."""

_KINDS = ("rate", "size")
_UNIT_REMEDY = (
    f"give it with {setting('unit', 'kbit/s')}. A volume has a unit such as MB. "
    'For a share of the cell, give what 1 stands for, such as "100 Mbit/s"'
)


class Reading:
    """A file's rows with their times and values. A fault in a row is raised for the series that has it."""

    def __init__(self, source: TraceSource, each: Sequence[str] = ()) -> None:
        self._source = source
        self._table = table = open_table(source.trace)
        self._each = [table.find(column) for column in each]
        where = {key: value for key, value in source.where.items() if table.find(key) not in self._each}
        head = table.head(where)
        self._time_at = [] if source.step else time_columns(table, head, source.time_column)
        self._value_at = _value_column(table, head, source.column, self._time_at)
        if not source.step and not self._time_at:
            raise TraceError(
                f"no column is plainly the time; name it with --time-column, or give the time between rows "
                f"with {setting('step', '1s')}; {table.listing()}"
            )
        units_at = unit_column(table, head, self._value_at, _KINDS)
        used = [self._value_at, *self._time_at, *([] if units_at is None else [units_at])]
        self._rows = rows = self._body(used, where)

        self._values = parse_quantities(
            table,
            rows,
            self._value_at,
            kinds=_KINDS,
            unit=source.unit,
            units_at=units_at,
            decimal=source.decimal,
            remedy=_UNIT_REMEDY,
        )
        self._counter = source.counter
        if self._counter is None and table.labels[self._value_at].endswith("_total"):  # Prometheus's own rule
            self._counter = True
        if source.counter and self._values.kind != "size":
            raise TraceError(f"a counter counts bytes or bits, not a rate; use {setting('unit', 'B')}")
        self._times: Times | None = None
        if self._time_at:
            self._times = parse_times(table, rows, self._time_at, source)
            self._mistimed = self._times.garbled & ~np.isnan(self._values.values)
            check_one_series(table, rows, self._times.time_s, self._each, used)

    def series(self) -> dict[tuple[str, ...], NDArray[np.intp]]:
        """The rows of each series, by its values in the columns of `each`."""
        keys = self._rows.select(self._table.text(at).fill_null("") for at in dict.fromkeys(self._each))
        groups = keys.with_row_index("rows").group_by(keys.columns, maintain_order=True).agg("rows")
        if len(groups) > MAX_SERIES:
            raise TraceError(f"the columns of --each name {len(groups):,} cells; the limit is {MAX_SERIES:,}")
        names = groups.drop("rows").iter_rows()
        return {
            name: rows.to_numpy().astype(np.intp)
            for name, rows in zip(names, groups["rows"], strict=True)
            if any(name)
        }

    def trace(self, rows: NDArray[np.intp] | slice = slice(None)) -> Trace:
        """The trace of these rows."""
        values, notes = self._values.values[rows], [self._values.note]
        self._refuse(self._values.garbled, rows, self._value_at, "a number in a known unit")
        if self._times is None:
            assert self._source.step
            time_s = np.arange(len(values), dtype=np.float64) * self._source.step
        else:
            time_s = self._times.time_s[rows]
            self._refuse(self._mistimed, rows, self._time_at[0], "a time like the others")
            notes.append(self._times.note)
            if (blank := np.isnan(time_s) & np.isnan(values)).any():
                time_s, values = time_s[~blank], values[~blank]
        is_volume = self._values.kind == "size"
        return make_trace(
            time_s, values, is_volume=is_volume, counter=self._counter, step_s=self._source.step, notes=notes
        )

    def _refuse(
        self, garbled: NDArray[np.bool_], rows: NDArray[np.intp] | slice, column: int, expected: str
    ) -> None:
        if garbled[rows].any():
            at = int(np.arange(len(garbled))[rows][garbled[rows].argmax()])
            raise garbled_cell(self._table, self._rows, column, at, expected)

    def _body(self, used: list[int], where: dict[str, str]) -> pl.DataFrame:
        """The rows, less those of totals below them. Where rows are the clock, less blank lines too."""
        table = self._table
        rows = table.read(range(len(table.names)) if self._source.step else [0, *used, *self._each], where)
        if self._source.step:
            filled = rows.select(
                pl.any_horizontal(table.text(at).is_not_null() for at in range(len(table.names)))
            )
            keep = filled.to_series()
            rows = (
                rows.filter(keep)
                if len(table.names) > 1
                else rows[: len(keep) - int(keep.to_numpy()[::-1].argmax())]
            )
        return table.without_footer(rows, self._time_at)


def _value_column(table: Table, head: pl.DataFrame, wanted: str | int | None, times: list[int]) -> int:
    if wanted is not None:
        if (index := table.find(wanted)) in times:
            raise TraceError(f"{table.title(index)} holds the times; {table.listing()}")
        return index
    numeric = [
        at
        for at in range(len(table.names))
        if at not in times and head.select(table.text(at).str.contains(r"^[-+]?[.,]?\d").any()).item()
    ]
    found = table.named("value|backgroundbps|load") or numeric
    if len(found) != 1:
        raise TraceError(f"name the column of rates with --column (in a scenario, column); {table.listing()}")
    return found[0]
