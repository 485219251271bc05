"""One cell's recorded life, as it was and as episodes that a simulation can run again."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.cell.rules import LowClass, NoControl
from ebbline.cell.state import LARGEST
from ebbline.progress import JITTER
from ebbline.record.cells import device_links, sent_bytes
from ebbline.record.history import OUTCOMES, CellHistory, Uploads
from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.figures import excess_bytes, is_over
from ebbline_sdk.cell.harness import enforced, simulate, unguarded
from ebbline_sdk.cell.sampling import coarsened
from ebbline_sdk.cell.scenario import CellScenario, Site
from ebbline_sdk.cell.workload import Workload

LATE_WEIGHT: float = CellScenario.model_fields["late_weight"].default

GAP_STEPS = 3
"""A longer silence between two loads is a gap. Simulations leave it out, with the uploads that began in it."""

_SLOT_ROWS = 40  # a simulated slot takes about as long as this many of its rows
_CACHED_ROWS = 2_000  # beyond this many, each row is slower too
_ROUGH_SLOTS = 30


@dataclass(frozen=True)
class Course:
    """How a cell fared, in fact or in a simulation.

    Attributes:
        step_s: How finely its uploads were followed.
        time_s: For each slot, as are the others up to `limit_bps`.
        limit_bps: The load above which the cell counts as over its target.
        uploads: Which of the record's ended uploads took part. `late` and `late_bytes` are for each of those.
    """

    name: str
    step_s: float
    time_s: Floats
    slot_s: Floats
    load_bps: Floats
    background_bps: Floats
    target_bps: Floats
    limit_bps: Floats
    uploads: Ints
    late: Floats
    late_bytes: Floats

    @cached_property
    def over_target_s(self) -> Floats:
        return self.slot_s * is_over(self.load_bps, self.limit_bps)

    @cached_property
    def excess_bytes(self) -> Floats:
        managed_bps = np.maximum(self.load_bps - self.background_bps, 0.0)
        return excess_bytes(self.background_bps, managed_bps, self.target_bps, 1.0) * self.slot_s

    def figures(self) -> dict[str, float]:
        excess, late = float(self.excess_bytes.sum()), float(self.late_bytes.sum())
        return {
            "over_target_s": float(self.over_target_s.sum()),
            "excess_bytes": excess,
            "late_uploads": float(self.late.sum()),
            "late_bytes": late,
            "cost_bytes": excess + LATE_WEIGHT * late,
        }


class Life:
    """One cell's history: the `real` course that it took, and the courses that rules would have `simulated`."""

    def __init__(self, history: CellHistory) -> None:
        self.history, self.slots, self.uploads = history, history.slots, history.uploads
        self._all = Uploads._make(map(np.concatenate, zip(history.uploads, history.waiting, strict=True)))
        self._device, self.links_bps = device_links(self._all)

    @cached_property
    def real(self) -> Course:
        """Where the load could not be split, all of it counts as background.

        An upload that was abandoned after its deadline was late too.
        """
        slots, uploads = self.slots, self.uploads
        late = (uploads.outcome == OUTCOMES.index("late")) | (
            (uploads.outcome == OUTCOMES.index("abandoned")) & (uploads.end_s > uploads.due_s)
        )
        background_bps = np.where(np.isnan(slots.background_bps), slots.load_bps, slots.background_bps)
        return Course(
            name="Ebbline",
            step_s=0.0,
            time_s=slots.time_s,
            slot_s=np.minimum(slots.slot_s, LARGEST),
            load_bps=slots.load_bps,
            background_bps=background_bps,
            target_bps=slots.target_bps,
            limit_bps=slots.target_bps * (1 + JITTER * (slots.yields == 1)),
            uploads=np.arange(len(late)),
            late=late.astype(float),
            late_bytes=self.uploads.late_bytes * late,
        )

    @cached_property
    def step_s(self) -> float:
        """The usual time between two loads, to three figures."""
        steps_s = np.diff(self.slots.time_s) if len(self.slots.time_s) > 2 else self.real.slot_s
        return float(f"{np.median(steps_s):.3g}")

    @cached_property
    def episodes(self) -> Episodes:
        """One episode with the recorded background and uploads, without its gaps, at the newest target."""
        uploads, step_s, rows, present = self._all, self.step_s, self._rows, self._present
        capacity_bps = min(float(self.slots.capacity_bps[-1]), LARGEST)
        arrival = np.interp(uploads.start_s[present], self.slots.time_s, self._heard_s) / step_s + 1e-6
        sizes_bytes = np.append(sent_bytes(self.uploads), self.history.waiting.size_bytes).clip(1.0)
        workload = Workload(
            ue=self._device[present],
            traffic=np.zeros(len(present), np.int64),
            arrival=arrival.astype(np.int64).clip(0, len(rows) - 2),
            tolerance_s=np.maximum(uploads.due_s - uploads.start_s, 1e-3)[present],
            size_bytes=sizes_bytes[present],
            link_bps=np.minimum(self.links_bps, capacity_bps),
            fading=np.zeros(len(self.links_bps)),
        )
        background_bps = self.real.background_bps[rows].clip(0, capacity_bps)
        start_s = float(self.slots.time_s[0])
        return Episodes(
            each=[Episode(background_bps, workload, start_s, block=0, draw=0, gaps=0, seed=0)],
            slot_s=step_s,
            capacity_bps=capacity_bps,
            target_bps=min(float(self.slots.target_bps[-1]), capacity_bps),
            late_weight=LATE_WEIGHT,
            classes=["uploads"],
            site=Site(enforces="yield" if self.slots.yields[-1] == 1 else "rate"),
        )

    def can_be_simulated(self) -> bool:
        return len(self.slots.time_s) > 2 and self.slots.capacity_bps[-1] > 0 and len(self._present) > 0

    def factor(self, rule: Any, work: float) -> int:
        """How many slots to take as one, so that a simulation's slots × rows stay under `work`."""
        crowd = self._crowd(rule)
        return math.ceil(
            self.episodes.slots * (_SLOT_ROWS + crowd * (1 + min(crowd / _CACHED_ROWS, 9))) / work
        )

    def simulated(self, name: str, rule: Any, factor: int) -> Course:
        """The same uploads under a rule that needs no controller, with `factor` slots taken as one.

        What the uploads send is laid on the background as it was in each slot, so that its peaks still count.
        """
        whole, rows = self.episodes, self._rows[1:]
        outcome = simulate(coarsened(whole, factor), rule)
        background_bps, target_bps = whole.each[0].background_bps[1:], self.slots.target_bps[rows]
        most_bps = (
            np.maximum(target_bps, background_bps) if isinstance(rule, LowClass) else whole.capacity_bps
        )
        ended = self._present < len(self.uploads.end_s)
        return Course(
            name=name,
            step_s=factor * self.step_s,
            time_s=self.slots.time_s[rows],
            slot_s=np.full(len(rows), self.step_s),
            load_bps=np.minimum(
                background_bps + outcome.managed_bps[0].repeat(factor)[: len(rows)], most_bps
            ),
            background_bps=background_bps,
            target_bps=target_bps,
            limit_bps=self.real.limit_bps[rows],
            uploads=self._present[ended],
            late=(outcome.late_bytes[ended] > 0).astype(float),
            late_bytes=outcome.late_bytes[ended],
        )

    @cached_property
    def _longest_step_s(self) -> Floats:
        return GAP_STEPS * np.maximum(self.real.slot_s, self.step_s)

    @cached_property
    def _heard_s(self) -> Floats:
        """Each load's time on a clock that stops in the gaps."""
        steps_s = np.diff(self.slots.time_s)
        return np.append(0.0, np.where(steps_s > self._longest_step_s[:-1], self.step_s, steps_s).cumsum())

    @cached_property
    def _rows(self) -> Ints:
        """For each step of that clock, the load that covers the time up to it."""
        steps = np.arange(round(self._heard_s[-1] / self.step_s) + 1)
        return self._heard_s.searchsorted((steps - 0.5) * self.step_s).clip(max=len(self._heard_s) - 1)

    @cached_property
    def _present(self) -> Ints:
        """The uploads that began while loads were coming. Those that still wait are counted after the ended."""
        start_s, time_s = self._all.start_s, self.slots.time_s
        before = (time_s.searchsorted(start_s, "right") - 1).clip(0)
        return np.flatnonzero(np.abs(start_s - time_s[before]) <= self._longest_step_s[before])

    def _crowd(self, rule: Any) -> float:
        """About how many uploads wait at once: those that are sending or held, and those that queue for the cell."""
        trials = self.episodes
        load, span_s = trials.each[0].workload, trials.slots * trials.slot_s
        waits_s = 8 * load.size_bytes / load.link_bps[load.ue]
        if type(rule) is not NoControl:
            waits_s = np.maximum(waits_s, load.tolerance_s)
        crowd = np.minimum(waits_s, span_s).sum() / span_s + self._queueing
        if isinstance(rule, LowClass):  # it never passes the target, so what does not fit there piles up
            room_bps = np.maximum(trials.target_bps - trials.each[0].background_bps[1:], 0.0)
            arrived_bytes = np.bincount(load.arrival, load.size_bytes, trials.slots)
            surplus_bytes = np.append(0.0, (arrived_bytes - room_bps * trials.slot_s / 8).cumsum())
            crowd += (
                2 * (surplus_bytes - np.minimum.accumulate(surplus_bytes)).mean() / load.size_bytes.mean()
            )
        return float(crowd)

    @cached_property
    def _queueing(self) -> float:
        """The uploads that a rough run with no control carries over from one slot to the next."""
        rough = coarsened(self.episodes, math.ceil(self.episodes.slots / _ROUGH_SLOTS))
        rows = simulate(rough, enforced(unguarded(NoControl()), "rate")).qos_rows.sum(dtype=float)
        return float(rows - len(self._present)) / rough.slots
