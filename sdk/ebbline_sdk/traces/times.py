"""A table's column of times: which it is, and each row's time in seconds."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ebbline.checks import shown
from ebbline_sdk.traces.dates import CLOCK, DAY_S, is_date, parse_clock, parse_dates
from ebbline_sdk.traces.labels import parse_unit, unit_in_name
from ebbline_sdk.traces.numbers import HAS_DIGITS, floats, parse_numbers
from ebbline_sdk.traces.options import TableOptions
from ebbline_sdk.traces.table import PADDING, Table, trimmed
from ebbline_sdk.traces.trace import Floats, TraceError, setting

EARLIEST_EPOCH_S = 1e8
"""1973. A smaller number of seconds counts from the start of a run, not from 1970."""

_TIME_NAME = (
    r"(?:date)?time(?:stamp)?(?:utc|s|secs?|seconds|[mun]s)?|t|ts|date|epoch(?:s|ms)?|unixtime|seconds?"
)
_HOUR = r"^(\d\d?)$"
_SERIAL_DAYS = (30_000, 60_000)  # a spreadsheet's dates from 1982 to 2064
_SERIAL_OF_1970 = 25_569


@dataclass(frozen=True, slots=True)
class Times:
    time_s: Floats
    """NaN where the row has no time."""
    garbled: NDArray[np.bool_]
    """The cells that hold something, but no time."""
    note: str = ""


def time_columns(table: Table, head: pl.DataFrame, wanted: str | int | None) -> list[int]:
    """The column of times, or those of a date and its time of day. Empty if none is asked for or plain.

    The time of day is one column, or a whole hour and perhaps its minute.
    """
    firsts = [_first(head, index) for index in range(len(table.names))]
    if wanted is not None:
        index = table.find(wanted)
    else:
        kinds = head.select(map(str, range(len(firsts)))).dtypes
        dated = [
            at
            for at, text in enumerate(firsts)
            if kinds[at].is_temporal() or (is_date(text) and not text.isdigit())
        ]
        if not (found := table.named(_TIME_NAME) or dated):
            return []
        index = found[0]
    hours = table.named("(?:hour|hr)(?:id)?")
    minutes = table.named("(?:minute|min)(?:id)?")
    for date, clock in ((index, index + 1), (index - 1, index)):
        if date < 0 or clock == len(firsts):
            continue
        if is_date(firsts[date]) and ":" not in firsts[date]:
            if re.match(CLOCK, firsts[clock]):
                return [date, clock]
            if clock in hours and re.match(_HOUR, firsts[clock]):
                has_minute = clock + 1 in minutes and re.match(_HOUR, firsts[clock + 1])
                return [date, clock, clock + 1] if has_minute else [date, clock]
    return [index]


def parse_times(table: Table, rows: pl.DataFrame, columns: list[int], source: TableOptions) -> Times:
    """Each row's time: seconds since 1970 for dates and epochs, and otherwise the file's own seconds."""
    index, unit, decimal = columns[0], source.time_unit, source.decimal
    column = rows[str(index)]
    note = ""
    if len(columns) == 1 and column.dtype in (pl.Datetime, pl.Date, pl.Duration):
        micros = column.dt.total_microseconds() if column.dtype == pl.Duration else column.dt.epoch("us")
        return Times(floats(micros) / 1e6, np.zeros(len(rows), bool))
    first = _first(rows, index)
    compact = unit is None and re.fullmatch(r"20\d\d[01]\d[0-3]\d(?:\d\d){0,3}", first)
    if len(columns) == 1 and column.dtype.is_numeric() and not compact:
        time_s, note = _seconds(table, index, parse_numbers(table, rows, index, decimal).values, unit)
        return Times(time_s, np.zeros(len(rows), bool), note)

    cells = column.cast(pl.String)
    if len(columns) > 1:
        date, clock, *minute = map(table.text, columns)
        clock = clock + ":" + minute[0].str.zfill(2) if minute else clock.str.replace(_HOUR, "${1}:00")
        cells = rows.select(date + " " + clock).to_series()
    if re.match(CLOCK, first):
        time_s = parse_clock(cells.str.strip_chars(PADDING))
    elif compact or (is_date(first) and not first.isdigit()):
        if compact and len(first) == 10:  # to the hour; as an epoch it would be past 2030
            cells = cells + "00"
        dates = parse_dates(cells, source.date_order)
        time_s, note = dates.time_s, dates.note
    else:
        numbers = parse_numbers(table, rows, index, decimal)
        spellings = [] if numbers.units is None else numbers.units.drop_nulls().unique().to_list()
        own = parse_unit(spellings[0]) if len(spellings) == 1 else None
        if np.isnan(numbers.values).all() or (spellings and not (own and own.kind == "time")):
            raise TraceError(
                f"{table.title(index)} holds {shown(first) if first else 'nothing'}, which is neither "
                "a number nor a date with its year, such as 2024-01-31 14:05:00"
            )
        time_s, note = _seconds(table, index, numbers.values, spellings[0] if spellings else unit)
    unread = np.isnan(time_s)
    garbled = unread.copy()
    garbled[unread] = cells.filter(pl.Series(unread)).str.contains(HAS_DIGITS).fill_null(False).to_numpy()
    return Times(time_s, garbled, note)


def _first(rows: pl.DataFrame, index: int) -> str:
    """The first cell of a column that has a digit."""
    cells = trimmed(rows[str(index)].head(1000))
    return str(cells.filter(cells.str.contains(HAS_DIGITS)).first() or cells.drop_nulls().first() or "")


def _seconds(table: Table, index: int, values: Floats, unit: str | None) -> tuple[Floats, str]:
    """Plain numbers as seconds, and a note if nothing said what they count."""
    known = values[~np.isnan(values)] if np.isnan(values).any() else values
    if not len(known):
        raise TraceError(f"{table.title(index)} holds no times")
    name = f"{table.names[index]} ({table.labels[index].strip('()[]')})"
    stated = parse_unit(unit) if unit else unit_in_name(name, "time")
    scale = stated.scale if stated else None
    typical = float(known[len(known) // 2])
    if unit is None and (scale or 1) >= 1 and typical >= EARLIEST_EPOCH_S:
        # As dates, epochs in seconds, milliseconds, microseconds and nanoseconds do not overlap.
        per_second = next((per for per in (1, 1e3, 1e6) if typical / per < 1000 * EARLIEST_EPOCH_S), 1e9)
        return values if per_second == 1 else values / per_second, ""
    in_serials = _SERIAL_DAYS[0] < known.min() and known.max() < _SERIAL_DAYS[1]
    if in_serials and (scale == DAY_S or (scale is None and _are_serials(table, index, known))):
        return np.round((values - _SERIAL_OF_1970) * DAY_S, 3), ""
    if scale:
        return values * scale, ""
    return values, "Times are taken as seconds; --time-unit names another unit."


def _are_serials(table: Table, index: int, known: Floats) -> bool:
    """Whether numbers in the range of a spreadsheet's dates are such dates, or seconds."""

    def whole(values: Floats, within: float) -> bool:
        return bool((np.abs(values - np.round(values)) < within).all())

    if re.search(r"(?i)date|datum|fecha", table.names[index]):
        return True
    if whole(known, 1e-9):
        return False
    if whole(known * DAY_S, 0.01) and not whole(known * 1e6, 1e-4):  # whole seconds only if they are days
        return True
    raise TraceError(
        f"{known[0]:.10g} in {table.title(index)} may be seconds or a spreadsheet's date; "
        f"say which with {setting('time_unit', 's')}, or d"
    )
