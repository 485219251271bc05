"""A handset scenario: the transfers, what they cost, and where the links come from."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ebbline.handset.table import Costs
from ebbline.units import format_duration
from ebbline_sdk.handset.synthetic import Synthetic
from ebbline_sdk.handset.zones import Zones
from ebbline_sdk.schema import Duration, Section, Size
from ebbline_sdk.traces import TraceSource

MAX_DEADLINE_SLOTS = 100_000
"""Slots in a deadline. A simulation asks the policy in each of them."""

MAX_TRANSFERS = 100
"""Transfers in one journey."""


class Price(Section):
    """What one data unit costs on each link."""

    cellular: float = Field(ge=0, le=1e9)
    wifi: float = Field(ge=0)

    @model_validator(mode="after")
    def _wifi_is_no_dearer(self) -> Self:
        if self.wifi > self.cellular:
            raise ValueError("wifi costs more than cellular; offloading needs it to cost the same or less")
        return self


class Penalty(Section):
    """What a missed deadline costs: miss + linear·k + quadratic·k², for k data units left."""

    miss: float = Field(default=0.0, ge=0, le=1e12)
    linear: float = Field(default=0.0, ge=0, le=1e12)
    quadratic: float = Field(default=0.0, ge=0, le=1e12)


class Span(Section):
    """How far a trained table reaches, where that is beyond the scenario's own transfers."""

    size: Size
    deadline: Duration


class HandsetScenario(Section):
    """The keys are described in docs/handset.md."""

    kind: Literal["handset"]
    name: str
    slot_s: Duration = Field(alias="slot")
    data_unit_bytes: Size = Field(alias="data_unit")
    sizes_bytes: list[Size] = Field(alias="sizes", min_length=1)
    deadlines_s: list[Duration] = Field(alias="deadlines", min_length=1)
    transfers: int = Field(default=1, ge=1, le=MAX_TRANSFERS)
    hide_unused: bool = False
    price: Price
    penalty: Penalty
    span: Span | None = None
    zones: Zones | None = None
    synthetic: Synthetic | None = None
    cellular: TraceSource | None = None
    wifi: TraceSource | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [key for key in ("zones", "synthetic", "cellular", "wifi") if getattr(self, key)]
        if given not in (["zones"], ["synthetic"], ["cellular", "wifi"]):
            raise ValueError("the links need [zones], or [synthetic], or both [cellular] and [wifi]")
        for deadline_s in (*self.deadlines_s, self.longest_s):
            if not 1 <= self.slots(deadline_s) <= MAX_DEADLINE_SLOTS:
                raise ValueError(
                    f"a deadline of {format_duration(deadline_s)} must be from 1 to {MAX_DEADLINE_SLOTS:,} "
                    f"slots of {format_duration(self.slot_s)}"
                )
        if not all(
            1 <= size <= 1e15 for size in (*self.sizes_bytes, self.largest_bytes, self.data_unit_bytes)
        ):
            raise ValueError("sizes and data_unit must be from 1 B to 1000 TB")
        return self

    def slots(self, time_s: float) -> int:
        """The whole slots in `time_s`."""
        return int(min(time_s / self.slot_s + 1e-9, 1e18))

    @property
    def largest_bytes(self) -> float:
        """The most that a table for this scenario must hold."""
        return max(self.transfers * max(self.sizes_bytes), self.span.size if self.span else 0.0)

    @property
    def longest_s(self) -> float:
        return max(*self.deadlines_s, self.span.deadline if self.span else 0.0)

    @property
    def costs(self) -> Costs:
        """The prices and penalties, for each byte."""
        unit, price, penalty = self.data_unit_bytes, self.price, self.penalty
        return Costs(
            price.cellular / unit,
            price.wifi / unit,
            penalty.miss,
            penalty.linear / unit,
            penalty.quadratic / unit**2,
        )
