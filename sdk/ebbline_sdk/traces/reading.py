"""Reading what a trace's keys ask for: one series, or each series of a long or wide table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ebbline.arrays import Flags
from ebbline.limits import MAX_REMEMBERED
from ebbline_sdk.traces.errors import TraceError, setting, switch
from ebbline_sdk.traces.formats.dispatch import open_table
from ebbline_sdk.traces.labels import parse_unit, unit_in_name
from ebbline_sdk.traces.numbers import Quantities, parse_quantities, unit_column
from ebbline_sdk.traces.options import TraceOptions
from ebbline_sdk.traces.rates import make_trace
from ebbline_sdk.traces.series import check_known_series, check_one_series, check_unjoined, possible_keys
from ebbline_sdk.traces.shares import is_percent
from ebbline_sdk.traces.table import HAS_DIGITS, LINE, SUMMARY, Table, Types, trimmed
from ebbline_sdk.traces.times import parse_times, time_columns
from ebbline_sdk.traces.trace import Trace

MAX_SERIES = MAX_REMEMBERED
"""In one fleet: as many cells as a server remembers."""

EACH_COLUMN = "column"
"""What `--each` is given for a wide table, which has a column for each cell."""

_WORDS = r"^\D*(?:\pL{4}|Sum|Avg|\p{Han})\D*$"
_KINDS = ("rate", "size")
_UNIT_REMEDY = (
    f"give it with {setting('unit', 'kbit/s')}. A volume has a unit such as MB. "
    'For a share of the cell, give what 1 stands for, such as "100 Mbit/s"'
)

Rows = NDArray[np.intp] | slice


def read_trace(source: TraceOptions) -> Trace:
    with open_table(source.trace, source, source.column) as table:
        reading = _Reading(source, table)
    return reading.trace(reading.columns[0], reading.values(reading.columns[0]))


def read_each(source: TraceOptions, each: Sequence[str]) -> dict[tuple[str, ...], Trace | TraceError]:
    """Each series by its name, or why it cannot be used."""
    with open_table(source.trace, source, source.column) as table:
        is_wide = list(each) == [EACH_COLUMN] and not table.named(EACH_COLUMN)
        reading = _Reading(source, table, () if is_wide else each, is_wide=is_wide)
    traces: dict[tuple[str, ...], Trace | TraceError] = {}

    @contextmanager
    def noting(name: tuple[str, ...]) -> Iterator[None]:
        try:
            yield
        except TraceError as error:
            traces[name] = error.with_traceback(None)

    if is_wide:
        uses = Counter(table.names)
        for at in reading.columns:
            name = table.names[at] if table.names[at] and uses[table.names[at]] == 1 else f"column {at + 1}"
            with noting((name,)):
                traces[name,] = reading.trace(at, reading.values(at))
        return traces
    values = reading.values(reading.columns[0])
    for key, rows in reading.series().items():
        with noting(key):
            traces[key] = reading.trace(reading.columns[0], values, rows)
    return traces


class _Reading:
    """A file's rows and their times. A fault in a row is raised for the series that has it."""

    def __init__(
        self, source: TraceOptions, table: Table, each: Sequence[str] = (), *, is_wide: bool = False
    ) -> None:
        self._source, self._table, known = source, table, table.known
        self._notes = [known.note]
        self._each = [table.find(column) for column in each]
        where = self._where()
        head = table.head(where)

        # What each column is for.
        self._step_s = None if source.events else source.step
        self._time_at = self._time_columns(head)
        keys = [*self._each, *map(table.find, where)]
        series = [at for at in map(table.find, known.series or ()) if at not in self._each]
        free = [at for at in range(len(table.names)) if at not in self._time_at + keys + series]
        self.columns = free if is_wide else [self._value_column(head, free)]
        if not self._step_s and not self._time_at:
            raise TraceError(
                f"no column is plainly the time; name it with --time-column, or give the time between rows "
                f"with {setting('step', '1s')}; {table.listing()}"
            )
        self._units_at = None if is_wide else unit_column(table, head, self.columns[0], _KINDS)
        used = [*self.columns, *self._time_at, *([] if self._units_at is None else [self._units_at])]
        may_mix = known.series is None and not source.merge and not source.events
        if may_mix and not self._each:
            series = possible_keys(table, head, [at for at in free if at not in used])

        plain = [] if "," in (source.decimal or table.marks) else [*self.columns, *self._time_at[:1]]
        periods = [table.find(known.period)] if known.period else []
        types = table.plain_types(head, set(plain) - set(keys))
        self._rows = self._body(used + series + periods, where, types)
        if self._step_s:
            self._time_s = np.arange(len(self._rows), dtype=np.float64) * self._step_s
        else:
            self._time_s, note = parse_times(table, self._rows, self._time_at, source)
            self._notes.append(note)

        if may_mix:
            spoken_for, rates_at = self._time_at if is_wide else used, self._rates_at()
            self._drop(check_one_series(table, self._rows, self._time_s, self._each, spoken_for, rates_at))
            check_unjoined(table, self._rows, series, None if self._step_s else self._time_s)
        elif known.series is not None and not source.events:
            check_known_series(table, self._rows, series, self._each)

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

    def values(self, at: int) -> Quantities:
        source, table, column = self._source, self._table, self._rows[str(at)]
        read = parse_quantities(
            table,
            pl.ones(len(column), eager=True).alias(str(at)) if at in self._time_at else column,
            kinds=_KINDS,
            unit=source.unit,
            row_units=None if self._units_at is None else self._rows[str(self._units_at)],
            decimal=source.decimal,
            remedy=_UNIT_REMEDY,
        )
        if (source.counter or source.events) and read.kind != "size":
            raise TraceError(
                f"counters and events count bytes or bits, not a rate; use {setting('unit', 'B')}"
            )
        if len(table.names) == 1 and source.events is None and source.counter is None:
            self._check_not_times(read)
        if not read.are_bare or table.names[at] in table.known.units or source.percent is False:
            return read
        if source.percent or is_percent(f"{table.names[at]} {table.labels[at]}", source.unit, read.values):
            return read._replace(values=read.values / 100, note="The values are percentages.")
        return read

    def trace(self, at: int, read: Quantities, rows: Rows = slice(None)) -> Trace:
        """The trace of these rows of a column."""
        time_s, values, known = self._time_s[rows], read.values[rows], self._table.known
        self._refuse(at, rows, np.isnan(values), "a number in a known unit")
        self._check_header(at, rows, np.isnan(values))
        if (untimed := np.isnan(time_s)).any():
            # A row with words for its time, in whatever language, is a subtotal or a remark.
            words = pl.any_horizontal(self._table.text(at).str.contains(_WORDS) for at in self._time_at)
            dropped = untimed & np.isnan(values)
            dropped[untimed] |= (
                self._rows[rows].filter(untimed).select(words.fill_null(False)).to_series().to_numpy()
            )
            self._refuse(self._time_at[0], rows, untimed & ~dropped, "a time like the others")
            time_s, values = time_s[~dropped], values[~dropped]
        step_s = self._step_s
        if known.period and not step_s:
            step_s = float(self._rows[str(self._table.find(known.period))][rows][0])
        return make_trace(
            time_s,
            values,
            is_volume=read.kind == "size",
            step_s=step_s,
            keys=self._source,
            known=known,
            notes=[read.note, *self._notes],
        )

    def _where(self) -> dict[str, str]:
        """The user's `where`, less the columns of `each`, and then the format's own for any other column."""
        table = self._table
        where = {key: value for key, value in self._source.where.items() if table.find(key) not in self._each}
        settled = [*self._each, *map(table.find, where)]
        for key, value in table.known.where.items():
            if table.find(key) not in settled:
                where[key] = value
                self._notes.append(f"It is read where {key}={value}; --where picks others.")
        return where

    def _time_columns(self, head: pl.DataFrame) -> list[int]:
        source, table = self._source, self._table
        if self._step_s:
            return []
        found = time_columns(
            table, head, table.known.time if source.time_column is None else source.time_column
        )
        return [0] if source.events and len(table.names) == 1 else found

    def _rates_at(self) -> int | None:
        """The first column of values, if it is said to hold rates. A volume's rate depends on its series' step."""
        if not self.columns:
            return None
        at, given = self.columns[0], self._source.unit
        unit = parse_unit(given) if given else unit_in_name(self._table.names[at], *_KINDS)
        return at if unit and unit.kind == "rate" else None

    def _drop(self, summaries: pl.Series) -> None:
        """Leave out the rows on these lines."""
        if len(summaries):
            kept = ~self._rows[LINE].is_in(summaries.implode())
            self._rows, self._time_s = self._rows.filter(kept), self._time_s[kept.to_numpy()]
            self._notes.append(f"Rows of totals or averages are left out: {len(summaries):,}.")

    def _refuse(self, at: int, rows: Rows, unread: Flags, expected: str) -> None:
        """Refuse the first of the unread cells that was meant as a value."""
        if unread.any():
            places = np.flatnonzero(unread) if isinstance(rows, slice) else rows[unread]
            garbled = self._rows[str(at)][places].cast(pl.String).str.contains(HAS_DIGITS).arg_true()
            if len(garbled):
                raise self._table.garbled(self._rows, at, int(places[garbled[0]]), expected)

    def _check_header(self, at: int, rows: Rows, unread: Flags) -> None:
        """Refuse a header that comes again with its columns moved, as when a newer logger adds to a file."""
        names = self._table.names
        if unread.any() and self._rows[str(at)].dtype == pl.String:
            places = np.flatnonzero(unread) if isinstance(rows, slice) else rows[unread]
            others = [name for name in names if name != names[at] and any(map(str.isalpha, name))]
            if len(moved := trimmed(self._rows[str(at)][places]).is_in(others).arg_true()):
                raise TraceError(
                    f"line {self._rows[LINE][int(places[moved[0]])]} is a header with its columns in another "
                    "order; read each part from a file of its own"
                )

    def _check_not_times(self, read: Quantities) -> None:
        """A lone column that never falls may be the times of packets, as in mahimahi's traces."""
        per_packet = read.kind == "size" and (self._source.unit or "").strip()[:1].isdigit()
        rises = np.diff(read.values[~np.isnan(read.values)])
        if (per_packet or (self._step_s or 1) < 0.1) and rises.any() and len(rises) > 3 and rises.min() >= 0:
            raise TraceError(
                "the only column never falls, so it may hold the times of events that are each one --unit, "
                f"to be read with --time-unit and added up in steps of --step; {switch('events')}"
            )

    def _value_column(self, head: pl.DataFrame, free: list[int]) -> int:
        table = self._table
        if self._source.events and len(table.names) == 1:
            return 0  # each row counts once
        if (wanted := table.known.column if self._source.column is None else self._source.column) is not None:
            if (index := table.find(wanted)) in self._time_at:
                raise TraceError(f"{table.title(index)} holds the times; {table.listing()}")
            return index
        numeric = [at for at in free if trimmed(head[str(at)]).str.contains(r"^[-+]?[.,]?\d").any()]
        if len(found := table.named("value|backgroundbps|load") or numeric) != 1:
            raise TraceError(
                f"name the column of rates with --column (in a scenario, column); {table.listing()}"
            )
        return found[0]

    def _body(self, used: list[int], where: dict[str, str], types: Types) -> pl.DataFrame:
        """The rows, less those of totals below them. Where rows are the clock, less blank lines and all totals."""
        table, every = self._table, range(len(self._table.names))
        rows = table.read(every if self._step_s else [0, *used, *self._each], where, types)
        if not self._step_s:
            return table.without_footer(rows, self._time_at)
        filled = table.filled(rows, every)
        if len(every) == 1:  # a blank line is a missing value, unless no value follows it
            filled = filled.cum_sum(reverse=True) > 0
        rows = table.without_footer(rows.filter(filled), [])
        if rows["0"].dtype != pl.String:
            return rows
        totals = rows["0"].str.contains(SUMMARY).fill_null(False)
        return rows if totals.all() else rows.filter(~totals)
