"""A file's rows as one lazy table, whose columns are found by name or position."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple, Self
from unicodedata import normalize

import numpy as np
import polars as pl

from ebbline.arrays import Floats
from ebbline.checks import shown
from ebbline_sdk.traces.errors import TraceError

MAX_ROWS = 50_000_000
"""Rows kept from one file, after `where`."""

LINE = "line"
"""The column that says where a row is in its file. The file's own columns are named "0", "1" and so on."""

SURPLUS = "surplus"
"""The column that marks a row with more fields than the header."""

PADDING = ' \t\r"\u00a0'
"""What may stand around a cell's text. A quote after a space is left by the CSV reader."""

HAS_DIGITS = r"^[^#]*\d"
"""A cell that was meant as a value, unlike `-`, `n/a` or `#DIV/0!`."""

Types = Mapping[str, type[pl.DataType]]

SUMMARY = (
    r"(?i)^(?:grand |sub-?)?(?:totals?|sum|average|avg|mean|min|max|minimum|maximum):?$|^\(\d+ rows\b.*\)$"
    r"|^total:? \d+ (?:records|rows)$|^(?:sums|averages) \(of \d+ values\)$"
)
SUMMING = r"(?i)\b(?:(?:sub)?totals?|sum|summary|average|avg|mean|min|max|minimum|maximum)\b"
"""`SUMMARY` is a whole cell that calls its row a summary; this is a word that may."""
_HEAD_ROWS, _FOOTER_ROWS = 200, 6
_ACCENT_FORMS: Final = ("NFC", "NFD")


class Known(NamedTuple):
    """What a named format knows of its table, so that it is not guessed. Columns are given by name."""

    time: str | None = None
    units: Mapping[str, str] = {}
    """These win over the user's."""
    column: str | None = None
    """The column of values, unless another is asked for."""
    aliases: Mapping[str, str] = {}
    series: Sequence[str] | None = None
    """Every column that tells series apart."""
    where: Mapping[str, str] = {}
    """The series that is read, unless another is asked for."""
    period: str | None = None
    """The column that gives a series' step, in seconds."""
    counter: bool | None = None
    is_scraped: bool = False
    """Whether a row may only repeat the last reading of a counter."""
    note: str = ""


@dataclass(frozen=True, slots=True)
class Table:
    scan: Callable[[Types, int | None], pl.LazyFrame]
    """The rows of the first so many lines, or of all. A text file's columns are text unless given a type."""
    names: list[str]
    labels: list[str]
    """What else the file says of each column: its unit, or its metric's name."""
    marks: str = ""
    """As in `Layout`."""
    known: Known = field(default_factory=Known)

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame, known: Known | None = None) -> Self:
        """The table of a frame, less its nested and binary columns."""
        schema, known = frame.collect_schema(), known or Known()
        if isinstance(frame, pl.DataFrame):  # a lone series is no choice
            known = known._replace(where={k: v for k, v in known.where.items() if frame[k].n_unique() > 1})
        names = [name for name, kind in schema.items() if not kind.is_nested() and kind != pl.Binary]
        columns = [pl.nth(schema.names().index(name)).alias(str(at)) for at, name in enumerate(names)]
        rows = frame.lazy().select(columns).with_columns(pl.lit(False).alias(SURPLUS)).with_row_index(LINE, 1)
        return cls(lambda _, lines: rows.slice(0, lines), names, [""] * len(names), known=known)

    def find(self, wanted: str | int) -> int:
        """The index of the column with this name, or at this position from 1."""
        aliases = {plain(alias): name for alias, name in self.known.aliases.items()}
        wanted = self.known.aliases.get(str(wanted)) or aliases.get(plain(str(wanted)), wanted)
        text = str(wanted)
        for spelling in (str, plain, _stem):
            found = [at for at, name in enumerate(self.names) if name and spelling(name) == spelling(text)]
            if len(found) > 1 and isinstance(wanted, str):
                places = " and ".join(str(at + 1) for at in found[:5])
                raise TraceError(f"columns {places} are all named {shown(text)}; give the position of one")
            if found and isinstance(wanted, str):
                return found[0]
        if re.fullmatch(r"[0-9]{1,6}", text) and 1 <= int(text) <= len(self.names):
            return int(text) - 1
        if text and text in self.labels:
            return self.labels.index(text)
        raise TraceError(f"there is no column {shown(text)}; {self.listing()}")

    def named(self, pattern: str) -> list[int]:
        """The columns whose name, in lower case and with letters and digits alone, matches `pattern`."""
        return [at for at, name in enumerate(self.names) if re.fullmatch(pattern, plain(name))]

    def title(self, index: int) -> str:
        return f"column {self.names[index][:80]!r}" if self.names[index] else f"column {index + 1}"

    def listing(self) -> str:
        if not any(self.names):
            return f"the file has no header, so give a position from 1 to {len(self.names)}"
        return f"the columns are {listed(self.names, 60)}"

    @staticmethod
    def text(index: int) -> pl.Expr:
        """A column as trimmed text, null where it is empty."""
        cell = pl.col(str(index)).cast(pl.String).str.strip_chars(PADDING)
        return pl.when(cell != "").then(cell).alias(str(index))

    def head(self, where: Mapping[str, str]) -> pl.DataFrame:
        """The first rows that `where` keeps. If there are none, the error says what could have been asked."""
        rows = _collect(self._kept(where, lines=5 * _HEAD_ROWS).head(_HEAD_ROWS))  # or polars reads far ahead
        if len(rows) == _HEAD_ROWS or len(rows := _collect(self._kept(where).head(_HEAD_ROWS))):
            return rows
        asked: dict[str, str] = {}
        for key, value in where.items():
            if _collect(self._kept({**asked, key: value}).head(1)).is_empty():
                present = self.text(self.find(key)).drop_nulls().unique(maintain_order=True)
                values = _collect(self._kept(asked).select(present)).to_series().to_list()
                raise TraceError(f"no row has {key} = {shown(value)}; its values are {listed(values, 12)}")
            asked[key] = value
        raise TraceError("the file has no rows")

    def plain_types(self, head: pl.DataFrame, columns: Iterable[int]) -> Types:
        """Those of `columns` that start as plain numbers, which parse in half the time and memory of text."""
        types: dict[str, type[pl.DataType]] = {}
        for at in columns:
            cells = head[str(at)].drop_nulls()
            # A header that comes again must fail to parse, or it would pass for a row.
            is_named = re.search(r"[^\W\d]", self.names[at]) or not any(self.names)
            if is_named and cells.dtype == pl.String and cells.str.contains(r"^-?[\d.]+(?:[eE].\d+)?$").all():
                # 20240131 may be a date, and between semicolons 3.600 may be a whole number.
                is_whole = self.marks == ";" or cells.str.contains(r"^\d{8,}$").all()
                types[str(at)] = pl.Int64 if is_whole else pl.Float64
        return types

    def read(self, columns: Iterable[int], where: Mapping[str, str], types: Types) -> pl.DataFrame:
        """These columns of the rows that `where` keeps, with `LINE`. All are text if a cell defies `types`."""
        wanted = [LINE, *dict.fromkeys(map(str, columns)), SURPLUS]
        try:
            rows = _collect(self._kept(where, types).select(wanted).head(MAX_ROWS + 1))
        except TraceError:
            rows = _collect(self._kept(where).select(wanted).head(MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            raise TraceError(f"the file has more than {MAX_ROWS:,} rows, which is the limit")
        if rows[SURPLUS].any():
            line = rows[LINE].filter(rows[SURPLUS])[0]
            raise TraceError(
                f"line {line} has more than {len(self.names)} fields; "
                "a value that holds the separator needs quotes, or see --separator and --header-line"
            )
        return rows.drop(SURPLUS)

    def filled(self, rows: pl.DataFrame, columns: Iterable[int]) -> pl.Series:
        """Which rows have something in one of these columns."""
        cells = (self.text(at) if rows[str(at)].dtype == pl.String else pl.col(str(at)) for at in columns)
        return rows.select(pl.any_horizontal(cell.is_not_null() for cell in cells)).to_series()

    def without_footer(self, rows: pl.DataFrame, times: list[int]) -> pl.DataFrame:
        """`rows` down to a last few that the first column, or that of times, calls a total or a count."""
        labels = pl.any_horizontal(self.text(at).str.contains(SUMMARY) for at in {0, *times})
        shape = self.text(times[0] if times else 0).str.replace_all(r"[\d.]", "")
        tail = rows.tail(_FOOTER_ROWS + 1).select(marked=labels.fill_null(False), shape=shape)
        marked, shapes = tail["marked"].to_list(), tail["shape"].to_list()
        for at in range(1, len(tail)):  # below a subtotal, rows go on in the shape of the one above it
            goes_on = any(shapes[row] == shapes[at - 1] and not marked[row] for row in range(at, len(tail)))
            if marked[at] and not marked[at - 1] and not goes_on:
                return rows.head(len(rows) - len(tail) + at)
        return rows

    def at_lines(self, lines: pl.Series) -> pl.DataFrame:
        """Every column of a few rows."""
        above = self.scan({}, int(lines.to_numpy().max(initial=0)))
        return _collect(above.filter(pl.col(LINE).is_in(lines.implode())).drop(SURPLUS))

    def garbled(self, rows: pl.DataFrame, index: int, at: int, expected: str) -> TraceError:
        found = "nothing" if (cell := rows[str(index)][at]) is None else shown(str(cell))
        return TraceError(f"line {rows[LINE][at]} has {found} in {self.title(index)}; expected {expected}")

    def _kept(
        self, where: Mapping[str, str], types: Types | None = None, lines: int | None = None
    ) -> pl.LazyFrame:
        rows = self.scan(types or {}, lines)
        for key, value in where.items():
            spellings = [normalize(form, value.strip()) for form in _ACCENT_FORMS]
            rows = rows.filter(self.text(self.find(key)).is_in([*spellings, value.strip(), f"{value}.0"]))
        return rows


def trimmed(column: pl.Series) -> pl.Series:
    """`Table.text` of a column on its own: a query on a wide table takes time for each column."""
    return column.to_frame("0").select(Table.text(0)).to_series()


def floats(values: pl.Series) -> Floats:
    """A new array, NaN for null and infinity, in one copy: on a large file, fresh memory is most of the cost."""
    pieces = (values.cast(pl.Float64) if values.dtype.is_decimal() else values).get_chunks()
    array = np.concatenate([piece.to_numpy() for piece in pieces], dtype=np.float64)
    if values.dtype.is_float() and (infinite := np.isinf(array)).any():
        array[infinite] = np.nan
    return array


def listed(values: list[str], most: int) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    text = ", ".join(repr(value[:80]) for value in values[:most]) + more
    if "\ufffd" in text:
        text += " (\ufffd is a letter that is not in UTF-8; save the file as UTF-8, or give --encoding)"
    return text


def _collect(rows: pl.LazyFrame) -> pl.DataFrame:
    try:
        return rows.collect(engine="streaming")
    except (pl.exceptions.PolarsError, OSError) as error:
        raise damaged(error) from None


def damaged(error: Exception) -> TraceError:
    return TraceError(
        f"it is damaged, or has a quote that is never closed: {str(error).splitlines()[0][:200]}"
    )


def plain(name: str) -> str:
    """A name in lower case, with its letters and digits alone."""
    return re.sub(r"[\W_]", "", name).casefold() or name


def _stem(name: str) -> str:
    return plain(re.sub(r"[(\[].*", "", name) or name)
