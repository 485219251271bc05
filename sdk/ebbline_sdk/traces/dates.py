"""Dates in their usual spellings, as seconds since 1970. The order of day and month is never guessed."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ebbline.arrays import Floats
from ebbline.checks import shown
from ebbline.units import DAY_S
from ebbline_sdk.traces.errors import TraceError, setting
from ebbline_sdk.traces.table import PADDING, SUMMING, floats

CLOCK = r"^\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?$"
"""A time of day with no date."""

_MAX_SPELLINGS = 12  # in one column; each costs a pass over the rows that are still unread
_SAMPLE_ROWS = 10_000
_YEAR_1900_S = -2_208_988_800
_ORDERS = {"dmy": "%d{0}%m{0}{1}", "mdy": "%m{0}%d{0}{1}", "ymd": "%y{0}%m{0}%d"}
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_NUMERIC = re.compile(r"(?:^|(?<=[a-z] )|(?<=[a-z], )|(?<=:\d\d ))\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?!\d)")
_WEEKDAYS = "(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]{0,3}day)?"
_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|"
    "july?|aug(ust)?|sep(tember)?|oct(ober)?|nov(ember)?|dec(ember)?"
)
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1}
_ZONE_HOURS |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9, "KST": 9}
_ZONE = re.compile(r"(?<![A-Za-z%])(?:Z|UTC|[A-Z]{2,4}T)(?![A-Za-z])")
_END_OF_DAY = r"([ T])24:00"
_DIRECTIVE = re.compile(r"%[.\d]*.")
# Each spelling of a field, and the strptime directives that take its place. They are tried in this order.
_FIELDS = [
    (r"(?<!\d)\d{4}([-/.])\d\d?\1\d\d?(?!\d)", r"%Y\1%m\1%d"),
    (r"^\d{8}([T_ -]?)\d{6}(?!\d)", r"%Y%m%d\1%H%M%S"),
    (r"^\d{8}([T_ -]?)\d{4}(?!\d)", r"%Y%m%d\1%H%M"),
    (r"^\d{8}(?!\d)", "%Y%m%d"),
    (rf"(?i)\b(?:{_WEEKDAYS})\b", "%A"),
    (rf"(?i)(?<![a-z%])(?:{'|'.join(month[:3] for month in _MONTHS.split('|'))})(?![a-z])", "%b"),
    (rf"(?i)(?<![a-z%])(?:{_MONTHS})(?![a-z])", "%B"),
    (r"(?<!\d)\d\d?:\d\d:\d\d(?!\d)", "%H:%M:%S"),
    (r"(?<=[ T_])\d\d?([-.])\d\d\1\d\d(?!\d)", r"%H\1%M\1%S"),
    (r"(?<=%S)\.\d{3}(?!\d)", "%.3f"),  # polars reads fixed widths several times as fast
    (r"(?<=%S)\.\d{6}(?!\d)", "%.6f"),
    (r"(?<=%S)\.\d+", "%.f"),
    (r"(?<=%S),\d{3}(?!\d)", ",%3f"),
    (r"(?<![\d+-])\d\d?:\d\d(?!\d)", "%H:%M"),
    (r"%H(\S*\s?)[AaPp][Mm]\b", r"%I\1%p"),
    (r"(?<=[fMSp])( ?(?:UTC|GMT)?)[-+]\d\d(?::?\d\d)?(?!\d)", r"\1%#z"),
]
_NAMED_MONTH_FIELDS = [
    (r"(?<!\d)\d{4}(?!\d)", "%Y"),
    (r"(?<![\d%])\d\d?(?!\d)", "%d"),
    (r"(?<![\d%])\d\d(?!\d)", "%y"),
]


def is_date(text: str) -> bool:
    return _pattern(text, "dmy") is not None


def names_a_day(text: str) -> bool:
    """Whether `text` is a weekday or a month."""
    return bool(re.fullmatch(f"(?i){_WEEKDAYS}|{_MONTHS}", text))


def parse_dates(cells: pl.Series, order: str | None) -> tuple[Floats, str]:
    """Seconds since 1970 of each cell, or NaN, and a note. A stamp with no zone is taken as UTC."""
    example = next((text for text in _examples(cells) if is_date(text)), "")
    numeric = _NUMERIC.search(example)
    if order or not numeric:
        return _parse(cells, order or "dmy"), ""

    separator, year = numeric.groups()
    orders = ["dmy", "mdy", "ymd"] if separator == "-" and len(year) == 2 else ["dmy", "mdy"]
    for rows in (cells.gather_every(len(cells) // _SAMPLE_ROWS + 1), cells):  # a sample spares most passes
        readings = {order: _parse(rows, order) for order in orders}
        unread = {order: int(np.isnan(times).sum()) for order, times in readings.items()}
        orders = [order for order in orders if unread[order] == min(unread.values())]
    if len(orders) == 1:
        return readings[orders[0]], ""

    continuous = [order for order in orders if _runs_through_midnight(readings[order])]
    if len(continuous) == 1:
        note = f"Dates are {_ORDER_WORDS[continuous[0]]}: only so do the rows run on through midnight."
        return readings[continuous[0]], note
    if separator == ".":  # only a few vendors' tools put the month first between points
        return readings["dmy"], ""
    days = readings[orders[-1]] // DAY_S
    if len(np.unique(days[~np.isnan(days)])) <= 1:
        note = f"All rows are of one day, shown {_ORDER_WORDS[orders[-1]]}; no rate depends on that."
        return readings[orders[-1]], note
    raise TraceError(
        f"dates such as {shown(example)} may be {' or '.join(_ORDER_WORDS[order] for order in orders)}; "
        f"say which with {setting('date_order', orders[0])}, or {' or '.join(orders[1:])}"
    )


def serial_seconds(days: Floats) -> Floats:
    """Seconds since 1970 of a spreadsheet's dates, which count days from the end of 1899."""
    return np.round((days - 25_569) * DAY_S, 3)


def parse_clock(cells: pl.Series) -> Floats:
    """Seconds since the first midnight, for times of day. A step back of over half a day is a new day."""
    parts = cells.str.extract_groups(r"^(\d{1,3}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([AaPp])[Mm])?$").struct
    hours, minutes = parts["1"].cast(pl.Float64).to_numpy(), parts["2"].cast(pl.Float64).to_numpy()
    seconds = parts["3"].str.replace(",", ".").cast(pl.Float64).fill_null(0).to_numpy()
    half = parts["4"].str.to_lowercase().fill_null("").to_numpy()
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "p"))
    time_s: Floats = 3600 * hours + 60 * minutes + seconds
    known = np.flatnonzero(~np.isnan(time_s))
    time_s[known[1:]] += DAY_S * np.cumsum(np.diff(time_s[known]) < -DAY_S / 2)
    return time_s


def _parse(cells: pl.Series, order: str) -> Floats:
    """Read the cells that are spelt like the first, then those like the first that is left, and so on."""
    time_s = np.full(len(cells), np.nan)
    left: NDArray[np.intp] | slice = slice(None)
    next_day_s: Floats | float = 0.0
    rest, tried, zones = cells, set[str | None](), set[str]()
    for _ in range(_MAX_SPELLINGS):
        patterns = (_pattern(text, order) for text in _examples(rest))
        if (pattern := next((found for found in patterns if found and found not in tried), None)) is None:
            break
        stamps = rest.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        seconds = floats(stamps.to_physical())
        seconds /= 1e6
        seconds[seconds < _YEAR_1900_S] = np.nan  # %Y would take the 24 of 1/2/24 for a year
        if "%#z" not in pattern and (zone := _ZONE.search(_DIRECTIVE.sub(" ", pattern))):
            seconds -= 3600 * _ZONE_HOURS.get(zone[0], 0)
            zones.add(zone[0])
        seconds += next_day_s
        time_s[left] = seconds
        if rest is not cells:  # the first pass is on cells as they are; few need trimming
            tried.add(pattern)
        left = np.flatnonzero(np.isnan(time_s))
        rest = cells[left].str.strip_chars(PADDING)
        next_day_s = DAY_S * rest.str.contains(_END_OF_DAY).fill_null(False).to_numpy()
        rest = rest.str.replace(_END_OF_DAY, "${1}00:00")
    if len(zones) > 1 and (unknown := zones - _ZONE_HOURS.keys()):
        raise TraceError(f"the zone changes, and {min(unknown)} is ambiguous; write offsets such as +01:00")
    return time_s


def _examples(cells: pl.Series) -> list[str]:
    return cells.drop_nulls().head(50).str.strip_chars(PADDING).to_list()


def _pattern(text: str, order: str) -> str | None:
    """The strptime pattern that `text` is written in, if it is a whole date."""
    if "%" in text or len(text) > 64 or re.search(SUMMING, text):
        return None
    text = _NUMERIC.sub(
        lambda date: _ORDERS[order].format(date[1], "%Y" if len(date[2]) == 4 else "%y"), text, 1
    )
    for field, replacement in _FIELDS:
        text = re.sub(field, replacement, text, count=1)
    if "%b" in text.lower():
        for field, replacement in _NAMED_MONTH_FIELDS:
            text = re.sub(field, replacement, text, count=1)
    whole = "%d" in text and "%y" in text.lower() and not re.search(r"\d", _DIRECTIVE.sub("", text))
    return text if whole else None


def _runs_through_midnight(time_s: Floats) -> bool:
    """Whether the date ever changes between rows that are one step apart, the step being under a day."""
    times = np.unique(time_s[~np.isnan(time_s)])
    if len(times) < 3:
        return False
    steps = np.diff(times)
    step_s = np.quantile(steps, 0.5, method="lower")
    return bool(step_s <= DAY_S / 2 and ((np.diff(times // DAY_S) > 0) & (steps <= 1.5 * step_s)).any())
