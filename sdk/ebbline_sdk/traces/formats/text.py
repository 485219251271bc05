"""Delimited text: any file that no named format recognises."""

from functools import partial
from pathlib import Path

import polars as pl

from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import HEAD_BYTES, File, Format
from ebbline_sdk.traces.layout import NO_SEPARATOR, RULER, SPACED_FIELDS, Layout, find_layout
from ebbline_sdk.traces.table import LINE, SURPLUS, Table, Types

_SAMPLE_LINES = 300
_COMPARED_NAMES = 8  # of a header that comes again; each has its column read
_PACKED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"x\x01", b"x\x5e", b"x\x9c", b"x\xda")
"""How gzip, zstd and zlib begin. polars would unpack them, with no limit."""


def read(file: File) -> Table:
    head = file.head
    if head.count("\0", 0, 1024) > 8 or file.start.startswith(_PACKED):
        raise TraceError("it is neither text nor a known format; of archives, gzip and zip are read")
    if not head.strip():
        raise TraceError("the file is empty")
    line_end = "\n" if "\n" in head.rstrip() or "\r" not in head.rstrip() else "\r"
    lines = head.split(line_end, _SAMPLE_LINES)
    whole = lines[:-1] if len(file.start) == HEAD_BYTES else lines[:_SAMPLE_LINES]
    separator = "\t" if file.options.separator == "tab" else file.options.separator
    layout = find_layout([line.rstrip("\r") for line in whole], separator, file.options.header_line)
    is_utf8 = file.decode(file.start)[1] == "utf-8"
    source = file.path if is_utf8 else file.decode(file.path.read_bytes())[0].encode()
    return Table(partial(_rows, source, layout, line_end), layout.names, layout.units, layout.marks)


def _rows(
    source: Path | bytes, layout: Layout, line_end: str, types: Types, lines: int | None
) -> pl.LazyFrame:
    """The file's rows, less comments, rulers and a header that comes again."""
    if layout.separator in SPACED_FIELDS:
        types = {}
    rows = _scan(source, layout, line_end, types).slice(0, lines)
    rows = rows.with_row_index(LINE, layout.skipped_lines + 1)
    if "0" not in types:  # such a line is no number, so a scan with types fails on it
        first, last = pl.col("0"), len(layout.names) - 1
        # Lines that begin with a digit are spared the pattern.
        worded = pl.when(~first.is_between(pl.lit("0"), pl.lit(":"))).then(first)
        aside = worded.str.contains(rf"^(?:#(?:\s|eof|$)|```|{RULER}$)")
        if layout.names[0] and not types:
            compared = {*range(min(last, _COMPARED_NAMES)), last}
            cells = {at: pl.col(str(at)).fill_null("") for at in compared}
            named = (cell.str.contains(layout.names[at], literal=True) for at, cell in cells.items())
            aside |= (
                (first == layout.names[0]) & (cells[last] == layout.names[last]) & pl.all_horizontal(named)
            )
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


FORMAT = Format("delimited text", lambda _: True, read)
