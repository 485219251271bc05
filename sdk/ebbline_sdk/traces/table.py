"""Any supported file as one lazy table, whose columns are found by name or position."""

import json
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final
from unicodedata import normalize

import polars as pl

from ebbline.checks import shown
from ebbline_sdk.traces.layout import NO_SEPARATOR, SPACED_FIELD, SPACES, Layout, find_layout
from ebbline_sdk.traces.trace import TraceError

MAX_FILE_BYTES = 4 * 2**30
MAX_JSON_BYTES = 256 * 2**20
"""JSON is parsed whole, at about ten times its size."""
MAX_ROWS = 50_000_000
"""Rows kept from one file, after `where`."""

LINE = "line"
"""The column that says where a row is in its file. The file's own columns are named "0", "1" and so on."""

PADDING = ' \t\r"\u00a0'
"""What may stand around a cell's text. A quote after a space is left by the CSV reader."""

_SURPLUS = "surplus"
_HEAD_BYTES = 2**20
_SUMMARY = r"(?i)^(?:grand )?(?:totals?|sum|average|avg|mean|min|max|minimum|maximum):?$|^\(\d+ rows\b.*\)$"
_FOOTER_ROWS = 6
_ACCENT_FORMS: Final = ("NFC", "NFD")
_REFUSED = {
    b"PK\x03\x04": "a workbook or a zip archive; save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save it as CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed; unpack it first",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "UTF-16 text; save it as UTF-8",
}


@dataclass(frozen=True, slots=True)
class Table:
    rows: pl.LazyFrame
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

    def text(self, index: int) -> pl.Expr:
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

    def read(self, columns: Iterable[int], where: Mapping[str, str]) -> pl.DataFrame:
        """These columns of the rows that `where` keeps, with `LINE`."""
        wanted = [LINE, *dict.fromkeys(map(str, columns)), _SURPLUS]
        rows = _collect(self._kept(where).select(wanted).head(MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            raise TraceError(f"the file has more than {MAX_ROWS:,} rows, which is the limit")
        if rows[_SURPLUS].any():
            line = rows[LINE].filter(rows[_SURPLUS])[0]
            raise TraceError(
                f"line {line} has more than {len(self.names)} fields; "
                "a value that holds the separator needs quotes"
            )
        return rows.drop(_SURPLUS)

    def without_footer(self, rows: pl.DataFrame, times: list[int]) -> pl.DataFrame:
        """`rows` down to a last few that the first column, or that of times, calls a total or a count."""
        labels = pl.any_horizontal(self.text(at).str.contains(_SUMMARY) for at in {0, *times}).fill_null(
            False
        )
        marked = rows.tail(100).select(labels).to_series()
        below = len(marked) - int(marked.arg_true()[0]) if marked.any() else 0
        return rows.head(len(rows) - below) if below <= min(_FOOTER_ROWS, len(rows) - 1) else rows

    def at_lines(self, lines: pl.Series) -> pl.DataFrame:
        """Every column of a few rows."""
        return _collect(self.rows.filter(pl.col(LINE).is_in(lines.implode())).drop(_SURPLUS))

    def _kept(self, where: Mapping[str, str]) -> pl.LazyFrame:
        rows = self.rows
        for key, value in where.items():
            spellings = [normalize(form, value.strip()) for form in _ACCENT_FORMS]
            rows = rows.filter(self.text(self.find(key)).is_in([*spellings, value.strip(), f"{value}.0"]))
        return rows


def listed(values: list[str], most: int) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(repr(value[:80]) for value in values[:most]) + more


def open_table(path: Path) -> Table:
    """The table in a text file, a Parquet file, a Prometheus answer or a server's record."""
    from ebbline.wire.record import is_record

    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise TraceError("it is not a file")
        if status.st_size > MAX_FILE_BYTES:
            raise TraceError(f"it has {status.st_size:,} bytes; the limit is 4 GiB")
        if is_record(path):
            return _record(path)
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith(b"PAR1"):
            return _typed(pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False))
        if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
            if status.st_size > MAX_JSON_BYTES:
                raise TraceError(f"it has {status.st_size:,} bytes; the limit for JSON is 256 MiB")
            return _prometheus(path.read_bytes())
        return _delimited(path, head)
    except OSError as error:
        raise TraceError(f"cannot read it: {error.strerror or error}") from None
    except pl.exceptions.PolarsError as error:
        raise _damaged(error) from None


def _delimited(path: Path, head: bytes) -> Table:
    for magic, what in _REFUSED.items():
        if head.startswith(magic):
            raise TraceError(f"it is {what}")
    if head.count(b"\0", 0, 1024) > 8:
        raise TraceError("it is neither UTF-8 text, Parquet, Prometheus JSON nor a server's record")
    text = head.decode("utf-8-sig", "replace")
    if not text.strip():
        raise TraceError("the file is empty")
    line_end = "\n" if "\n" in text.rstrip() or "\r" not in text.rstrip() else "\r"
    lines = [line.rstrip("\r") for line in text.split(line_end)]
    layout = find_layout(lines[:-1] if len(head) == _HEAD_BYTES else lines)
    rows = _scan(path, layout, line_end).with_row_index(LINE, layout.skipped_lines + 1)

    first = pl.col("0")
    aside = first.str.contains(r"^(?:#(?:\s|eof|$)|```)")  # comments, and a header that comes again
    if layout.names[0]:
        last = len(layout.names) - 1
        aside |= (first == layout.names[0]) & (pl.col(str(last)).fill_null("") == layout.names[last])
    rows = rows.filter(~aside.fill_null(False))
    surplus = pl.col(_SURPLUS).str.contains(r"\S").fill_null(False)
    return Table(rows.with_columns(surplus), layout.names, layout.units, layout.marks)


def _scan(path: Path, layout: Layout, line_end: str) -> pl.LazyFrame:
    """Every field as text, and one field more than the header has, to notice a row that is too long."""
    columns = [*map(str, range(len(layout.names))), _SURPLUS]
    spaced = layout.separator == SPACES
    rows = pl.scan_csv(
        path.absolute(),
        has_header=False,
        separator=NO_SEPARATOR if spaced else layout.separator,
        quote_char=None if spaced else '"',
        eol_char=line_end,
        skip_lines=layout.skipped_lines,
        schema=dict.fromkeys(columns, pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        encoding="utf8-lossy",
        glob=False,
    )
    if not spaced:
        return rows
    fields = rows.select(pl.col("0").str.extract_all(SPACED_FIELD))
    return fields.select(
        pl.col("0").list.get(at, null_on_oob=True).alias(name) for at, name in enumerate(columns)
    )


def _typed(rows: pl.LazyFrame, labels: Mapping[str, str] | None = None) -> Table:
    names = [
        name for name, kind in rows.collect_schema().items() if not kind.is_nested() and kind != pl.Binary
    ]
    every = rows.collect_schema().names()
    columns = [pl.nth(every.index(name)).alias(str(at)) for at, name in enumerate(names)]
    numbered = rows.select(columns).with_columns(pl.lit(False).alias(_SURPLUS)).with_row_index(LINE, 1)
    return Table(numbered, names, [(labels or {}).get(name, "") for name in names])


def _prometheus(data: bytes) -> Table:
    """A range query's answer as a long table: `time`, `value`, and a column for each label."""
    try:
        answer = json.loads(data)
        if answer.get("status") == "error":
            raise TraceError(f"it holds an error from Prometheus: {shown(answer.get('error'))}")
        result = answer.get("data", answer)["result"]
        labels = sorted({label for series in result for label in series["metric"]} - {"time", "value"})
        points = [point for series in result for point in series["values"]]
        owner = [at for at, series in enumerate(result) for _ in series["values"]]
        columns = [
            pl.Series("time", [float(time) for time, _ in points], pl.Float64),
            pl.Series("value", [float(value) for _, value in points], pl.Float64),
            *(pl.Series(key, [one["metric"].get(key) for one in result], pl.String)[owner] for key in labels),
        ]
        metrics = {series["metric"].get("__name__") or "" for series in result}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise TraceError("it is not the JSON that Prometheus answers to /api/v1/query_range") from None
    return _typed(pl.LazyFrame(columns), {"value": metrics.pop()} if len(metrics) == 1 else None)


def _record(path: Path) -> Table:
    from ebbline.wire.record import read_backgrounds

    schema = {"time_s": pl.Float64, "background_bps": pl.Float64}
    cells = [
        pl.LazyFrame(dict(zip(schema, columns, strict=True)), schema).with_columns(cell=pl.lit(str(cell)))
        for cell, columns in read_backgrounds(path).items()
    ]
    if not cells:
        raise TraceError("the record holds no state of a cell")
    return _typed(pl.concat(cells))


def _collect(rows: pl.LazyFrame) -> pl.DataFrame:
    try:
        return rows.collect(engine="streaming")
    except (pl.exceptions.PolarsError, OSError) as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> TraceError:
    return TraceError(
        f"it is damaged, or has a quote that is never closed: {str(error).splitlines()[0][:200]}"
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name


def _stem(name: str) -> str:
    return _plain(re.sub(r"[(\[].*", "", name) or name)
