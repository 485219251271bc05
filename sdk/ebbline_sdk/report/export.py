"""A report's figures and tables as files of their own, for a paper or a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ebbline.files import StrPath, write_atomically
from ebbline.terminal import printable
from ebbline_sdk.report.drawing import Chart
from ebbline_sdk.report.page import Section
from ebbline_sdk.tables import Amount, Table

_Item = TypeVar("_Item", Chart, Table)
_UNITS = {"bytes": "bytes", "s": "s", "bps": "bit/s", "share": "share"}


def write_figures(folder: StrPath, sections: Sequence[Section], suffix: str = "svg") -> None:
    """Write each chart as an `svg` or a `pdf`."""
    for name, chart in _named(sections, Chart):
        write_atomically(Path(folder) / f"{name}.{suffix}", chart.rendered(suffix))


def write_tables(folder: StrPath, sections: Sequence[Section]) -> None:
    """Write each table as CSV. Amounts are plain numbers, in the unit that their column's heading gains."""
    for name, table in _named(sections, Table):
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(zip(*_columns(table), strict=True))
        data = text.getvalue().encode("utf-8-sig")  # Excel needs the byte-order mark
        write_atomically(Path(folder) / f"{name}.csv", data)


def _named(sections: Sequence[Section], kind: type[_Item]) -> Iterator[tuple[str, _Item]]:
    """Each item of that kind, with a name for its file. Titles hold users' words, so little of them is kept."""
    items = [(section, item) for section in sections for item in section.content if isinstance(item, kind)]
    for number, (section, item) in enumerate(items, 1):
        title = f"{section.title[:40]} {item.title}" if len(sections) > 1 else item.title
        yield f"{number:02}-{'-'.join(re.findall('[a-z0-9]+', title.lower()))[:80]}", item


def _columns(table: Table) -> Iterator[list[str | float]]:
    """Each column under its heading. The ends of intervals follow their amounts, in two columns more."""
    for place, head in enumerate(table.columns):
        cells = [row[place] for row in table.rows]
        yield [_head(head, cells), *(_field(cell, is_name=not place) for cell in cells)]
        ends = [cell.ends if isinstance(cell, Amount) else () for cell in cells]
        for side, word in enumerate(("low", "high") if any(ends) else ()):
            yield [_head(f"{head}, {word}", cells), *(pair[side] if pair else "" for pair in ends)]


def _head(head: str, cells: Sequence[str]) -> str:
    unit = next((_UNITS.get(cell.unit) for cell in cells if isinstance(cell, Amount)), None)
    return _text(f"{head} ({unit})" if unit else head or "name")


def _field(cell: str, *, is_name: bool) -> str | float:
    if isinstance(cell, Amount):
        return cell.value if math.isfinite(cell.value) else ""
    if not is_name and re.fullmatch(r"-|\d[\w .,()%/-]*", cell):
        return "" if cell == "-" else cell
    return _text(cell)


def _text(text: str) -> str:
    """A spreadsheet would run `=…`, and would make a number or a date of `0017` or `1-2`. An apostrophe stops both."""
    text = printable(text)
    return text if text[:1].isalpha() or not text else f"'{text}"
