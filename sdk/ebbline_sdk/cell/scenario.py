"""A cell scenario: the cell, its background, the uploads that can wait, and how the site falls short."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from ebbline.errors import UnitError
from ebbline.quantities import Duration, Size
from ebbline.units import format_duration, parse_rate
from ebbline_sdk.schema import ScenarioError, Section
from ebbline_sdk.traces import Slots, Trace, TraceSource, Uploads, UploadSource

MAX_SLOTS = 3_000_000
"""Slots in one episode: a month of seconds."""

_READ_FROM = {"trace": {"background"}, "measured": {"background", "slot_s"}, "logged": {"uploads"}}
"""What a scenario keeps of its files, and the fields that each depends on."""

Share = Annotated[float, Field(ge=0, lt=1)]


class Relative(NamedTuple):
    """A rate as `amount` times `of`: bit/s, the target, or the background's mean or a percentile of it."""

    amount: float
    of: str


def _rate_or(pattern: str, example: str) -> BeforeValidator:
    def parse(text: object) -> Relative:
        match = isinstance(text, str) and re.fullmatch(rf"(?:(\d*\.?\d+) *[x×*] *)?({pattern})", text)
        if match and (amount := float(match[1] or 1)):
            return Relative(amount, match[2])
        try:
            if rate_bps := parse_rate(text):
                return Relative(rate_bps, "bit/s")
        except UnitError:
            pass
        raise UnitError(f"expected a rate above zero such as '32 Mbit/s', or {example}, not {text!r}")

    return BeforeValidator(parse)


RateOfTarget = Annotated[Relative, _rate_or("target", "'0.1 x target'")]
RateOfLoad = Annotated[Relative, _rate_or(r"mean|p100|p\d\d?", "'p80' or '1.2 x mean' of the background")]


class Links(Section):
    """How a class's links, or a log's, fall short."""

    fading: Share = 0.0
    outage: Duration | None = None
    outage_every: Duration | None = None
    """Each link is down for `outage`, at a random point of every `outage_every`."""

    @model_validator(mode="after")
    def _outages_fit(self) -> Self:
        if (self.outage or self.outage_every) and not 0 < (self.outage or 0) < (self.outage_every or 0):
            raise ValueError("expected both outage and a longer outage_every, such as '10 min' and '2 h'")
        return self


class Traffic(Links):
    """UEs that each make one content every `every`, due `tolerance` later."""

    name: str
    ues: int = Field(ge=1, le=100_000)
    size: Size | None = None
    share: float | None = Field(default=None, gt=0)
    """In place of `size`: the share of the target that this class offers on average."""
    every: Duration
    tolerance: Duration
    link: RateOfTarget
    spread: Share = 0.0
    start: Literal["spread", "together"] = "spread"
    arrivals: Literal["periodic", "random"] = "periodic"

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.size is None) == (self.share is None):
            raise ValueError("expected either size, such as '7.1 MB', or share, such as 0.1 of the target")
        return self


class UploadLog(UploadSource, Links):
    """A log of real uploads, in place of traffic classes."""

    link: RateOfTarget | None = None
    """Every device's link, where the log has no column for it."""
    in_background: bool = False
    """Whether the measured load already includes these uploads, which are then taken out of it."""


class Synthetic(Section):
    """A made-up background. Its noise, drift and bursts are in proportion to the level of the moment."""

    mean: RateOfTarget
    daily: Share = 0.5
    """How far the cycle swings either side of the mean."""
    period: Duration = 86400.0
    plateau: float = Field(default=1.0, gt=0)
    """Above 1, the day is a long plateau and the night a short trough. Below 1, the night is the longer."""
    start: Literal["any", "night"] = "any"
    noise: float = Field(default=0.2, ge=0, le=2)
    """The deviation of its logarithm from slot to slot; `drift` is the same over tens of slots."""
    drift: float = Field(default=0.15, ge=0, le=2)
    bursts: Share = 0.02
    """The chance that a burst starts in a slot."""
    burst_size: float = Field(default=0.5, ge=0)
    burst_slots: float = Field(default=3.0, ge=1)
    spells: Share = 0.0
    """The share of the time spent in busy spells, when a heavy user comes and goes on top of all that."""
    spell_size: float = Field(default=2.0, ge=0)
    """In multiples of `mean`, which leaves the spells out."""
    spell_slots: float = Field(default=60.0, ge=1)
    weekend: float = Field(default=1.0, ge=0)
    """How high the cycle rises in two periods of every seven, beside the other five."""
    days: float = Field(default=0.0, ge=0, le=2)
    """The deviation of the logarithm of that rise, from one period to the next."""
    shifts: Share = 0.0
    """The chance, in each period, that the whole level moves for good, typically by a third."""
    spikes: Share = 0.0
    """The chance of a spike in a slot. Its height is heavy-tailed, from `spike_size` times the level upwards."""
    spike_size: float = Field(default=2.0, ge=0)
    ragged: float = Field(default=0.0, ge=0, le=2)
    """The deviation of the logarithm of the cycle from a smooth wave. Every period has the same bumps and ramps."""
    jobs: float = Field(default=0.0, ge=0)
    """The size, in multiples of `mean`, of jobs that run at the same minutes of every hour."""
    steady: Share = 0.0
    """The share of `mean` that never changes."""


class Site(Section):
    """The ways in which a real site falls short of the simulator's ideal."""

    grant_use: float = Field(default=1.0, gt=0, le=1)
    """The share of a grant that devices send."""
    reports_managed: bool = True
    lost_replies: Share = 0.0
    """The share of plans that never arrive. The laxity rule then answers, as it does in a `Client`."""
    load_window: Duration | None = None
    load_every: Duration | None = None
    """With these two the load is a mean over a window, sampled now and then, and `managed_bps` is not given."""
    enforces: Literal["rate", "qos", "yield"] = "rate"


class CellScenario(Section):
    kind: Literal["cell"]
    name: str
    slot_s: Duration = Field(alias="slot")
    duration_s: Duration = Field(alias="duration")
    capacity: RateOfLoad
    target: RateOfLoad
    late_weight: float = Field(default=2.0, ge=0)
    background: TraceSource | None = None
    synthetic: Synthetic | None = None
    family: bool = False
    """Whether each episode draws a background and traffic of its own from a wide family."""
    traffic: tuple[Traffic, ...] = ()
    uploads: UploadLog | None = None
    site: Site = Site()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum((bool(self.traffic), self.uploads is not None, self.family)) != 1:
            raise ValueError("expected exactly one of [[traffic]], [uploads] and family = true")
        if sum((self.background is not None, self.synthetic is not None, self.family)) > 1:
            raise ValueError("expected at most one of [background], [synthetic] and family = true")
        for key, rate in (("capacity", self.capacity), ("target", self.target)):
            if rate.of != "bit/s" and self.background is None:
                raise ValueError(f"{key}: expected a rate, since there is no [background] to relate it to")
        if not 1 <= self.duration_s / self.slot_s <= MAX_SLOTS:
            raise ValueError(
                f"duration: expected from 1 to {MAX_SLOTS:,} slots of {format_duration(self.slot_s)}"
            )
        names = [traffic.name for traffic in self.traffic]
        for place, traffic in enumerate(self.traffic, 1):
            if traffic.tolerance > self.duration_s:
                raise ValueError(f"traffic[{place}].tolerance: expected at most the duration")
            if names.index(traffic.name) + 1 != place:
                raise ValueError(
                    f"traffic[{place}].name: expected a name of its own, not {traffic.name!r} again"
                )
        return self

    def changed(self, **fields: Any) -> Self:
        """A copy with other values, given as the attributes hold them. It reads no file twice."""
        kept = {name: getattr(self, name) for name in type(self).model_fields}
        if unknown := fields.keys() - kept.keys():
            raise TypeError(f"a scenario has no field {', '.join(sorted(unknown))}")
        copy = self.model_construct(**{**kept, **fields})
        for cached, sources in _READ_FROM.items():
            if cached in self.__dict__ and not sources & fields.keys():
                copy.__dict__[cached] = self.__dict__[cached]
        return copy

    def with_trace(self, trace: Trace) -> Self:
        """A copy whose background is `trace`, so that it needs no file."""
        copy = self.changed(background=self.background)  # forgets what was read
        copy.__dict__["trace"] = trace
        return copy

    def with_measured(self, measured: Slots) -> Self:
        """A copy with this background, slot by slot, and the same capacity and target."""
        capacity, target = Relative(self.capacity_bps, "bit/s"), Relative(self.target_bps, "bit/s")
        copy = self.changed(capacity=capacity, target=target)
        copy.__dict__["measured"] = measured
        return copy

    @cached_property
    def trace(self) -> Trace | None:
        return self.background.read() if self.background else None

    @cached_property
    def measured(self) -> Slots | None:
        """The background's trace, slot by slot."""
        return self.trace.slots(self.slot_s) if self.trace else None

    @cached_property
    def logged(self) -> Uploads | None:
        return self.uploads.read() if self.uploads else None

    @property
    def slots(self) -> int:
        """The slots of one episode. A trace that is shorter than the duration makes one shorter episode."""
        slots = round(self.duration_s / self.slot_s)
        return slots if self.measured is None else min(slots, len(self.measured.rate_bps))

    @cached_property
    def capacity_bps(self) -> float:
        return self.rate_bps(self.capacity)

    @cached_property
    def target_bps(self) -> float:
        return min(self.rate_bps(self.target), self.capacity_bps)

    def rate_bps(self, rate: Relative) -> float:
        amount, of = rate
        if of in ("bit/s", "target"):
            return amount * (self.target_bps if of == "target" else 1.0)
        assert self.measured is not None, "checked on loading"
        load_bps = self.measured.rate_bps[~self.measured.gaps]
        if not (
            level_bps := float(load_bps.mean() if of == "mean" else np.percentile(load_bps, int(of[1:])))
        ):
            raise ScenarioError(f"{self.name}: the background's {of} is zero; give a rate in its place")
        return amount * level_bps
