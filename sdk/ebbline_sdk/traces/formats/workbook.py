"""Excel workbooks. Each sheet becomes delimited text, so that it reads as the same table saved as CSV does."""

import re
import zipfile
from dataclasses import replace

import polars as pl

from ebbline.checks import shown
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.archives import ZIP, Unpacker, unpacking
from ebbline_sdk.traces.formats.file import File
from ebbline_sdk.traces.table import listed

MAX_CELLS = 50_000_000
"""A sheet's last row times its last column. The parser keeps 32 bytes for each, filled or not."""

_XLS = b"\xd0\xcf\x11\xe0"
_REFERENCE = re.compile(rb"r=[\"'](?<=\sr=.)([A-Za-z]{2,8}|\d{1,12})")  # a column past Z, or a row's number


def is_workbook(file: File) -> bool:
    return file.start.startswith((ZIP, _XLS))


def sheets(file: File, unpacker: Unpacker) -> list[File]:
    """The sheet that is asked for, or each visible one that holds anything."""
    import fastexcel

    if file.start.startswith(ZIP):
        _check_size(file, unpacker)
    wanted, files = file.options.sheet, []
    as_saved = file.options.model_copy(update={"separator": "tab", "encoding": "utf-8"})
    try:
        book = fastexcel.read_excel(file.path.read_bytes())
        for name in book.sheet_names if wanted is None else [_find(book.sheet_names, str(wanted))]:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.width and (sheet.visible == "visible" or wanted is not None):
                cells = pl.DataFrame([_as_shown(column) for column in sheet.to_polars()])
                cells.write_csv(path := unpacker.new_path(), include_header=False, separator="\t")
                files.append(replace(file, path=path, options=as_saved, name=name))
    except fastexcel.FastExcelError as error:
        raise TraceError(f"it is no workbook that can be read: {shown(str(error).splitlines()[0])}") from None
    return files


def _find(names: list[str], wanted: str) -> str:
    by_position = {str(at): name for at, name in enumerate(names, 1)}
    if name := (by_position | {name.casefold(): name for name in names}).get(wanted.casefold()):
        return name
    raise TraceError(f"there is no sheet {shown(wanted)}; the sheets are {listed(names, 12)}")


def _as_shown(column: pl.Series) -> pl.Series:
    """Each cell on one line. Excel keeps a time of day with a date of 1899, and a date with its midnight."""
    column = column.cast(pl.String).str.replace_many(["\r", "\n"], [" "])
    if not column.head(1000).str.contains(r"^\d{4}-\d\d-\d\d \d\d:").any():
        return column
    column = column.str.replace("^1899-12-3[01] ", "")
    dates = column.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    return column if dates.str.contains(r"^\d{4}-\d\d-\d\d ").any() else dates


def _check_size(file: File, unpacker: Unpacker) -> None:
    """Unpack it once to no file, since the parser has no limits: one cell far from the rest takes all memory."""
    with unpacking(), zipfile.ZipFile(file.path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise TraceError("it is an archive within an archive; unpack it first")
        unpacker.check_room(archive.infolist())
        for member in archive.infolist():
            rows, columns, before = 0, 26, b""
            for piece in unpacker.pieces(archive.open(member)):
                marks = set(_REFERENCE.findall(before + piece))
                rows = max([rows, *(int(mark) for mark in marks if mark.isdigit())])
                columns = max([columns, *(_column(mark) for mark in marks if mark.isalpha())])
                before = piece[-24:]
                if rows * columns > MAX_CELLS:
                    raise TraceError(
                        f"a sheet reaches down to row {rows:,} and across to column {columns:,}; "
                        f"the limit is {MAX_CELLS:,} cells"
                    )


def _column(letters: bytes) -> int:
    return sum(26**at * (letter - ord("A") + 1) for at, letter in enumerate(reversed(letters.upper())))
