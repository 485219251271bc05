"""What really happened in a cell, by day and by device, beside what simulations of the same uploads give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.cell.policy import load_policy
from ebbline.progress import Name
from ebbline.record.history import OUTCOMES
from ebbline.units import DAY_S, format_duration
from ebbline_sdk.cell.baselines import unaided_rules
from ebbline_sdk.cell.figures import is_over
from ebbline_sdk.cell.growth import Growth
from ebbline_sdk.cell.headline import Headline, Side
from ebbline_sdk.cell.sampling import sampled
from ebbline_sdk.record.days import Days
from ebbline_sdk.record.life import Course, Life
from ebbline_sdk.tables import Table, Unit, amount, cut_short

MOST_MISSED = 100
"""The newest late or abandoned uploads that are listed by name."""

_Columns = dict[str, Floats]
_HEADS: dict[str, tuple[str, Unit]] = {
    "recorded_s": ("recorded", "s"),
    "uploads": ("uploads", "number"),
    "size_bytes": ("size", "bytes"),
    "in_time": ("in time", "number"),
    "late": ("late", "number"),
    "abandoned": ("abandoned", "number"),
    "max_lateness_s": ("latest by", "s"),
    "over_target_s": ("over the target", "s"),
    "simulated_late": ("late with no control (simulated)", "number"),
    "simulated_over_target_s": ("over with no control (simulated)", "s"),
}


@dataclass(frozen=True)
class Review:
    """One cell.

    Attributes:
        work: The slots × rows that each simulation may take. With none, only the facts are given.
    """

    cell: Name
    life: Life
    work: float

    @cached_property
    def simulations(self) -> list[Course]:
        """No control comes first. A rule is left out if its slots would be too long to show how it keeps deadlines."""
        if not (self.work and self.life.can_be_simulated()):
            return []
        life, courses = self.life, list[Course]()
        longest_s = max(life.step_s, np.median(life.episodes.each[0].workload.tolerance_s) / 4)
        for name, rule in self._rules.items():
            factor = life.factor(rule, self.work / 4 if courses else self.work)  # steady senders need less
            if not courses or factor * life.step_s <= longest_s:
                courses.append(life.simulated(name, rule, factor))
        return courses

    @cached_property
    def totals(self) -> dict[str, float]:
        life = self.life
        totals = self._of_slots(np.zeros(len(life.slots.time_s), np.int64), 1)
        totals |= self._of_uploads(np.zeros(len(life.uploads.end_s), np.int64), 1)
        return {key: float(column[0]) for key, column in totals.items()}

    @cached_property
    def headline(self) -> Headline | None:
        if not self.simulations:
            return None
        real, recorded_s = self.life.real, self.totals["recorded_s"]
        days = max(1.0, recorded_s / DAY_S)
        growth = Growth(self.life.episodes)
        best = min(self.simulations, key=lambda course: course.figures()["cost_bytes"])

        def side(name: str, course: Course, policy: Any) -> Side:
            figures = {key: total / days for key, total in course.figures().items()}
            return Side.of(name, figures, growth.most_devices(policy) if policy else None)

        return Headline(
            ours=side(real.name, real, load_policy()),
            others=[
                side(f"{course.name} (simulated)", course, course is best and self._rules[course.name])
                for course in self.simulations
            ],
            period="a day" if recorded_s > DAY_S - 60 else f"in the {format_duration(recorded_s)} recorded",
            background_over_s=float(real.slot_s @ is_over(real.background_bps, real.limit_bps)) / days,
            uploads=self.totals["uploads"] / days,
            offered_bytes=self.totals["size_bytes"] / days,
            target_bytes=float(real.slot_s @ real.target_bps) / 8 / days,
            devices=len(self.life.links_bps),
        )

    @property
    def answer(self) -> str:
        totals = self.totals
        counts = [f"{totals[outcome]:,.0f} {outcome.replace('_', ' ')}" for outcome in OUTCOMES]
        ended = f"Uploads that ended: {', '.join(counts)}." if totals["uploads"] else "No upload ended in it."
        if self.headline:
            return f"{self.headline.text} {ended}"
        if not totals["recorded_s"]:
            return f"The record has no load for this cell, so its uploads were not planned. {ended}"
        over, recorded = (format_duration(totals[key]) for key in ("over_target_s", "recorded_s"))
        return f"The cell was over its target for {over} of the {recorded} recorded. {ended}"

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.calendar.are_dates:
            notes.append(f"Days begin at midnight, UTC{self.calendar.offset_s / 3600:+g}.")
        if waiting := len(self.life.history.waiting.end_s):
            notes.append(
                f"Uploads that still wait, and are in the load but not yet in the counts: {waiting:,}."
            )
        if not self.simulations:
            return notes
        slots = dict.fromkeys(format_duration(course.step_s) for course in self.simulations)
        notes.append(
            "Ebbline's load and lateness are measured. The rest is simulated: the same uploads on the recorded "
            f"background, with steady links, in slots of {' or '.join(slots)}. Room for more devices is simulated "
            "for Ebbline too, with the bundled policy."
        )
        if left_out := len(self.life.uploads.end_s) - len(self.simulations[0].uploads):
            notes.append(f"Uploads that began while no load was coming, and are not simulated: {left_out:,}.")
        if self.totals["abandoned"]:
            notes.append(
                "An abandoned upload is simulated with the bytes that it sent. If it was overdue, the first table "
                "counts it as late."
            )
        if not (self.life.uploads.link_bps > 0).all():
            notes.append("Where no link was recorded, it is taken as the best rate that an upload reached.")
        return notes

    @cached_property
    def calendar(self) -> Days:
        return Days(np.append(self.life.slots.time_s, self.life.uploads.end_s))

    @cached_property
    def days(self) -> tuple[list[str], _Columns]:
        """The days' names, and a column for each figure."""
        names, places = self.calendar.names, self.calendar.places
        columns = self._of_slots(places(self.life.slots.time_s), len(names))
        columns |= self._of_uploads(places(self.life.uploads.end_s), len(names))
        for course in self.simulations[:1]:
            columns["simulated_over_target_s"] = _sums(
                places(course.time_s), course.over_target_s, len(names)
            )
        return names, columns

    @cached_property
    def devices(self) -> tuple[list[Name], _Columns]:
        """As `days`, with the devices that missed most first."""
        indices, device = np.unique(self.life.uploads.device, return_inverse=True)
        columns = self._of_uploads(device, len(indices))
        order = np.lexsort((-columns["size_bytes"], columns["in_time"] - columns["uploads"]))
        names = [self.life.history.names[index] for index in indices[order].tolist()]
        return names, {key: column[order] for key, column in columns.items()}

    def missed(self) -> list[dict[str, Any]]:
        uploads, names = self.life.uploads, self.life.history.names
        missed = np.flatnonzero(uploads.outcome != OUTCOMES.index("in_time"))
        return [
            {"device": names[uploads.device[at]], "content": names[uploads.content[at]]}
            | {"outcome": OUTCOMES[uploads.outcome[at]]}
            | {key: float(getattr(uploads, key)[at]) for key in ("size_bytes", "start_s", "due_s", "end_s")}
            for at in missed[np.argsort(-uploads.end_s[missed])[:MOST_MISSED]]
        ]

    def tables(self, most: int) -> list[Table]:
        """By day, by device and the uploads that were missed, with at most `most` rows of the last two."""
        devices, columns = self.devices
        missed = [
            [
                str(upload["device"]),
                str(upload["content"]),
                amount(upload["size_bytes"], "bytes"),
                self.calendar.when(upload["due_s"]),
                upload["outcome"],
                amount(upload["end_s"] - upload["due_s"], "s") if upload["outcome"] == "late" else "-",
            ]
            for upload in self.missed()[:most]
        ]
        tables = [
            figures_table("By day", *self.days),
            figures_table("By device, those that missed most first", devices, columns, most),
            Table(
                "The newest uploads that were missed",
                ["device", "upload", "size", "due", "ended", "late by"],
                missed,
            ),
        ]
        return [table for table in tables if table.rows]

    def to_json(self) -> dict[str, Any]:
        def rows(key: str, names: list[Any], columns: _Columns) -> list[dict[str, Any]]:
            return [
                {key: name} | _plain({k: c[at] for k, c in columns.items()}) for at, name in enumerate(names)
            ]

        return {
            "cell": self.cell,
            "answer": self.answer,
            "headline": self.headline.to_json() if self.headline else None,
            **_plain(self.totals),
            "waiting": len(self.life.history.waiting.end_s),
            "days": rows("day", *self.days),
            "devices": rows("device", *self.devices),
            "missed": self.missed(),
            "notes": self.notes,
        }

    @cached_property
    def _rules(self) -> dict[str, Any]:
        """The fixed cap is the best in hindsight. A low class needs a box in the path, as a shaper does."""
        episodes = self.life.episodes
        rules = unaided_rules(sampled(episodes))
        if episodes.site.enforces != "yield":
            rules.pop("low class", None)
        return rules

    def _of_slots(self, group: Ints, count: int) -> _Columns:
        real = self.life.real
        return {
            "recorded_s": _sums(group, real.slot_s, count),
            "over_target_s": _sums(group, real.over_target_s, count),
        }

    def _of_uploads(self, group: Ints, count: int) -> _Columns:
        uploads = self.life.uploads
        columns = {"uploads": np.ones(len(group)), "size_bytes": uploads.size_bytes}
        columns |= {outcome: uploads.outcome == index for index, outcome in enumerate(OUTCOMES)}
        columns = {key: _sums(group, column, count) for key, column in columns.items()}
        columns["max_lateness_s"] = np.zeros(count)
        np.maximum.at(
            columns["max_lateness_s"], group, np.abs(uploads.end_s - uploads.due_s) * self.life.real.late
        )
        for course in self.simulations[:1]:
            columns["simulated_late"] = _sums(group[course.uploads], course.late, count)
        return columns


def figures_table(title: str, names: list[Any], columns: _Columns, most: int | None = None) -> Table:
    keys = [key for key in _HEADS if key in columns]
    rows = [
        [str(name), *(amount(columns[key][at], _HEADS[key][1]) for key in keys)]
        for at, name in enumerate(names[:most])
    ]
    return Table(title, ["", *(_HEADS[key][0] for key in keys)], rows, cut_short(len(rows), len(names)))


def _sums(group: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(group, values, count).astype(float)


def _plain(figures: dict[str, Any]) -> dict[str, float]:
    """Counts as integers."""
    return {key: int(value) if _HEADS[key][1] == "number" else float(value) for key, value in figures.items()}
