"""The shape of a delimited text file, from its first lines: separator, header, and where the rows begin."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from statistics import mode

from ebbline_sdk.traces.labels import parse_unit

NO_SEPARATOR = "\x1f"
"""The separator of a file with one column."""
SPACED_FIELDS = {
    "blanks": r'"[^"]*"|\d\S* [AP]M\b|\S+',
    "blanks outside stamps": r'"[^"]*"|\d+[-/.]\d+[-/.]\d+ \d+:\S+(?: [AP]M\b)?|\S+',
}
"""What a field is, by separator, where runs of blanks set fields apart. A date and its time may be one."""
RULER = r"[-=+| ]*[-=]{3}[-=+|\s]*"
"""A line that underlines the header, as in a shell's or a database's table."""

_NUMBER = r"[-+−]?(?:\d(?:[\d.,'\u00a0\u202f]*[\d.])?|[.,]\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"{_NUMBER}\s*([^\W\d][\w/ ]*|%)?")
_STAMP = re.compile(
    r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|\d[- ][A-Za-z]{3,9}[- ]\d|[A-Za-z]{3} \d\d?, \d{4}|\d{8}T\d"
)
_NO_VALUE = re.compile(r"(?i)\W*|n/?a|nan|null|none|nil|[-+]?inf(inity)?|#[A-Z/0]+[!?]?")
_FRACTION = re.compile(r"-?(?:0([.,])\d+|\d+([.,])(?:\d\d?|\d{4,}))")  # its mark can be no other


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    skipped_lines: int
    """Lines above the first row: titles, comments, the header and a row of units."""
    names: list[str]
    """One for each column; empty text where the file gives none."""
    units: list[str]
    """What a row of units or codes below the header says of each column."""
    marks: str
    """The decimal marks that its numbers show. With none, a separator `;`, which hints at a comma."""


def find_layout(lines: list[str], separator: str | None, header_line: int | None) -> Layout:
    """The layout of a file that starts with these lines, as far as it is not given. Line 0 is no header."""
    lines = ["" if re.fullmatch(RULER, line) else line for line in lines]
    separator = separator or _separator([line for line in lines if line.strip() and not line.startswith("#")])
    rows = [_split(line, separator) for line in lines]
    if header_line is None:
        first, names, units = _Top(rows).read(separator)
    else:
        header = rows[:header_line][-1] if header_line else []
        first, names, units = header_line, _uncommented(header, separator), []
    names = names or [""] * max([1, *map(len, rows[first:])])
    fractions = (_FRACTION.fullmatch(cell) for row in rows[first:] for cell in row)
    marks = "".join(sorted({match[1] or match[2] for match in fractions if match}))
    if not marks and separator == ";":
        marks = ";"
    return Layout(separator, first, names, (units + [""] * len(names))[: len(names)], marks)


class _Top:
    """A file's first rows. A header is a row that has text where the rows below it have values.

    Attributes:
        kinds: For each row, a letter for each cell, as `_kind` gives it.
        width: The usual number of fields.
        measured: The columns that hold values.
        shapes: For each row, the kinds in those columns, with `x` past the row's end.
    """

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows, self.kinds = rows, ["".join(map(_kind, row)) for row in rows]
        self.filled = [at for at, row in enumerate(rows) if any(row)]
        body = [
            self.kinds[at] for at in self.filled[min(len(self.filled) // 2, 100) :]
        ]  # well below any titles
        self.width = mode(map(len, body)) if body else 1
        columns = ["".join(row[at : at + 1] for row in body) for at in range(self.width)]
        self.measured = [
            at for at, kinds in enumerate(columns) if kinds.count("v") >= max(1, kinds.count("t"))
        ]
        self.shapes = ["".join(row[at : at + 1] or "x" for at in self.measured) for row in self.kinds]

    def read(self, separator: str) -> tuple[int, list[str], list[str]]:
        """How many rows stand above the data, and the names and the units among them."""
        pairs = zip_longest(self.filled, self.filled[1:])
        first = next((at for at, below in pairs if self._starts_data(at, below)), None)
        if first is None:  # no row of values: whatever comes first names the columns
            return self._around(self.filled[0], separator) if self.filled else (0, [], [])
        if (header := self._header(first)) is not None:
            return self._around(header, separator)
        while first > 0 and self._lacks_values_only(self.rows[first - 1]):
            first -= 1
        return first, [], []

    def _is_worded(self, at: int) -> bool:
        shape = self.shapes[at]
        return bool(re.fullmatch("[t-]+", shape)) and (shape[-1] == "t" or 2 * shape.count("t") > len(shape))

    def _starts_data(self, at: int, below: int | None) -> bool:
        """Whether a row has values, and is not such as `Interval,60` above a header."""
        shape = self.shapes[at]
        has_values = "v" in shape and "t" not in shape and 2 * len(self.rows[at]) > self.measured[-1] + 1
        return has_values and (shape.count("v") > 1 or below is None or not self._is_worded(below))

    def _header(self, first: int) -> int | None:
        """The nearest row above the data that names its columns."""
        rows = self.rows
        for at in reversed(range(first)):
            repeats = any(cell and cell == other for cell, other in zip(rows[at], rows[first], strict=False))
            if self._is_worded(at) and len(rows[at]) >= min(2, self.width) and not repeats:
                return at
        # Or the row just above is one, though some of its names are numbers, or it has too few.
        last = rows[first - 1] if first else []
        begins_with_word = bool(last) and _kind(last[0]) == "t" and not re.search(r"\d", last[0])
        return first - 1 if 1 < len(last) <= self.width and all(last) and begins_with_word else None

    def _around(self, header: int, separator: str) -> tuple[int, list[str], list[str]]:
        """What `read` gives for a header. It may be only the units of the names above it, or have its own below."""
        above, names, below = [[], *self.rows, []][header : header + 3]
        first, units = header + 1, []
        # Vendors write each counter's code below its name, and none below the time's.
        are_codes = not names[0] and _names_a_time(above) and not _names_a_time(names)
        are_sparse = _are_units(below[:1]) or (
            below[:1] == [""] and set(below[1:]) == {"-"}
        )  # as in `ms,-,-`
        if len(above) == len(names) and all(above) and (are_codes or _are_units(names)):
            names, units = above, names
        elif len(below) > 1 and "v" not in self.kinds[first] and are_sparse:
            first, units = first + 1, below
        names = _uncommented(names, separator)
        if len(names) > max(self.measured, default=0):  # columns of text may go unnamed, but not of values
            names += [""] * (self.width - len(names))
        return first, names, units

    def _lacks_values_only(self, row: list[str]) -> bool:
        """Whether `row` is one of the data, but for values that are missing or garbled."""
        if len(row) != self.width:
            return False
        if len(row) == 1:
            return _kind(row[0]) == "-" and row[0][:1] not in ("", "`")
        return any(row[1:]) and all(
            _kind(row[at]) == "-" or re.search(r"\d", row[at]) for at in self.measured
        )


def _uncommented(names: list[str], separator: str) -> list[str]:
    is_apart = separator in SPACED_FIELDS and names[:1] == ["#"]
    return names[1:] if is_apart else [name.lstrip("# ") for name in names[:1]] + names[1:]


def _split(line: str, separator: str) -> list[str]:
    if separator in SPACED_FIELDS:
        return [field.strip('"') for field in re.findall(SPACED_FIELDS[separator], line)]
    fields = next(csv.reader([line.replace("\r", " ")], delimiter=separator, skipinitialspace=True))
    return [field.strip() for field in fields]


def _separator(lines: list[str]) -> str:
    """The separator that cuts most lines into the same number of fields. A comma may be a decimal mark."""

    def agreement(separator: str) -> tuple[int, int]:
        """How many lines have the usual number of fields: first below any titles, then in all."""
        widths = [len(_split(line, separator)) for line in lines]
        lower = [width for width in widths[len(widths) // 2 :] if width > 1]
        return (lower.count(usual := mode(lower)), widths.count(usual)) if lower else (0, 0)

    # Blanks separate only if every comma could be a decimal mark, as in `1,5` and `10:00:00,250`.
    separators = ["\t", ";", "|", ","]
    if not re.search(r"[;|]|\D,|,\D|\.\d+,|:\d\d,(?!\d{3} )", "\n".join(lines[len(lines) // 2 :])):
        separators += SPACED_FIELDS
    best = max(separators, key=agreement)
    return best if any(agreement(best)) and not _is_one_column(lines) else NO_SEPARATOR


def _is_one_column(lines: list[str]) -> bool:
    """Whether each line is one quantity. `3,97` is one under a lone name, unless the 3 counts the rows."""
    start = next((at for at, line in enumerate(lines) if _is_quantity(line.strip())), len(lines))
    values = [line.strip() for line in lines[start:] if not _NO_VALUE.fullmatch(line)]
    if not values or not all(map(_is_quantity, values)):
        return False
    if not any("," in value for value in values):
        return True
    if not start or "," in lines[start - 1] or not all(re.match(r"\d+(,\d+)?($|[^\d.,])", v) for v in values):
        return False
    return not all(int(a) < int(b) for a, b in pairwise(re.split(r"\D", value)[0][:18] for value in values))


def _is_quantity(cell: str) -> bool:
    match = _QUANTITY.fullmatch(cell)
    return match is not None and (match[1] in (None, "%") or parse_unit(match[1]) is not None)


def _kind(cell: str) -> str:
    """`v` for a value, which is a quantity or a time; `-` for a missing one; `t` for other text."""
    if _is_quantity(cell) or (len(cell) < 48 and _STAMP.search(cell) and ": " not in cell):
        return "v"
    return "-" if _NO_VALUE.fullmatch(cell) else "t"


def _names_a_time(row: list[str]) -> bool:
    return any(re.search(r"(?i)time|date|stamp", cell) for cell in row)


def _are_units(row: list[str]) -> bool:
    return any(parse_unit(cell.strip("()[]")) for cell in row) and not _names_a_time(row)
