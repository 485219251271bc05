"""A table's column of times: which it is, and each row's time in seconds."""

import re

import numpy as np
import polars as pl

from ebbline.arrays import Floats
from ebbline.checks import shown
from ebbline.units import DAY_S
from ebbline_sdk.traces.dates import CLOCK, is_date, parse_clock, parse_dates, serial_seconds
from ebbline_sdk.traces.errors import TraceError, setting
from ebbline_sdk.traces.labels import parse_unit, unit_in_name
from ebbline_sdk.traces.numbers import parse_numbers
from ebbline_sdk.traces.options import TableOptions
from ebbline_sdk.traces.table import HAS_DIGITS, PADDING, Table, floats, trimmed
from ebbline_sdk.traces.trace import EARLIEST_EPOCH_S

_TIME_NAME = (
    r"(?:date)?time(?:stamp)?(?:utc|s|secs?|seconds|[mun]s)?|t|ts|date|epoch(?:s|ms)?|unixtime|seconds?"
)
_HOUR = r"^(\d\d?)$"
_SERIAL_DAYS = (30_000, 60_000)  # a spreadsheet's dates from 1982 to 2064


def time_columns(table: Table, head: pl.DataFrame, wanted: str | int | None) -> list[int]:
    """The column of times; or those of a date and its time of day, or its hour and minute. Empty if unclear."""
    firsts = [_first(head[str(at)]) for at in range(len(table.names))]
    dated = (
        at
        for at, text in enumerate(firsts)
        if head[str(at)].dtype.is_temporal() or (is_date(text) and not text.isdigit())
    )
    found = (table.named(_TIME_NAME) or [*dated]) if wanted is None else [table.find(wanted)]
    if not found:
        return []
    hours, minutes = (
        [at for at in table.named(name) if re.match(_HOUR, firsts[at])]
        for name in ("(?:hour|hr)(?:id)?", "(?:minute|min)(?:id)?")
    )
    for date in (found[0], found[0] - 1):
        if 0 <= date < len(firsts) - 1 and ":" not in firsts[date] and is_date(firsts[date]):
            if re.match(CLOCK, firsts[date + 1]):
                return [date, date + 1]
            if date + 1 in hours:
                return [date, date + 1, date + 2] if date + 2 in minutes else [date, date + 1]
    return found[:1]


def parse_times(
    table: Table, rows: pl.DataFrame, columns: list[int], keys: TableOptions
) -> tuple[Floats, str]:
    """Each row's time, or NaN, and a note. Dates and epochs count from 1970, and other numbers as they are."""
    column, first = rows[str(columns[0])], _first(rows[str(columns[0])])
    if len(columns) > 1:
        date, clock, *minute = map(table.text, columns)
        clock = clock + ":" + minute[0].str.zfill(2) if minute else clock.str.replace(_HOUR, "${1}:00")
        return parse_dates(rows.select(date + " " + clock).to_series(), keys.date_order)
    if column.dtype in (pl.Datetime, pl.Date, pl.Duration):
        micros = column.dt.total_microseconds() if column.dtype == pl.Duration else column.dt.epoch("us")
        return np.divide(time_s := floats(micros), 1e6, out=time_s), ""
    if re.match(CLOCK, first):
        return parse_clock(column.cast(pl.String).str.strip_chars(PADDING)), ""
    compact = keys.time_unit is None and re.fullmatch(r"20\d\d[01]\d[0-3]\d(?:\d\d){0,3}", first)
    if compact or (is_date(first) and not first.isdigit()):
        cells = column.cast(pl.String)  # ten digits are a date and an hour; as an epoch they are past 2030
        return parse_dates(cells + "00" if compact and len(first) == 10 else cells, keys.date_order)
    values, units = parse_numbers(table, column, keys.decimal)
    unit, *others = [keys.time_unit] if units is None else units.drop_nulls().unique().to_list()
    if np.isnan(values).all() or others or (unit and not unit_in_name(f"({unit})", "time")):
        raise TraceError(
            f"{table.title(columns[0])} holds {shown(first) if first else 'nothing'}, which is neither "
            "a number nor a date with its year, such as 2024-01-31 14:05:00; --step does without times"
        )
    return _seconds(table, columns[0], values, unit)


def _first(column: pl.Series) -> str:
    """The first cell that has a digit."""
    cells = trimmed(column.head(1000))
    return str(cells.filter(cells.str.contains(HAS_DIGITS)).first() or cells.drop_nulls().first() or "")


def _seconds(table: Table, index: int, values: Floats, unit: str | None) -> tuple[Floats, str]:
    """Plain numbers as seconds, and a note if nothing said what they count."""
    known = values[~np.isnan(values)] if np.isnan(values).any() else values
    name = f"{table.names[index]} ({table.labels[index].strip('()[]')})"
    stated = parse_unit(unit) if unit else unit_in_name(name, "time")
    scale, typical = stated.scale if stated else 1, float(known[len(known) // 2])
    if unit is None and scale >= 1 and typical >= EARLIEST_EPOCH_S:
        # As dates, epochs in seconds, milliseconds, microseconds and nanoseconds do not overlap.
        per_second = next((per for per in (1, 1e3, 1e6) if typical / per < 1000 * EARLIEST_EPOCH_S), 1e9)
        return values if per_second == 1 else values / per_second, ""
    in_serials = _SERIAL_DAYS[0] < known.min() and known.max() < _SERIAL_DAYS[1]
    if in_serials and (scale == DAY_S if stated else _are_serials(table, index, known)):
        return serial_seconds(values), ""
    values *= scale
    return values, "" if stated else "Times are taken as seconds; --time-unit names another unit."


def _are_serials(table: Table, index: int, known: Floats) -> bool:
    """Whether numbers in the range of a spreadsheet's dates are such dates, or seconds."""

    def whole(values: Floats, within: float) -> bool:
        return np.allclose(values, values.round(), rtol=0, atol=within)

    is_named = re.search(r"(?i)date|datum|fecha", table.names[index])
    round_only_as_days = whole(known * DAY_S, 0.01) and not whole(known * 1e6, 1e-4)
    if is_named or round_only_as_days:
        return True
    if whole(known, 1e-9):
        return False
    raise TraceError(
        f"{known[0]:.10g} in {table.title(index)} may be seconds or a spreadsheet's date; "
        f"say which with {setting('time_unit', 's')}, or d"
    )
