"""The reply to `status`: the cells, and the uploads that wait in them, the most urgent first."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from ebbline.progress import Outcome, WaitingUpload
from ebbline.server.board import Board, Cell, is_over
from ebbline.server.rows import as_rows

MAX_LISTED_BYTES = 6 * 2**20
"""Each list is cut at about this size, so that the reply fits a frame however long its names are."""

_FIGURES_BYTES = 250  # the keys and numbers of one entry


def status(board: Board, waiting: Iterable[WaitingUpload], most: int | None) -> dict[str, Any]:
    """At most `most` uploads are listed. The counts are of all."""
    cells = board.cells()
    uploads = [*waiting, *(row for cell in cells.values() if cell.bare and cell.fed() for row in _rows(cell))]
    counts = Counter(upload.cell for upload in uploads)
    at_risk = Counter(upload.cell for upload in uploads if upload.at_risk)
    backlog_bytes: dict[str | int, float] = dict.fromkeys([*cells, *counts], 0.0)
    for upload in uploads:
        backlog_bytes[upload.cell] += upload.remaining_bytes
    listed = (
        {"cell": name, **_load(cells.get(name)), "waiting": counts[name], "at_risk": at_risk[name]}
        | {"backlog_bytes": left_bytes}
        for name, left_bytes in backlog_bytes.items()
    )
    urgent = heapq.nsmallest(len(uploads) if most is None else most, uploads, key=_urgency)
    return {
        "cells": list(_fitting(listed)),
        "uploads": list(_fitting(upload._asdict() for upload in urgent)),
        "waiting": len(uploads),
        "at_risk": at_risk.total(),
        "ended": {outcome: board.ended[outcome] for outcome in get_args(Outcome)},
    }


def _urgency(upload: WaitingUpload) -> tuple[bool, float]:
    return not upload.at_risk, upload.deadline_s


def _load(cell: Cell | None) -> dict[str, Any]:
    """A cell that only devices have named has no load."""
    if cell is None:
        return {"fed": False, "over_target": False, "load_bps": None, "target_bps": None, "load_age_s": None}
    rates = {"load_bps": cell.state.load_bps, "target_bps": cell.state.target_bps}
    return {"fed": cell.fed(), "over_target": is_over(cell.state), **rates, "load_age_s": cell.load_age_s()}


def _rows(cell: Cell) -> Iterator[WaitingUpload]:
    """A daemon's rows. They have no names, and no sizes but what is left."""
    state, plan = cell.state, cell.plan
    columns = state.remaining_bytes, state.deadline_s - cell.silent_s(), plan.qos, plan.rate_bps, plan.at_risk
    for row, (ue, left_bytes, *rest) in enumerate(as_rows(state.ue, *columns)):
        if left_bytes:
            yield WaitingUpload(state.cell, ue, row, left_bytes, left_bytes, *rest)


def _fitting(entries: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    size_bytes = 0
    for entry in entries:
        names = f"{entry['cell']}{entry.get('device', '')}{entry.get('content', '')}"
        size_bytes += _FIGURES_BYTES + len(names.encode(errors="replace"))
        if size_bytes > MAX_LISTED_BYTES:
            return
        yield entry
