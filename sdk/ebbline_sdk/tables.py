"""A table of text, which the terminal and the report show alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from ebbline.terminal import printable
from ebbline.units import format_duration, format_rate, format_size

Unit = Literal["bytes", "s", "bps", "share", "number"]
"""A `share` runs from 0 to 1 and is shown in per cent; a `number` has no unit."""


class Amount(str):
    """Text for a table that still knows its exact value, which a spreadsheet is given in its place."""

    value: float
    unit: Unit
    ends: tuple[float, ...]
    """The low and the high end of its interval, if it has one."""

    def __new__(
        cls, text: str, value: float = math.nan, unit: Unit = "number", ends: tuple[float, ...] = ()
    ) -> Self:
        self = super().__new__(cls, text)
        self.value, self.unit, self.ends = value, unit, ends
        return self


def amount(value: float, unit: Unit = "number") -> Amount:
    if math.isnan(value):
        text = "-"
    elif unit == "share":  # 100% is kept for all, and 0% for none
        text = f"{min(max(value, 1e-3), 1 - 1e-3):.1%}" if 1e-9 < value < 1 - 1e-9 else f"{value:.0%}"
    elif unit == "number":
        text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    else:
        text = {"bytes": format_size, "s": format_duration, "bps": format_rate}[unit](value)
    return Amount(text, int(value) if float(value).is_integer() else float(value), unit)


@dataclass(frozen=True)
class Table:
    """Rows of ready-made text. The first column names the row, and the others are set to the right."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def __str__(self) -> str:
        """The table in plain text. Nothing is wrapped or cut, so it reads the same through a pipe."""
        lines = [[printable(cell) for cell in line] for line in (self.columns, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for name, *cells in lines
        ]
        return "\n".join(filter(None, (printable(self.title), *body, printable(self.caption))))


def cut_short(shown: int, count: int) -> str:
    """The caption of a table that shows only the first of `count` rows."""
    return f"The first {shown:,} of {count:,}; --json has them all." if shown < count else ""
