"""Reading what a `TraceSource` asks for: one series, or each series of a long or wide table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ebbline.limits import MAX_REMEMBERED
from ebbline_sdk.traces.formats import open_table
from ebbline_sdk.traces.numbers import Quantities, garbled_cell, parse_quantities, unit_column
from ebbline_sdk.traces.options import TraceOptions
from ebbline_sdk.traces.rates import make_trace
from ebbline_sdk.traces.series import check_one_series
from ebbline_sdk.traces.table import Table, Types, trimmed
from ebbline_sdk.traces.times import Times, parse_times, time_columns
from ebbline_sdk.traces.trace import Trace, TraceError, setting

MAX_SERIES = MAX_REMEMBERED
"""In one fleet: as many cells as a server remembers."""

EACH_COLUMN = "column"
"""What `--each` is given for a wide table, which has a column for each cell."""

_KINDS = ("rate", "size")
_UNIT_REMEDY = (
    f"give it with {setting('unit', 'kbit/s')}. A volume has a unit such as MB. "
    'For a share of the cell, give what 1 stands for, such as "100 Mbit/s"'
)


def read_trace(source: TraceOptions) -> Trace:
    reading = _Reading(source, open_table(source.trace))
    return reading.trace(reading.values(reading.columns[0]))


def read_each(source: TraceOptions, each: Sequence[str]) -> dict[tuple[str, ...], Trace | TraceError]:
    """Each series by its name, or why it cannot be used."""
    table = open_table(source.trace)
    traces: dict[tuple[str, ...], Trace | TraceError] = {}

    @contextmanager
    def noting(name: tuple[str, ...]) -> Iterator[None]:
        try:
            yield
        except TraceError as error:
            traces[name] = error.with_traceback(None)

    if list(each) == [EACH_COLUMN] and not table.named(EACH_COLUMN):
        reading = _Reading(source, table, is_wide=True)
        uses = Counter(table.names)
        for at in reading.columns:
            name = table.names[at] if table.names[at] and uses[table.names[at]] == 1 else f"column {at + 1}"
            with noting((name,)):
                traces[name,] = reading.trace(reading.values(at))
        return traces
    reading = _Reading(source, table, each)
    values = reading.values(reading.columns[0])
    for key, rows in reading.series().items():
        with noting(key):
            traces[key] = reading.trace(values, rows)
    return traces


class _Reading:
    """A file's rows and their times. A fault in a row is raised for the series that has it."""

    def __init__(
        self, source: TraceOptions, table: Table, each: Sequence[str] = (), *, is_wide: bool = False
    ) -> None:
        self._source, self._table = source, table
        self._each = [table.find(column) for column in each]
        where = {key: value for key, value in source.where.items() if table.find(key) not in self._each}
        head = table.head(where)
        self._time_at = [] if source.step else time_columns(table, head, source.time_column)
        keys = [*self._each, *map(table.find, where)]
        if is_wide:
            self.columns = [at for at in range(len(table.names)) if at not in self._time_at + keys]
        else:
            self.columns = [_value_column(table, head, source.column, self._time_at, keys)]
        if not source.step and not self._time_at:
            raise TraceError(
                f"no column is plainly the time; name it with --time-column, or give the time between rows "
                f"with {setting('step', '1s')}; {table.listing()}"
            )
        self._units_at = None if is_wide else unit_column(table, head, self.columns[0], _KINDS)
        used = [*self.columns, *self._time_at, *([] if self._units_at is None else [self._units_at])]
        plain = [] if "," in (source.decimal or table.marks) else [*self.columns, *self._time_at[:1]]
        self._rows = self._body(used, where, table.plain_types(head, set(plain) - set(keys)))

        self._times: Times | None = None
        if self._time_at:
            self._times = parse_times(table, self._rows, self._time_at, source)
            check_one_series(table, self._rows, self._times.time_s, self._each, [] if is_wide else used)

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

    def values(self, column: int) -> Quantities:
        values = parse_quantities(
            self._table,
            self._rows,
            column,
            kinds=_KINDS,
            unit=self._source.unit,
            units_at=self._units_at,
            decimal=self._source.decimal,
            remedy=_UNIT_REMEDY,
        )
        if self._source.counter and values.kind != "size":
            raise TraceError(f"a counter counts bytes or bits, not a rate; use {setting('unit', 'B')}")
        return values

    def trace(self, read: Quantities, rows: NDArray[np.intp] | slice = slice(None)) -> Trace:
        """The trace of these rows of a column."""
        values, notes = read.values[rows], [read.note]
        self._refuse(read.garbled[rows], rows, read.column, "a number in a known unit")
        if self._times is None:
            assert self._source.step
            time_s = np.arange(len(values), dtype=np.float64) * self._source.step
        else:
            time_s = self._times.time_s[rows]
            notes.append(self._times.note)
            if (untimed := np.isnan(time_s)).any():
                blank = untimed & np.isnan(values)
                mistimed = self._times.garbled[rows] & ~blank
                self._refuse(mistimed, rows, self._time_at[0], "a time like the others")
                time_s, values = time_s[~blank], values[~blank]
        counter = self._source.counter
        if counter is None and self._table.labels[read.column].endswith("_total"):  # Prometheus's own rule
            counter = True
        return make_trace(
            time_s,
            values,
            is_volume=read.kind == "size",
            counter=counter,
            step_s=self._source.step,
            notes=notes,
        )

    def _refuse(
        self, garbled: NDArray[np.bool_], rows: NDArray[np.intp] | slice, column: int, expected: str
    ) -> None:
        if garbled.any():
            at = int(np.arange(len(self._rows))[rows][garbled.argmax()])
            raise garbled_cell(self._table, self._rows, column, at, expected)

    def _body(self, used: list[int], where: dict[str, str], types: Types) -> pl.DataFrame:
        """The rows, less those of totals below them. Where rows are the clock, less blank lines too."""
        table, every = self._table, range(len(self._table.names))
        rows = table.read(every if self._source.step else [0, *used, *self._each], where, types)
        if self._source.step:
            filled = table.filled(rows, every)
            if len(every) > 1:
                rows = rows.filter(filled)
            else:  # a blank line is a missing value, unless no value follows it
                rows = rows.head(len(rows) - int(filled.to_numpy()[::-1].argmax()))
        return table.without_footer(rows, self._time_at)


def _value_column(
    table: Table, head: pl.DataFrame, wanted: str | int | None, times: list[int], keys: list[int]
) -> int:
    if wanted is not None:
        if (index := table.find(wanted)) in times:
            raise TraceError(f"{table.title(index)} holds the times; {table.listing()}")
        return index
    numeric = [
        at
        for at in range(len(table.names))
        if at not in times + keys and trimmed(head[str(at)]).str.contains(r"^[-+]?[.,]?\d").any()
    ]
    found = table.named("value|backgroundbps|load") or numeric
    if len(found) != 1:
        raise TraceError(f"name the column of rates with --column (in a scenario, column); {table.listing()}")
    return found[0]
