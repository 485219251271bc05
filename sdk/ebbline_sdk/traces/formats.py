"""The files that hold a table: delimited text, Parquet, a Prometheus answer and a server's record."""

import json
import stat
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import polars as pl

from ebbline.checks import shown
from ebbline_sdk.traces.layout import NO_SEPARATOR, RULER, SPACED_FIELDS, Layout, find_layout
from ebbline_sdk.traces.table import LINE, SURPLUS, Table, Types, damaged
from ebbline_sdk.traces.trace import TraceError

MAX_FILE_BYTES = 4 * 2**30
MAX_JSON_BYTES = 256 * 2**20
"""JSON is parsed whole, at about ten times its size."""

_HEAD_BYTES, _SAMPLE_LINES = 2**20, 300  # the most that the layout is told from
_REFUSED = {
    b"PK\x03\x04": "a workbook or a zip archive; save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save it as CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed; unpack it first",
}


def open_table(path: Path) -> Table:
    """The table in a file, whose content and not its name says what it is."""
    from ebbline.record.files import is_record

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
        source: Path | bytes = path.absolute()
        if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # as Excel and PowerShell save "Unicode"
            source = path.read_bytes().decode("utf-16", "replace").encode()
            head = source[:_HEAD_BYTES]
        if head.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
            if status.st_size > MAX_JSON_BYTES:
                raise TraceError(f"it has {status.st_size:,} bytes; the limit for JSON is 256 MiB")
            return _prometheus(path.read_bytes())
        return _delimited(source, head)
    except OSError as error:
        raise TraceError(f"cannot read it: {error.strerror or error}") from None
    except pl.exceptions.PolarsError as error:
        raise damaged(error) from None


def _delimited(source: Path | bytes, head: bytes) -> Table:
    for magic, what in _REFUSED.items():
        if head.startswith(magic):
            raise TraceError(f"it is {what}")
    if head.count(b"\0", 0, 1024) > 8:
        raise TraceError("it is neither text, Parquet, Prometheus JSON nor a server's record")
    text = head.decode("utf-8-sig", "replace")
    if not text.strip():
        raise TraceError("the file is empty")
    line_end = "\n" if "\n" in text.rstrip() or "\r" not in text.rstrip() else "\r"
    lines = text.split(line_end, _SAMPLE_LINES)
    whole = lines[:-1] if len(head) == _HEAD_BYTES else lines[:_SAMPLE_LINES]
    layout = find_layout([line.rstrip("\r") for line in whole])
    return Table(partial(_rows, source, layout, line_end), layout.names, layout.units, layout.marks)


def _rows(source: Path | bytes, layout: Layout, line_end: str, types: Types) -> pl.LazyFrame:
    """The file's rows, less comments, rulers and a header that comes again."""
    if layout.separator in SPACED_FIELDS:
        types = {}
    rows = _scan(source, layout, line_end, types).with_row_index(LINE, layout.skipped_lines + 1)
    if "0" not in types:  # such a line is no number, so a scan with types fails on it
        first, last = pl.col("0"), len(layout.names) - 1
        aside = first.str.contains(rf"^(?:#(?:\s|eof|$)|```|{RULER}$)")
        if layout.names[0] and not types:
            aside |= (first == layout.names[0]) & (pl.col(str(last)).fill_null("") == layout.names[last])
        rows = rows.filter(~aside.fill_null(False))
    return rows.with_columns(pl.col(SURPLUS).str.contains(r"\S").fill_null(False))


def _scan(source: Path | bytes, layout: Layout, line_end: str, types: Types) -> pl.LazyFrame:
    """Every field, and one more than the header has, to notice a row that is too long."""
    columns = [*map(str, range(len(layout.names))), SURPLUS]
    spaced = SPACED_FIELDS.get(layout.separator)
    rows = pl.scan_csv(
        source,
        has_header=False,
        separator=NO_SEPARATOR if spaced else layout.separator,
        quote_char=None if spaced else '"',
        eol_char=line_end,
        skip_lines=layout.skipped_lines,
        schema={name: types.get(name, pl.String) for name in columns},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        encoding="utf8-lossy",
        glob=False,
    )
    if not spaced:
        return rows
    fields = rows.select(pl.col("0").str.extract_all(spaced))
    return fields.select(
        pl.col("0").list.get(at, null_on_oob=True).alias(name) for at, name in enumerate(columns)
    )


def _typed(rows: pl.LazyFrame, labels: Mapping[str, str] | None = None) -> Table:
    names = [
        name for name, kind in rows.collect_schema().items() if not kind.is_nested() and kind != pl.Binary
    ]
    every = rows.collect_schema().names()
    columns = [pl.nth(every.index(name)).alias(str(at)) for at, name in enumerate(names)]
    numbered = rows.select(columns).with_columns(pl.lit(False).alias(SURPLUS)).with_row_index(LINE, 1)
    return Table(lambda _: numbered, names, [(labels or {}).get(name, "") for name in names])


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
    from ebbline.record.history import read_backgrounds

    schema = {"time_s": pl.Float64, "background_bps": pl.Float64}
    cells = [
        pl.LazyFrame(dict(zip(schema, columns, strict=True)), schema).with_columns(cell=pl.lit(str(cell)))
        for cell, columns in read_backgrounds(path).items()
    ]
    if not cells:
        raise TraceError("the record holds no state of a cell")
    return _typed(pl.concat(cells))
