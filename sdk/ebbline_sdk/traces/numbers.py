"""A column of numbers as people and spreadsheets write them, each perhaps with its unit."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ebbline.checks import shown
from ebbline_sdk.traces.labels import Unit, parse_unit, unit_in_name
from ebbline_sdk.traces.table import LINE, Table, trimmed
from ebbline_sdk.traces.trace import Floats, TraceError, setting

HAS_DIGITS = r"^[^#]*\d"
"""A cell that was meant as a value, unlike `-`, `n/a` or `#DIV/0!`."""

_PARTS = r"^(?<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?)\s*(?<unit>[^\d\s.,].*)?$"
_WRITTEN = {
    mark: rf"^[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True, slots=True)
class Numbers:
    values: Floats
    """NaN where the cell holds no number: it is empty, `-`, `n/a` or the like."""
    garbled: NDArray[np.bool_]
    """The cells that have digits but are no number."""
    units: pl.Series | None = None
    """What follows each number in its cell."""


@dataclass(frozen=True, slots=True)
class Quantities:
    """A column in bits per second, bytes or seconds."""

    column: int
    values: Floats
    garbled: NDArray[np.bool_]
    kind: str
    note: str


def parse_numbers(table: Table, rows: pl.DataFrame, index: int, decimal: str | None) -> Numbers:
    """The numbers in one column. The decimal mark is the one that all of its cells agree on."""
    column = rows[str(index)]
    if column.dtype.is_numeric():
        return _finite(
            column.cast(pl.Float64) if column.dtype.is_decimal() else column, np.zeros(len(column), bool)
        )
    # Nearly always, the file's other numbers show the mark, and one cast reads every cell that has digits.
    text, seen = column.cast(pl.String), decimal or table.marks
    if seen != ",." and not (seen == "," and text.str.contains(".", literal=True).any()):
        text = text.str.replace(",", ".", literal=True) if seen == "," else text
        plain = text.cast(pl.Float64, strict=False)
        odd = trimmed(column.filter(plain.is_null()))
        if not odd.str.contains(HAS_DIGITS).any():
            return _finite(plain, np.zeros(len(column), bool))

    cells = trimmed(column)
    bare = pl.col("cell").str.contains(r"^[0-9.,]*$")
    parts = cells.to_frame("cell").select(number=pl.when(bare).then("cell"), unit=pl.lit(None, pl.String))
    if (dressed := cells.is_not_null() & parts["number"].is_null()).any():  # the slow path, for these alone
        found = cells.filter(dressed).str.normalize("NFKC").str.replace("−", "-").str.extract_groups(_PARTS)
        places = dressed.arg_true()
        parts = pl.DataFrame([parts[name].scatter(places, found.struct[name]) for name in parts.columns])
    number = parts["number"]
    fits = {mark: number.str.contains(pattern) for mark, pattern in _WRITTEN.items()}
    mark = decimal or _decimal_mark(table, index, number, fits)
    digits = number.str.replace_all("[.' ]" if mark == "," else "[,' ]", "").str.replace(
        ",", ".", literal=True
    )
    values = digits.cast(pl.Float64, strict=False).set(~fits[mark].fill_null(False), None)
    units = parts["unit"]
    if (percent := (units == "%").fill_null(False)).any():
        values, units = (values / 100).zip_with(percent, values), units.set(percent, None)
    garbled = values.is_null() & cells.str.contains(HAS_DIGITS).fill_null(False)
    return _finite(values, garbled.to_numpy(), units if units.is_not_null().any() else None)


def unit_column(table: Table, head: pl.DataFrame, index: int, kinds: tuple[str, ...]) -> int | None:
    """The column that gives each row's unit: the next one if it holds nothing else, or one named so."""
    named = table.named("units?")
    for other in [index + 1, *named]:
        if other >= len(table.names):
            continue
        texts = trimmed(head[str(other)]).drop_nulls().unique().to_list()
        texts = [text for text in texts if text not in ("-", "NA", "n/a")]
        units = [None if text[0].isdigit() else parse_unit(text) for text in texts]
        if units and all(unit and unit.kind in kinds for unit in units):
            if other in named or max(map(len, texts)) > 1:  # a lone `B` is more often a name than a byte
                return other
        elif other == index + 1 and 2 * sum(bool(u and u.kind == "rate") for u in units) >= len(units) > 0:
            return other  # a few of them are garbled, which must not pass in silence
    return None


def parse_quantities(
    table: Table,
    rows: pl.DataFrame,
    index: int,
    *,
    kinds: tuple[str, ...],
    unit: str | None,
    units_at: int | None,
    decimal: str | None,
    remedy: str,
) -> Quantities:
    """A column, scaled by its unit: the row's own, else `unit`, else the header's.

    Args:
        kinds: The kinds of unit that suit the column.
        units_at: What `unit_column` found.
        remedy: What to tell a user whose file does not give the unit.
    """
    if rows[str(index)].dtype == pl.Duration and "time" in kinds:
        seconds = _finite(rows[str(index)].dt.total_microseconds() / 1e6, np.zeros(len(rows), bool))
        return Quantities(index, seconds.values, seconds.garbled, "time", "")
    numbers = parse_numbers(table, rows, index, decimal)
    stated = parse_unit(table.labels[index].strip("()[]")) or unit_in_name(table.labels[index], *kinds)
    stated = stated if stated and stated.kind in kinds else unit_in_name(table.names[index], *kinds)
    given = parse_unit(unit) if unit else None
    usual = given or stated
    note = "" if given else "The unit is the one in the header."
    if given and stated and given != stated:
        note = f"The header names another unit; {unit} is used."

    own = numbers.units if units_at is None else trimmed(rows[str(units_at)])
    known: dict[str, Unit] = {}
    if own is not None:
        spellings = own.filter(pl.Series(~np.isnan(numbers.values))).drop_nulls().unique(maintain_order=True)
        known = {text: u for text in spellings.head(1000) if (u := parse_unit(text)) and u.kind in kinds}
    if np.isnan(numbers.values).all():
        example = rows[str(index)].drop_nulls().first()
        found = "" if example is None else f"; its first cell is {shown(str(example))}"
        raise TraceError(f"{table.title(index)} holds no numbers{found}")
    if not (some := next(iter(known.values()), usual)):
        raise TraceError(f"the file does not say what unit {table.title(index)} is in; {remedy}")
    if own is None:
        values = np.multiply(numbers.values, some.scale, out=numbers.values)
        return Quantities(index, values, numbers.garbled, some.kind, note)

    scales = {text: other.scale for text, other in known.items() if other.kind == some.kind}
    scale = own.replace_strict(scales, default=np.nan, return_dtype=pl.Float64).to_numpy(writable=True)
    scale[own.is_null().to_numpy()] = usual.scale if usual and usual.kind == some.kind else np.nan
    scale[numbers.values == 0] = 1
    garbled = numbers.garbled | (np.isnan(scale) & ~np.isnan(numbers.values))
    return Quantities(index, numbers.values * scale, garbled, some.kind, "Each row gives its own unit.")


def garbled_cell(table: Table, rows: pl.DataFrame, index: int, at: int, expected: str) -> TraceError:
    cell = rows[str(index)][at]
    found = "nothing" if cell is None else shown(str(cell))
    return TraceError(f"line {rows[LINE][at]} has {found} in {table.title(index)}; expected {expected}")


def floats(values: pl.Series) -> Floats:
    """A new array, NaN for null, made in one copy: on a large file, fresh memory is most of the cost."""
    return np.concatenate([piece.to_numpy() for piece in values.get_chunks()], dtype=np.float64)


def _decimal_mark(table: Table, index: int, number: pl.Series, fits: dict[str, pl.Series]) -> str:
    point, comma = int(fits["."].sum()), int(fits[","].sum())
    if point != comma:
        return "." if point > comma else ","
    doubtful = number.filter(fits["."] & number.str.contains("[.,]"))
    if doubtful.is_empty():
        return "."
    # Every cell reads both ways, as 1,234 does. The rest of the file may show that its mark is a decimal one.
    mark = "," if "," in doubtful[0] else "."
    if table.marks in {",": (",", ";"), ".": (".", ";", "")}[mark]:
        return mark
    raise TraceError(
        f"{shown(doubtful[0])} in {table.title(index)} may have a decimal mark or a thousands separator; "
        f"name the decimal mark, as with {setting('decimal', '.')}"
    )


def _finite(values: pl.Series, garbled: NDArray[np.bool_], units: pl.Series | None = None) -> Numbers:
    array = floats(values)
    array[np.isinf(array)] = np.nan
    return Numbers(array, garbled, units)
