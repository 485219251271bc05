"""From a path to its table. The content says which format a file has, never its name."""

import csv
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl

from ebbline_sdk.traces.errors import TraceError, setting
from ebbline_sdk.traces.formats import (
    dstat,
    iperf,
    nmon,
    parquet,
    prometheus,
    prtg,
    record,
    rrdtool,
    srsran,
    sysstat,
    text,
    ts32435,
    vnstat,
    workbook,
)
from ebbline_sdk.traces.formats.archives import Unpacker
from ebbline_sdk.traces.formats.file import JSON, XML, File, Format, marked, refused
from ebbline_sdk.traces.options import Column, TableOptions
from ebbline_sdk.traces.table import Table, damaged, listed

MAX_FILE_BYTES = 4 * 2**30

FORMATS = [
    record.FORMAT,
    parquet.FORMAT,
    *iperf.FORMATS,
    *sysstat.FORMATS,
    *vnstat.FORMATS,
    *rrdtool.FORMATS,
    *prtg.FORMATS,
    dstat.FORMAT,
    nmon.FORMAT,
    *srsran.FORMATS,
    ts32435.FORMAT,
    prometheus.FORMAT,
    refused(
        "JSON of no known kind",
        marked(JSON),
        "those are Prometheus's query_range, iperf3's, sadf's, vnstat's, rrdtool's and srsRAN's",
    ),
    refused("XML of no known kind", marked(XML + r"[?!]"), "those are TS 32.435's and rrdtool's"),
    text.FORMAT,
]
"""The first that recognises a file reads it."""

_WRONG_STRUCTURE = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(StopIteration, RecursionError, csv.Error, pl.exceptions.PolarsError),
)


@contextmanager
def open_table(path: Path, options: TableOptions, column: Column | None = None) -> Iterator[Table]:
    """The table in a file. Whatever had to be unpacked for it is removed on leaving."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise TraceError("it is not a file")
        if status.st_size > MAX_FILE_BYTES:
            raise TraceError(f"it has {status.st_size:,} bytes; the limit is 4 GiB")
        with Unpacker(status.st_size) as unpacker:
            files = unpacker.unpack(File(path.absolute(), options, column))
            if len(files) > 1 and all(ts32435.FORMAT.recognises(replace(file)) for file in files):
                with _reading_as(ts32435.FORMAT):  # a network element writes a file for each period
                    table = ts32435.read(*files)
            else:
                table = _one_of(files, "member", unpacker)
            yield table
    except OSError as error:
        raise TraceError(f"cannot read it: {error.strerror or error}") from None
    except pl.exceptions.PolarsError as error:
        raise damaged(error) from None


def _table(file: File, unpacker: Unpacker) -> Table:
    if workbook.is_workbook(file):
        return _one_of(workbook.sheets(file, unpacker), "sheet", unpacker)
    kind = next(kind for kind in FORMATS if kind.recognises(file))
    with _reading_as(kind):
        return kind.read(file)


def _one_of(files: list[File], key: str, unpacker: Unpacker) -> Table:
    """The table of the only member or sheet, or of the only one that has the wanted column."""
    if len(files) == 1:
        return _table(files[0], unpacker)
    if not files:
        raise TraceError("the file is empty")
    if len(fitting := list(islice(_with_column(files, unpacker), 2))) == 1:
        name, table = fitting[0]
        note = f"Only the {key} {name!r} has that column. {table.known.note}"
        return replace(table, known=table.known._replace(note=note.strip()))
    example = fitting[0][0] if fitting else files[0].name
    raise TraceError(
        f"it has the {key}s {listed([file.name for file in files], 12)}; choose one with {setting(key, example)}"
    )


def _with_column(files: Iterable[File], unpacker: Unpacker) -> Iterator[tuple[str, Table]]:
    """The tables that have the wanted column's name. A position, or no column, would suit any."""
    for file in files:
        if isinstance(file.column, str) and not file.column.isdigit():
            with suppress(TraceError):
                table = _table(replace(file), unpacker)
                table.find(file.column)
                yield file.name, table


@contextmanager
def _reading_as(kind: Format) -> Iterator[None]:
    try:
        yield
    except _WRONG_STRUCTURE as error:
        cause = f"{type(error).__name__}: {error}"[:120]
        raise TraceError(
            f"it begins like {kind.what}, but is damaged or of another form ({cause!r})"
        ) from None
