"""A column of numbers as people and spreadsheets write them, each perhaps with its unit."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ebbline.arrays import Floats
from ebbline.checks import shown
from ebbline_sdk.traces.errors import TraceError, setting
from ebbline_sdk.traces.labels import parse_unit, unit_in_name
from ebbline_sdk.traces.table import HAS_DIGITS, Table, floats, trimmed

_PARTS = r"^(?<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?)\s*(?<unit>[^\d\s.,].*)?$"
# For each decimal mark, a number as it may be written with it, in groups of thousands or not.
_WRITTEN = {
    mark: rf"^[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"
    for mark, group in (".,", ",.")
}


class Quantities(NamedTuple):
    values: Floats
    """Bits per second, bytes or seconds. NaN where the cell holds no number in a known unit."""
    kind: str
    note: str
    are_bare: bool
    """Whether no cell has a unit or a % of its own."""


def parse_numbers(table: Table, column: pl.Series, decimal: str | None) -> tuple[Floats, pl.Series | None]:
    """Each cell's number, and what follows it if anything does. All cells have one decimal mark."""
    if column.dtype.is_numeric():
        return floats(column), None
    # Nearly always, the file's other numbers show the mark, and one cast reads every cell that has digits.
    text, seen = column.cast(pl.String), decimal or table.marks
    if seen != ",." and not (seen in (",", ";") and text.str.contains(".", literal=True).any()):
        plain = (text.str.replace(",", ".", literal=True) if seen == "," else text).cast(float, strict=False)
        if not text.filter(plain.is_null()).str.contains(HAS_DIGITS).any():
            return floats(plain), None

    cells = trimmed(column)
    bare = cells.str.contains(r"^[0-9.,]*$").fill_null(True)  # these are spared the slow path
    parts = (
        cells.set(bare, None).str.normalize("NFKC").str.replace("−", "-").str.extract_groups(_PARTS).struct
    )
    number = cells.zip_with(bare, parts["number"])
    fits = {mark: number.str.contains(pattern).fill_null(False) for mark, pattern in _WRITTEN.items()}
    mark = decimal or _decimal_mark(table, int(column.name), number, fits)
    digits = number.set(~fits[mark], None).str.replace_all(f"[^{mark}0-9eE+-]", "").str.replace(",", ".")
    return floats(digits.cast(float, strict=False)), parts["unit"] if parts["unit"].count() else None


def unit_column(table: Table, head: pl.DataFrame, index: int, kinds: tuple[str, ...]) -> int | None:
    """The column that gives each row's unit: the next one if it holds nothing else, or one named so."""
    named = table.named("units?")
    for other in [index + 1, *named] if index + 1 < len(table.names) else named:
        texts = set(trimmed(head[str(other)]).drop_nulls()) - {"-", "NA", "n/a"}
        found = [unit.kind for text in texts if not text[0].isdigit() and (unit := parse_unit(text))]
        if texts and sum(kind in kinds for kind in found) == len(texts):
            if other in named or max(map(len, texts)) > 1:  # a lone `B` is more often a name than a byte
                return other
        elif other == index + 1 and 2 * found.count("rate") >= len(texts) > 0:
            return other  # a few of them are garbled, which must not pass in silence
    return None


def parse_quantities(
    table: Table,
    column: pl.Series,
    *,
    kinds: tuple[str, ...],
    unit: str | None,
    row_units: pl.Series | None,
    decimal: str | None,
    remedy: str,
) -> Quantities:
    """A column, scaled by its unit: the row's own, else its format's, else `unit`, else the header's.

    Args:
        kinds: The kinds of unit that suit the column.
        row_units: The column that `unit_column` found.
        remedy: What to tell a user whose file does not give the unit.
    """
    if column.dtype == pl.Duration and "time" in kinds:
        return Quantities(floats(column.dt.total_microseconds()) / 1e6, "time", "", False)
    values, own = parse_numbers(table, column, decimal)
    at = int(column.name)
    name, label, title = table.names[at], table.labels[at], table.title(at)
    if np.isnan(values).all():
        found = f"; its first cell is {shown(str(column.drop_nulls()[0]))}" if column.count() else ""
        raise TraceError(f"{title} holds no numbers{found}")

    stated = unit_in_name(f"({label.strip('()[]')})", *kinds) or unit_in_name(name, *kinds)
    usual, note = stated, "The unit is the one in the header."
    if native := table.known.units.get(name):
        usual, note = parse_unit(native), f"The format's own unit is used, which is {native}."
    elif unit:
        usual = parse_unit(unit)
        note = "" if stated in (None, usual) else f"The header names another unit; {unit} is used."
    own = own if row_units is None else trimmed(row_units)
    written: list[str] = []
    if own is not None:
        written = own.filter(~np.isnan(values)).unique(maintain_order=True)[:1000].to_list()
    units = {text: one for text in written if text and (one := parse_unit(text)) and one.kind in kinds}
    if not (some := next(iter(units.values()), usual)):  # any of them tells the column's kind
        raise TraceError(f"the file does not say what unit {title} is in; {remedy}")
    if own is None:
        return Quantities(np.multiply(values, some.scale, out=values), some.kind, note, True)

    scales = {text: other.scale for text, other in units.items() if other.kind == some.kind}
    if usual and usual.kind == some.kind:
        scales |= {"": usual.scale, "%": usual.scale / 100}
    scale = floats(own.fill_null("").replace_strict(scales, default=None, return_dtype=pl.Float64))
    note = "Each row gives its own unit." if units else note
    return Quantities(np.where(values == 0, 0, values * scale), some.kind, note, False)


def _decimal_mark(table: Table, index: int, number: pl.Series, fits: dict[str, pl.Series]) -> str:
    point, comma = int(fits["."].sum()), int(fits[","].sum())
    doubtful = number.filter(fits["."] & number.str.contains("[.,]"))
    if point != comma or doubtful.is_empty():
        return "." if point >= comma else ","
    # Every cell reads both ways, as 1,234 does. The rest of the file may show that its mark is a decimal one.
    mark = "," if "," in doubtful[0] else "."
    all_have_one = len(doubtful) == number.count()  # 600 beside 3.600 is no sign of three decimals
    if table.marks == mark or (table.marks == ";" and all_have_one) or (not table.marks and mark == "."):
        return mark
    raise TraceError(
        f"{shown(doubtful[0])} in {table.title(index)} may have a decimal mark or a thousands separator; "
        f"name the decimal mark, as with {setting('decimal', '.')}"
    )
