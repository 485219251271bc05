"""How to read a file: the keys that scenarios and `ebbline trace` share."""

from typing import Annotated, Literal, Self

import webencodings
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from ebbline.checks import shown
from ebbline.quantities import Duration
from ebbline_sdk.schema import File, Section
from ebbline_sdk.traces.labels import parse_unit

Column = str | StrictInt
"""A column's name, or its position from 1."""


def unit_of(*kinds: str, examples: str) -> AfterValidator:
    """A check that text is a unit of one of these kinds."""

    def check(text: str) -> str:
        if not (unit := parse_unit(text)) or unit.kind not in kinds:
            raise ValueError(f"expected a unit such as {examples}, not {shown(text)}")
        return text

    return AfterValidator(check)


def _encoding(name: str) -> str:
    if not webencodings.lookup(name):
        raise ValueError(f"expected an encoding such as 'windows-1252', 'gbk' or 'utf-16', not {shown(name)}")
    return name


class TableOptions(Section):
    """The keys that say which rows of a table are meant, and settle how it is spelt."""

    sheet: Column | None = None
    member: str | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    separator: Literal[",", ";", "|", "tab", "blanks"] | None = None
    header_line: Annotated[StrictInt, Field(ge=0, le=300)] | None = None
    time_column: Column | None = None
    time_unit: Annotated[str, unit_of("time", examples="'s', 'ms' or 'd'")] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    where: dict[str, Annotated[str, BeforeValidator(str)]] = Field(default_factory=dict)


class TraceOptions(TableOptions):
    """The keys that say where a trace is, and what its values mean."""

    trace: File
    column: Column | None = None
    step: Duration | None = None
    unit: Annotated[str, unit_of("rate", "size", examples="'kbit/s', 'MB' or '50 Mbit/s'")] | None = None
    counter: StrictBool | None = None
    scrape: Duration | None = None
    events: StrictBool | None = None
    percent: StrictBool | None = None
    merge: StrictBool = False

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if self.step is not None and self.time_column is not None and not self.events:
            raise ValueError("give the column of times or a step, not both")
        if self.counter and self.events:
            raise ValueError("the values are a running total or events, not both")
        return self
