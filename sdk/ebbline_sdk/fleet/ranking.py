"""What a fleet's evaluation finds: who wins on how many cells, and which cells would gain most."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ebbline.arrays import Floats
from ebbline.terminal import printable
from ebbline.units import DAY_S, format_size
from ebbline_sdk.cell.headline import UNAIDED, Headline, Side, side_name
from ebbline_sdk.tables import Table, amount, cut_short

JSON_FORMAT = 1
FIGURES = ("cost_bytes", "excess_bytes", "late_bytes")
KEPT = (*FIGURES, "over_target_s", "background_over_target_s", "uploads", "late_uploads", "offered_bytes")
"""What is kept of each cell's comparison, as means over its episodes."""

_TIE = 1e-3  # costs this close are the same: a share of the larger, and at least a byte
_SHOWN_IN_TERMINAL = 15


@dataclass(frozen=True, repr=False)
class Ranking:
    """Every cell's results. Amounts are scaled to a day, since a short trace has a shorter episode."""

    scenario: str
    cells: Mapping[str, Mapping[str, Any]]
    skipped: Mapping[str, str]

    def named(self, *roles: str) -> list[str]:
        """The names of the results that are a `policy`, a `baseline` or the `bound`."""
        results = next(iter(self.cells.values()))["results"]
        return [name for name, result in results.items() if result["role"] in roles]

    def daily(self, name: str, figure: str = "cost_bytes") -> Floats:
        """One result's figure in each cell, scaled to a day."""
        cells = self.cells.values()
        return np.array([cell["results"][name][figure] * DAY_S / cell["episode_s"] for cell in cells])

    @cached_property
    def policy(self) -> str:
        """The judged policy that costs the fleet least."""
        return min(self.named("policy"), key=lambda name: self.daily(name).sum())

    @cached_property
    def uncontrolled(self) -> str:
        return str(next(iter(self.cells.values()))["uncontrolled"])

    @cached_property
    def gain_bytes(self) -> Floats:
        """For each cell, the cost a day with no control less the cost with `policy`."""
        return self.daily(self.uncontrolled) - self.daily(self.policy)

    @cached_property
    def order(self) -> list[int]:
        """The cells' places, from the largest gain down."""
        return list(np.argsort(-self.gain_bytes, kind="stable"))

    def record(self, name: str, against: str) -> dict[str, int]:
        """On how many cells one result costs less than another, the same, and more."""
        ours, theirs = self.daily(name), self.daily(against)
        margin = np.maximum(_TIE * np.maximum(ours, theirs), 1.0)
        won, lost = int((ours < theirs - margin).sum()), int((ours > theirs + margin).sum())
        return {"won": won, "tied": len(ours) - won - lost, "lost": lost}

    @cached_property
    def headline(self) -> Headline:
        """The average cell."""
        unaided = [name for name in self.named("baseline") if name in (self.uncontrolled, *UNAIDED)]
        means = {
            name: {key: float(self.daily(name, key).mean()) for key in KEPT}
            for name in (self.policy, *unaided)
        }
        ours = means[self.policy]
        return Headline(
            ours=Side.of(side_name(self.policy), ours, None),
            others=[Side.of(name, means[name], None) for name in unaided],
            subject="the average cell",
            background_over_s=ours["background_over_target_s"],
            uploads=ours["uploads"],
            offered_bytes=ours["offered_bytes"],
            target_bytes=float(np.mean([cell["target_bps"] for cell in self.cells.values()])) * DAY_S / 8,
        )

    @property
    def answer(self) -> str:
        before, after = self.daily(self.uncontrolled).sum(), self.daily(self.policy).sum()
        rival = min(self.named("baseline"), key=lambda name: self.daily(name).sum())
        record = self.record(self.policy, rival)
        return (
            f"{self.headline.text} "
            f"Over the {len(self.cells):,} cells of {self.scenario}, {self.policy} costs "
            f"{format_size(after)} a day, against {format_size(before)} with no control. It beats {rival}, "
            f"the best baseline, on {record['won']:,} of them and loses on {record['lost']:,}."
        )

    @property
    def notes(self) -> list[str]:
        notes = ["A cell's cost is its excess over its own target plus its weighted late bytes."]
        if short := sum(not cell["held_out"] for cell in self.cells.values()):
            notes.append(
                f"Cells too short to hold a quarter back: {short:,}. "
                "There the tuned rule was tuned on part of the time that judges it."
            )
        if over := sum(cell["over_capacity"] for cell in self.cells.values()):
            notes.append(
                f"Cells whose measured load passes the scenario's capacity, and is cut to it: {over:,}. "
                'A capacity such as "2 x p100" suits cells of any size.'
            )
        return notes

    def totals(self) -> Table:
        rows = [
            [name, *(amount(self.daily(name, figure).sum(), "bytes") for figure in FIGURES)]
            for name in self.named("policy", "baseline")
        ]
        rows += [[name, amount(self.daily(name).sum(), "bytes"), "-", "-"] for name in self.named("bound")]
        return Table("The whole fleet, per day", ["", "cost", "excess", "late"], rows)

    def records(self) -> Table:
        rows = [
            [
                f"{name} against {other}",
                *(f"{count / len(self.cells):.1%}" for count in self.record(name, other).values()),
            ]
            for name in self.named("policy")
            for other in self.named("baseline")
        ]
        caption = f"By mean cost on the same episodes. A tie is within {_TIE:.1%}."
        return Table("Share of cells", ["", "won", "tied", "lost"], rows, caption)

    def gains(self, most: int) -> Table:
        names, cells = list(self.cells), list(self.cells.values())
        before, after = self.daily(self.uncontrolled), self.daily(self.policy)
        best_rule = np.min([self.daily(name) for name in self.named("baseline")], axis=0)
        rows = [
            [
                names[at],
                *(amount(sizes[at], "bytes") for sizes in (self.gain_bytes, before, after, best_rule)),
                *(amount(cells[at][key], "bps") for key in ("mean_load_bps", "target_bps")),
            ]
            for at in self.order[:most]
        ]
        columns = ["cell", "gain", self.uncontrolled, self.policy, "best baseline", "mean load", "target"]
        return Table("Cells by what they would gain, per day", columns, rows, cut_short(most, len(names)))

    def skips(self, most: int) -> list[Table]:
        rows = [list(item) for item in self.skipped.items()]
        return [Table("Skipped", ["cell", "why"], rows[:most], cut_short(most, len(rows)))] if rows else []

    def to_json(self) -> dict[str, Any]:
        names, cells = list(self.cells), list(self.cells.values())
        kept = ("target_bps", "mean_load_bps", "episode_s", "held_out", "over_capacity", "results")
        return {
            "format": JSON_FORMAT,
            "kind": "fleet",
            "scenario": self.scenario,
            "answer": self.answer,
            "headline": self.headline.to_json(),
            "policy": self.policy,
            "records": {
                name: {other: self.record(name, other) for other in self.named("baseline")}
                for name in self.named("policy")
            },
            "cells": [
                {"cell": names[at], "gain_bytes_per_day": float(self.gain_bytes[at])}
                | {key: cells[at][key] for key in kept}
                for at in self.order
            ],
            "skipped": dict(self.skipped),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        tables = [
            self.totals(),
            self.records(),
            self.gains(_SHOWN_IN_TERMINAL),
            *self.skips(_SHOWN_IN_TERMINAL),
        ]
        return "\n\n".join([printable(self.answer), *map(str, tables), "\n".join(self.notes)])
