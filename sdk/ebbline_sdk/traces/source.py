"""Where a trace is, and how to read it: the keys that scenarios and `ebbline trace` share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from ebbline.checks import shown
from ebbline_sdk.schema import Duration, File, Section
from ebbline_sdk.traces.labels import parse_unit
from ebbline_sdk.traces.trace import Trace, TraceError

Column = str | StrictInt
"""A column's name, or its position from 1."""


def unit_of(*kinds: str, examples: str) -> AfterValidator:
    """A check that text is a unit of one of these kinds."""

    def check(text: str) -> str:
        if not (unit := parse_unit(text)) or unit.kind not in kinds:
            raise ValueError(f"expected a unit such as {examples}, not {shown(text)}")
        return text

    return AfterValidator(check)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except TraceError as error:
        raise TraceError(f"{path}: {error}") from None


class TableSource(Section):
    """The keys that say which rows of a table are meant, and settle how it is spelt."""

    time_column: Column | None = None
    time_unit: Annotated[str, unit_of("time", examples="'s', 'ms' or 'd'")] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    where: dict[str, Annotated[str, BeforeValidator(str)]] = Field(default_factory=dict)


class TraceSource(TableSource):
    """A column of rates, volumes or running totals in a file. What the file itself shows may be left out."""

    trace: File
    column: Column | None = None
    step: Duration | None = None
    unit: Annotated[str, unit_of("rate", "size", examples="'kbit/s', 'MB' or '50 Mbit/s'")] | None = None
    counter: StrictBool | None = None

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if self.step is not None and self.time_column is not None:
            raise ValueError("give the column of times or a step, not both")
        return self

    def read(self) -> Trace:
        from ebbline_sdk.traces.reading import read_trace

        with about(self.trace):
            return read_trace(self)

    def read_each(self, columns: Sequence[str]) -> dict[tuple[str, ...], Trace | TraceError]:
        """Every series of a long table, by its values in `columns`, or why that series cannot be used.

        `["column"]` asks for every column of a wide table. The file is read once. What `where` says of
        `columns` is set aside.
        """
        from ebbline_sdk.traces.reading import read_each

        with about(self.trace):
            return read_each(self, columns)
