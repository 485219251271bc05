"""The answer in the terms of whoever runs the cell: time over the target, late uploads, and room for devices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ebbline.units import format_size
from ebbline_sdk.cell.growth import MOST_TIMES
from ebbline_sdk.cell.planning import ALLOWANCE
from ebbline_sdk.tables import Amount, Table, amount

UNAIDED = ("no control", "even pace", "fixed cap", "low class")
"""The baselines that need no controller. The cheapest is the best that a site could do without Ebbline."""

FIGURES = ("over_target_s", "excess_bytes", "late_uploads", "late_bytes", "cost_bytes")
"""What a `Side` takes of an episode's figures."""

WORTHWHILE, NOTICEABLE = 0.1, 0.001
"""A policy is worth installing if it saves these shares of the cost without it, and of what the target carries."""


class Side(NamedTuple):
    """How a cell fares under one kind of control.

    Attributes:
        over_target_s: How long its load was above the target, for whatever reason.
        excess_bytes: What the uploads added above the target.
        devices: The most that it could take, or None if that was not worked out.
    """

    name: str
    over_target_s: float
    excess_bytes: float
    late_uploads: float
    late_bytes: float
    cost_bytes: float
    devices: int | None = None

    @classmethod
    def of(cls, name: str, figures: Mapping[str, float], devices: int | None) -> "Side":
        return cls(name, **{key: figures[key] for key in FIGURES}, devices=devices)


@dataclass(frozen=True, kw_only=True)
class Headline:
    """Amounts are for `period`, such as "a day".

    Attributes:
        others: What could be done without Ebbline.
        background_over_s: How long the background alone was above the target.
        target_bytes: What the cell would carry if it were always at its target.
    """

    ours: Side
    others: list[Side]
    period: str = "a day"
    subject: str = "the cell"
    background_over_s: float
    uploads: float
    offered_bytes: float
    target_bytes: float
    devices: int = 0

    @property
    def without(self) -> Side:
        return min(self.others, key=lambda side: side.cost_bytes)

    @property
    def lateness(self) -> str:
        """A warning if more uploads or more bytes are late than would be without Ebbline."""
        ours, rises = self.ours, f"Lateness rises with {self.ours.name}"
        best = min(self.others, key=lambda side: (side.late_uploads, side.cost_bytes))
        if (count := _count(ours.late_uploads)).value > (fewer := _count(best.late_uploads)).value:
            return f"{rises}: late uploads number {count} {self.period}, against {fewer} with {best.name}."
        best = min(self.others, key=lambda side: (side.late_bytes, side.cost_bytes))
        if ours.late_bytes > (1 + ALLOWANCE) * best.late_bytes + 1:
            size, less = format_size(ours.late_bytes), format_size(best.late_bytes)
            return f"{rises}: late bytes come to {size} {self.period}, against {less} with {best.name}."
        return ""

    @property
    def worthwhile(self) -> bool:
        saved_bytes = self.without.cost_bytes - self.ours.cost_bytes
        return saved_bytes > max(WORTHWHILE * self.without.cost_bytes, NOTICEABLE * self.target_bytes)

    @property
    def text(self) -> str:
        ours, without, warnings = self.ours, self.without, [self.lateness] if self.lateness else []
        if not self.worthwhile:
            how = "better" if without.cost_bytes < ours.cost_bytes else "about as well"
            judged = ours.name[:1].upper() + ours.name[1:]
            warnings.append(f"{judged} is not worth installing here: {without.name} does {how}.")
        best_without = f"The best that can be done without Ebbline is {without.name}"
        return " ".join(
            [*warnings, f"With {ours.name}, {self._fares(ours)}.", f"{best_without}: {self._fares(without)}."]
        )

    def table(self) -> Table:
        rows = [
            [
                side.name,
                _count(side.over_target_s / 60),
                amount(side.excess_bytes, "bytes"),
                _count(side.late_uploads),
                amount(side.late_bytes, "bytes"),
                self._more(side),
            ]
            for side in (self.ours, *sorted(self.others, key=lambda side: side.cost_bytes))
        ]
        caption = (
            f"The uploads come to {format_size(self.offered_bytes)} {self.period}. The background alone is over "
            f"the target for {_count(self.background_over_s / 60)} min."
        )
        if self.without.devices is not None:
            caption += (
                f" Devices are added to today's {self.devices:,}, in a simulated sample, until uploads pass the "
                f"target by {ALLOWANCE:.0%} of it on average, or {ALLOWANCE:.0%} of them are late."
            )
        columns = [
            "",
            "minutes over the target",
            "added above it",
            "uploads late",
            "bytes late",
            "more devices",
        ]
        return Table(f"With and without Ebbline, {self.period}", columns, rows, caption)

    def to_json(self) -> dict[str, Any]:
        def side(each: Side) -> dict[str, Any]:
            return each._asdict() | {
                "more_devices": None if each.devices is None else each.devices - self.devices
            }

        return {
            "period": self.period,
            "lateness_rises": bool(self.lateness),
            "worth_installing": self.worthwhile,
            "with": side(self.ours),
            "without": side(self.without),
            "background_over_target_s": self.background_over_s,
            "uploads": self.uploads,
            "devices": self.devices,
        }

    def _fares(self, side: Side) -> str:
        over = f"{self.subject} is over its target for {_count(side.over_target_s / 60)} min {self.period}"
        late = f"{_count(side.late_uploads)} of {_count(self.uploads)} uploads are late"
        if side.devices is None:
            return f"{over}, and {late}"
        more = side.devices - self.devices
        if more < 0:
            return f"{over}, {late}, and it has {-more:,} {_devices(-more)} too many"
        at_least = "at least " * (side.devices == MOST_TIMES * self.devices)
        return f"{over}, {late}, and it could take {at_least}{f'{more:,}' if more else 'no'} more {_devices(more)}"

    def _more(self, side: Side) -> str:
        if side.devices is None:
            return "-"
        more = side.devices - self.devices
        return Amount(f"{more:,}{' or more' * (side.devices == MOST_TIMES * self.devices)}", more)


def side_name(policy: str) -> str:
    """What to call a judged policy. Only the bundled one speaks for Ebbline: any other is the user's choice."""
    return "Ebbline (bundled)" if policy == "bundled" else f"the policy {policy}"


def _devices(count: int) -> str:
    return "device" if count == 1 else "devices"


def _count(value: float) -> Amount:
    """To two figures, or to the whole number. Its value is rounded alike, so that words agree with it."""
    rounded = float(round(value) if value >= 10 else f"{value:.2g}")
    return Amount(f"{rounded:,.10g}", rounded)
