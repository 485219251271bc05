"""A file's rows as one lazy table, whose columns are found by name or position."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Final
from unicodedata import normalize

import polars as pl

from ebbline.checks import shown
from ebbline_sdk.traces.trace import TraceError

MAX_ROWS = 50_000_000
"""Rows kept from one file, after `where`."""

LINE = "line"
"""The column that says where a row is in its file. The file's own columns are named "0", "1" and so on."""

SURPLUS = "surplus"
"""The column that marks a row with more fields than the header."""

PADDING = ' \t\r"\u00a0'
"""What may stand around a cell's text. A quote after a space is left by the CSV reader."""

Types = Mapping[str, type[pl.DataType]]

_SUMMARY = r"(?i)^(?:grand )?(?:totals?|sum|average|avg|mean|min|max|minimum|maximum):?$|^\(\d+ rows\b.*\)$"
_SUMMARY += r"|^total:? \d+ (?:records|rows)$|^(?:sums|averages) \(of \d+ values\)$"
_FOOTER_ROWS = 6
_ACCENT_FORMS: Final = ("NFC", "NFD")


@dataclass(frozen=True, slots=True)
class Table:
    scan: Callable[[Types], pl.LazyFrame]
    """The rows. A text file's columns are text, but for those that are given a type."""
    names: list[str]
    labels: list[str]
    """What else the file says of each column: its unit, or its metric's name."""
    marks: str = ""
    """As in `Layout`."""

    def find(self, wanted: str | int) -> int:
        """The index of the column with this name, or at this position from 1."""
        text = str(wanted)
        for spelling in (str, _plain, _stem):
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
        return [at for at, name in enumerate(self.names) if re.fullmatch(pattern, _plain(name))]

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
        if len(rows := _collect(self._kept(where).head(200))):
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
                types[str(at)] = pl.Int64 if cells.str.contains(r"^\d{8,}$").all() else pl.Float64  # 20240131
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
                "a value that holds the separator needs quotes"
            )
        return rows.drop(SURPLUS)

    def filled(self, rows: pl.DataFrame, columns: Iterable[int]) -> pl.Series:
        """Which rows have something in one of these columns."""
        cells = (self.text(at) if rows[str(at)].dtype == pl.String else pl.col(str(at)) for at in columns)
        return rows.select(pl.any_horizontal(cell.is_not_null() for cell in cells)).to_series()

    def without_footer(self, rows: pl.DataFrame, times: list[int]) -> pl.DataFrame:
        """`rows` down to a last few that the first column, or that of times, calls a total or a count."""
        labels = pl.any_horizontal(self.text(at).str.contains(_SUMMARY) for at in {0, *times})
        marked = rows.tail(100).select(labels.fill_null(False)).to_series()
        below = len(marked) - int(marked.arg_true()[0]) if marked.any() else 0
        return rows.head(len(rows) - below) if below <= min(_FOOTER_ROWS, len(rows) - 1) else rows

    def at_lines(self, lines: pl.Series) -> pl.DataFrame:
        """Every column of a few rows."""
        return _collect(self.scan({}).filter(pl.col(LINE).is_in(lines.implode())).drop(SURPLUS))

    def _kept(self, where: Mapping[str, str], types: Types | None = None) -> pl.LazyFrame:
        rows = self.scan(types or {})
        for key, value in where.items():
            spellings = [normalize(form, value.strip()) for form in _ACCENT_FORMS]
            rows = rows.filter(self.text(self.find(key)).is_in([*spellings, value.strip(), f"{value}.0"]))
        return rows


def trimmed(column: pl.Series) -> pl.Series:
    """`Table.text` of a column on its own: a query on a wide table takes time for each column."""
    return column.to_frame("0").select(Table.text(0)).to_series()


def listed(values: list[str], most: int) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    text = ", ".join(repr(value[:80]) for value in values[:most]) + more
    return text + " (\ufffd is a letter that is not in UTF-8; save the file as UTF-8)" * ("\ufffd" in text)


def _collect(rows: pl.LazyFrame) -> pl.DataFrame:
    try:
        return rows.collect(engine="streaming")
    except (pl.exceptions.PolarsError, OSError) as error:
        raise damaged(error) from None


def damaged(error: Exception) -> TraceError:
    return TraceError(
        f"it is damaged, or has a quote that is never closed: {str(error).splitlines()[0][:200]}"
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name


def _stem(name: str) -> str:
    return _plain(re.sub(r"[(\[].*", "", name) or name)
