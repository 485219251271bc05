"""A handset scenario: the transfers, what they cost, and where the links come from."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ebbline.arrays import Floats
from ebbline.handset.table import Costs
from ebbline.quantities import Duration, Size
from ebbline.units import DAY_S, format_duration
from ebbline_sdk.handset.life import Budget, Routine, Traffic
from ebbline_sdk.handset.logbook import Log, read_log
from ebbline_sdk.handset.synthetic import Synthetic
from ebbline_sdk.handset.zones import Zones
from ebbline_sdk.schema import File, Section
from ebbline_sdk.traces import Trace, TraceSource

MAX_DEADLINE_SLOTS = 100_000
"""Slots in a deadline. A simulation asks the policy in each of them."""

MAX_LIFE_SLOTS = 1_000_000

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
    sizes_bytes: list[Size] = Field(alias="sizes", default_factory=list)
    deadlines_s: list[Duration] = Field(alias="deadlines", default_factory=list)
    """Where the transfers are `traffic` or a log's files, these two are filled in from those."""
    traffic: tuple[Traffic, ...] = ()
    log: File | None = None
    duration_s: Duration = Field(alias="duration", default=28 * DAY_S)
    budget: Budget | None = None
    cellular_metered: bool = True
    transfers: int = Field(default=1, ge=1, le=MAX_TRANSFERS)
    hide_unused: bool = False
    price: Price
    penalty: Penalty
    span: Span | None = None
    zones: Zones | None = None
    synthetic: Synthetic | None = None
    routine: Routine | None = None
    cellular: TraceSource | None = None
    wifi: TraceSource | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [key for key in ("zones", "synthetic", "routine", "cellular", "wifi") if getattr(self, key)]
        from_log = self.log and not given
        if not from_log and given not in (["zones"], ["synthetic"], ["routine"], ["cellular", "wifi"]):
            raise ValueError(
                "the links need a log, [zones], [synthetic], [routine], or both [cellular] and [wifi]"
            )
        listed = {"sizes_bytes", "deadlines_s"} & self.model_fields_set
        if self.traffic and listed:
            raise ValueError("give sizes and deadlines, or traffic, but not both")
        if self.lives:
            self._list_transfers()
        if not (self.sizes_bytes and self.deadlines_s):
            raise ValueError("the transfers need sizes and deadlines, or traffic, or a log that has files")
        if (self.budget and not self.lives) or (self.lives and self.transfers > 1):
            raise ValueError(
                "budget goes with traffic or a log's files, and transfers with sizes and deadlines"
            )
        if self.lives and not self.recorded and not 1 <= self.slots(self.duration_s) <= MAX_LIFE_SLOTS:
            raise ValueError(f"duration must be from 1 to {MAX_LIFE_SLOTS:,} slots")
        if self.budget and not self.slots(self.budget.period):
            raise ValueError("the budget's period must be at least one slot")
        for deadline_s in (*self.deadlines_s, self.longest_s):
            if not 1 <= self.slots(deadline_s) <= MAX_DEADLINE_SLOTS:
                raise ValueError(
                    f"a deadline of {format_duration(deadline_s)} must be from 1 to {MAX_DEADLINE_SLOTS:,} "
                    f"slots of {format_duration(self.slot_s)}"
                )
        sizes_bytes = [*self.sizes_bytes, self.largest_bytes, self.data_unit_bytes]
        if min(sizes_bytes) < 1 or max(sizes_bytes) > 1e15:
            raise ValueError("sizes and data_unit must be from 1 B to 1000 TB")
        return self

    def _list_transfers(self) -> None:
        for traffic in self.traffic:
            self.sizes_bytes.extend(traffic.sizes)
            self.deadlines_s.extend(traffic.deadlines)
        if not self.traffic and len(self.files):
            typical = np.quantile(self.files[:, 1:3], [0.1, 0.5, 0.9, 1], axis=0, method="lower")
            sizes, deadlines = typical.T.tolist()
            self.sizes_bytes.extend(sizes)
            self.deadlines_s.extend(map(self.deadline_of, deadlines))

    @property
    def lives(self) -> bool:
        """Whether transfers arrive as time goes by, and not a journey at a time."""
        return bool(self.traffic) or (self.log is not None and "sizes_bytes" not in self.model_fields_set)

    @property
    def recorded(self) -> bool:
        """Whether the links were measured, and not drawn from a model."""
        return not (self.zones or self.synthetic or self.routine)

    @cached_property
    def logged(self) -> Log:
        assert self.log
        return read_log(self.log)

    @property
    def files(self) -> Floats:
        """The log's files, less the empty ones."""
        return np.asarray(self.logged.files[self.logged.files[:, 1] >= 1])

    def without_budget(self) -> Self:
        """For training and tuning: it is the guard that keeps a budget, and a table knows none."""
        return self.model_copy(update={"budget": None})

    def traces(self) -> tuple[Trace, Trace]:
        """The recorded cellular and Wi-Fi rates."""
        if self.cellular and self.wifi:
            return self.cellular.read(), self.wifi.read()
        return self.logged.traces(self.slot_s)

    def deadline_of(self, within_s: float) -> float:
        """A logged deadline, brought within what the slot can hold."""
        return min(max(within_s, self.slot_s), MAX_DEADLINE_SLOTS * self.slot_s)

    def daily_bytes(self, up_to_bytes: float) -> float:
        """What the transfers of at most this size come to in a day."""
        if self.traffic or not self.lives:
            means = (
                sum(size for size in t.sizes if size <= up_to_bytes) / len(t.sizes) / t.every
                for t in self.traffic
            )
            return DAY_S * sum(means)
        time_s, sizes = self.files[:, :2].T
        return float(sizes[sizes <= up_to_bytes].sum() / max(np.ptp(time_s) / DAY_S, 1.0))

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
            (price.cellular if self.cellular_metered else price.wifi) / unit,
            price.wifi / unit,
            penalty.miss,
            penalty.linear / unit,
            penalty.quadratic / unit**2,
        )
