"""Follows a daemon's rows from slot to slot, to learn when each upload ends, and how.

Rows have no names. A row is taken for the same upload as the last slot's row of its UE that falls due at the
same moment. One that vanishes has finished if its link could have carried the rest, and is otherwise abandoned.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ebbline.cell.state import CellPlan, CellState
from ebbline.events import Activity
from ebbline.limits import MAX_REMEMBERED
from ebbline.progress import EndedUpload, Name, Outcome

LINK_DOUBT = 2.0
"""A link may have been this many times as fast as its row said."""

_ROUNDING_S = 1e-3


@dataclass(slots=True)
class _Upload:
    """`late_bytes` is what was left at its deadline, once that has passed."""

    start_s: float
    size_bytes: float
    due_s: float
    left_bytes: float
    late_bytes: float = 0.0
    link_bps: float = 0.0
    rate_bps: float = 0.0


_Open = dict[Name, list[_Upload]]


def as_rows(*columns: Any) -> Iterator[tuple[Any, ...]]:
    """The columns' plain values, row by row."""
    return zip(*(column if isinstance(column, list) else column.tolist() for column in columns), strict=True)


class RowFollower:
    def __init__(self, on_ended: Callable[[EndedUpload], None]) -> None:
        self._on_ended = on_ended
        self._cells: OrderedDict[Name, tuple[float, _Open]] = OrderedDict()  # the longest silent first

    def observe(self, activity: Activity) -> None:
        for state, plan, _, _, bare in activity.decided:
            if bare and isinstance(state, CellState) and isinstance(plan, CellPlan):
                self._follow(state, plan)

    def _follow(self, state: CellState, plan: CellPlan) -> None:
        now_s = state.time_s
        then_s, before = self._cells.get(state.cell, (now_s, {}))
        if now_s < then_s:
            if plan.background_bps is None:
                return  # a straggler
            before = {}  # its clock was set back
        after: _Open = {}
        rows = as_rows(
            state.ue, state.remaining_bytes, now_s + state.deadline_s, state.link_bps, plan.rate_bps
        )
        for uploads in before.values():
            uploads.sort(key=lambda upload: (upload.due_s, upload.left_bytes), reverse=True)
        gone: list[tuple[Name, _Upload]] = []
        drift_s = state.slot_s / 2
        for ue, left_bytes, due_s, link_bps, rate_bps in sorted(rows, key=lambda row: (row[2], row[1])):
            if not left_bytes:
                continue
            known = before.get(ue, [])
            # A daemon may stop counting a deadline down once it has passed.
            while known and due_s > now_s and known[-1].due_s < due_s - drift_s:
                gone.append((ue, known.pop()))
            # Of two that fall due together, it is not the one that had less left.
            while len(known) > 1 and known[-2].due_s <= due_s + drift_s and known[-1].left_bytes < left_bytes:
                gone.append((ue, known.pop()))
            if known and known[-1].due_s <= due_s + drift_s:
                upload = known.pop()
                _progress(upload, then_s, now_s, left_bytes)
            else:
                upload = _Upload(now_s, left_bytes, due_s, left_bytes, left_bytes * (due_s <= now_s))
            upload.link_bps, upload.rate_bps = link_bps, rate_bps
            after.setdefault(ue, []).append(upload)
        gone += [(ue, upload) for ue, uploads in before.items() for upload in uploads]
        for ue, upload in gone:
            self._on_ended(_ended(state.cell, ue, upload, then_s, now_s))
        self._cells[state.cell] = now_s, after
        self._cells.move_to_end(state.cell)
        if len(self._cells) > MAX_REMEMBERED:
            self._cells.popitem(last=False)


def _progress(upload: _Upload, then_s: float, now_s: float, left_bytes: float) -> None:
    """It went from what it had to `left_bytes`, at a steady rate."""
    if then_s < upload.due_s <= now_s:
        overdue = (now_s - upload.due_s) / (now_s - then_s)
        upload.late_bytes = left_bytes + max(0.0, upload.left_bytes - left_bytes) * overdue
    upload.size_bytes, upload.left_bytes = max(upload.size_bytes, left_bytes), left_bytes


def _ended(cell: Name, ue: Name, upload: _Upload, then_s: float, now_s: float) -> EndedUpload:
    left_bits, end_s = 8 * upload.left_bytes, now_s
    outcome: Outcome
    if left_bits > LINK_DOUBT * upload.link_bps * (now_s - then_s):
        outcome, end_s, late_bytes = "abandoned", then_s, max(upload.late_bytes, upload.left_bytes)
    else:
        if upload.rate_bps:
            end_s = min(now_s, then_s + left_bits / upload.rate_bps)
        _progress(upload, then_s, end_s, 0.0)
        late = end_s > upload.due_s + _ROUNDING_S
        outcome, late_bytes = ("late", upload.late_bytes) if late else ("in_time", 0.0)
    figures = upload.start_s, upload.size_bytes, upload.due_s, end_s, late_bytes, outcome, upload.link_bps
    return EndedUpload(cell, ue, "", *figures)
