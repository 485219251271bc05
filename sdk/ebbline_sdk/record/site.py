"""A whole record's report: a summary of its cells, and a review of each of the busiest."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ebbline.files import StrPath
from ebbline.record.cells import read_cells
from ebbline.record.history import OUTCOMES
from ebbline.terminal import printable
from ebbline_sdk.record.life import Life
from ebbline_sdk.record.review import Review, figures_table
from ebbline_sdk.tables import Table

JSON_FORMAT = 1

MOST_REVIEWED = 4
"""Cells that are simulated and shown in full, unless others are named."""

_WORK = 1.2e8  # slots × rows for each rule, over all cells: about ten seconds
_SHOWN_IN_TERMINAL = 10


class SiteReport:
    """`reviews` has every cell, the busiest first, and `shown` those that are given in full."""

    def __init__(self, path: StrPath, cells: Sequence[str] = ()) -> None:
        histories = read_cells(path, cells)
        names = sorted(
            histories,
            key=lambda name: (
                not len(histories[name].slots.time_s),
                -histories[name].uploads.size_bytes.sum(),
            ),
        )
        count = len(names) if cells else min(len(names), MOST_REVIEWED)
        self.reviews = [
            Review(name, Life(histories[name]), _WORK / count if place < count else 0.0)
            for place, name in enumerate(names)
        ]
        self.shown = self.reviews[:count]

    @cached_property
    def ended(self) -> dict[str, int]:
        return {outcome: sum(int(review.totals[outcome]) for review in self.reviews) for outcome in OUTCOMES}

    @property
    def answer(self) -> str:
        """For several cells, any bad news in one of them comes first."""
        if len(self.reviews) == 1:
            return self.reviews[0].answer
        headlines = {review.cell: review.headline for review in self.shown if review.headline}
        later = [str(cell) for cell, headline in headlines.items() if headline.lateness]
        needless = [str(cell) for cell, headline in headlines.items() if not headline.worthwhile]
        counts = ", ".join(f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in self.ended.items())
        sentences = []
        if later:
            sentences.append(f"Lateness rises with Ebbline in {', '.join(later)}.")
        if needless:
            sentences.append(f"Ebbline is not worth installing in {', '.join(needless)}.")
        sentences.append(f"Uploads that ended in all {len(self.reviews):,} cells: {counts}.")
        if len(self.shown) < len(self.reviews):
            sentences.append(f"The busiest {len(self.shown)} are shown in full; --cell chooses others.")
        return " ".join(sentences)

    def summary(self, most: int) -> Table:
        keys = [key for key in self.reviews[0].totals if not key.startswith("simulated")]
        columns = {key: np.array([review.totals[key] for review in self.reviews]) for key in keys}
        return figures_table("By cell", [review.cell for review in self.reviews], columns, most)

    def to_json(self) -> dict[str, Any]:
        cells = [review.to_json() for review in self.reviews]
        return {
            "format": JSON_FORMAT,
            "kind": "record",
            "answer": self.answer,
            "ended": self.ended,
            "cells": cells,
        }

    def __str__(self) -> str:
        several = len(self.reviews) > 1
        parts = [printable(self.answer), str(self.summary(_SHOWN_IN_TERMINAL))] if several else []
        for review in self.shown:
            headline = [review.headline.table()] if review.headline else []
            parts.append(printable(f"Cell {review.cell}. {review.answer}" if several else review.answer))
            parts += [*map(str, headline + review.tables(_SHOWN_IN_TERMINAL)), "\n".join(review.notes)]
        return "\n\n".join(parts)
