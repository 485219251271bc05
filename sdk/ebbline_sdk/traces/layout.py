"""The shape of a delimited text file, from its first lines: separator, header, and where the rows begin."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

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
_TIME_NAME = re.compile(r"(?i)time|date|stamp")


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
    if header_line is not None:
        names = rows[header_line - 1] if 0 < header_line <= len(rows) else [""] * max(map(len, rows))
        return Layout(separator, header_line, names, [""] * len(names), _marks(rows[header_line:], separator))
    body = [row for row in rows if any(row)]
    body = body[min(len(body) // 2, 100) :]  # well below any titles
    width = Counter(map(len, body)).most_common(1)[0][0] if body else 1
    measured = [index for index in range(width) if _holds_values(body, index)]

    first = next((at for at, row in enumerate(rows) if _starts_data(row, rows[at + 1 :], measured)), None)
    if first is None:  # no row of values: whatever comes first names the columns
        first = next((at + 1 for at, row in enumerate(rows) if any(row)), 0)
    header = _header(rows[: first + 1], measured, width)
    units: list[str] = []
    if header is None:
        while first and len(rows[first - 1]) == width and _lacks_values_only(rows[first - 1], measured):
            first -= 1
        names = [""] * max(map(len, rows[first:]), default=1)
    else:
        first, names = header + 1, rows[header]
        if header and _is_subheader(names, rows[header - 1]):
            names, units = rows[header - 1], names
        elif (below := rows[first : first + 1]) and _is_sparse_units(below[0]):
            first, units = first + 1, below[0]
        names = [names[0].lstrip("# "), *names[1:]][separator in SPACED_FIELDS and names[0] == "#" :]
        if not measured or len(names) > measured[-1]:  # columns of text may go unnamed, but not of values
            names += [""] * (width - len(names))
    units = (units + [""] * len(names))[: len(names)]
    return Layout(separator, first, names, units, _marks(rows[first:], separator))


def _header(rows: list[list[str]], measured: list[int], width: int) -> int | None:
    """The lowest row that names the columns of the last of `rows`, which is the first of the data."""
    if not measured:
        return next((at for at, row in enumerate(rows) if any(row)), None)
    *above, data = rows
    for at, row in reversed(list(enumerate(above))):
        repeats = any(cell and cell == other for cell, other in zip(row, data, strict=False))
        if _is_header(row, measured) and len(row) >= min(2, width) and not repeats:
            return at
    # Failing that, the line just above: some of its names are numbers, or it has too few.
    if above and 1 < len(last := above[-1]) <= width and all(last) and not re.search(r"\d", last[0]):
        return None if _NO_VALUE.fullmatch(last[0]) else len(above) - 1
    return None


def _lacks_values_only(row: list[str], measured: list[int]) -> bool:
    """Whether `row` is one of the data, but for values that are missing or garbled."""
    cells = [row[index] for index in measured]
    if len(row) == 1:
        return bool(row[0]) and bool(_NO_VALUE.fullmatch(row[0])) and not row[0].startswith("`")
    return any(row[1:]) and all(_NO_VALUE.fullmatch(cell) or re.search(r"\d", cell) for cell in cells)


def _split(line: str, separator: str) -> list[str]:
    if separator in SPACED_FIELDS:
        return [field.strip('"') for field in re.findall(SPACED_FIELDS[separator], line)]
    try:
        return [
            field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:
        return [line]


def _separator(lines: list[str]) -> str:
    """The separator that cuts most lines into the same number of fields. A comma may be a decimal mark."""
    if _is_one_column(lines):
        return NO_SEPARATOR

    def agreement(separator: str) -> tuple[int, int]:
        """How many lines have the usual number of fields: first below any titles, then in all."""
        widths = [len(_split(line, separator)) for line in lines]
        lower = Counter(width for width in widths[len(widths) // 2 :] if width > 1)
        usual, count = lower.most_common(1)[0] if lower else (0, 0)
        return count, widths.count(usual)

    # Blanks separate only if every comma could be a decimal mark, as in `1,5` and `10:00:00,250`.
    others = "\n".join(lines[len(lines) // 2 :])
    spaced = not re.search(r"[;|]|\D,|,\D|\.\d+,|:\d\d,(?!\d{3} )", others)
    best = max(["\t", ";", "|", ",", *[*SPACED_FIELDS] * spaced], key=agreement)
    return best if any(agreement(best)) else NO_SEPARATOR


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


def _is_value(cell: str) -> bool:
    return _is_quantity(cell) or (len(cell) < 48 and bool(_STAMP.search(cell)) and ": " not in cell)


def _holds_values(body: list[list[str]], index: int) -> bool:
    cells = [row[index] for row in body if index < len(row) and not _NO_VALUE.fullmatch(row[index])]
    return bool(cells) and 2 * sum(map(_is_value, cells)) >= len(cells)


def _starts_data(row: list[str], below: list[list[str]], measured: list[int]) -> bool:
    """Whether `row` has values where the body has them. `Interval,60` above a header does not start data."""
    cells = [row[index] for index in measured if index < len(row) and not _NO_VALUE.fullmatch(row[index])]
    if not cells or not all(map(_is_value, cells)) or 2 * len(row) <= measured[-1] + 1:
        return False
    return len(cells) > 1 or not _is_header(next((other for other in below if any(other)), []), measured)


def _is_header(row: list[str], measured: list[int]) -> bool:
    if len(row) <= measured[-1] or any(_is_value(row[index]) for index in measured):
        return False
    named = [index for index in measured if not _NO_VALUE.fullmatch(row[index])]
    return 2 * len(named) > len(measured) or named[-1:] == measured[-1:]


def _is_subheader(row: list[str], above: list[str]) -> bool:
    """Whether `row` only adds to the names above it: their units, or a vendor's codes for its counters."""
    is_codes = not row[0] and any(map(_TIME_NAME.search, above)) and not any(map(_TIME_NAME.search, row))
    return len(above) == len(row) and all(above) and (is_codes or _is_units(row))


def _is_units(row: list[str]) -> bool:
    return any(parse_unit(cell.strip("()[]")) for cell in row) and not any(map(_TIME_NAME.search, row))


def _is_sparse_units(row: list[str]) -> bool:
    """Whether `row` is one of units in which most columns have none, as `ms,-,-` is."""
    if any(map(_is_value, row)) or len(row) < 2:
        return False
    return _is_units(row[:1]) or (not row[0] and set(row[1:]) == {"-"})


def _marks(rows: list[list[str]], separator: str) -> str:
    fractions = (
        re.fullmatch(r"-?(?:0([.,])\d+|\d+([.,])(?:\d\d?|\d{4,}))", cell) for row in rows for cell in row
    )
    marks = {match[1] or match[2] for match in fractions if match}
    return "".join(sorted(marks)) or ";" * (separator == ";")
