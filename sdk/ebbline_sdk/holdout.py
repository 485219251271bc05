"""Which part of a trace trains a policy, and which judges it.

A policy learns from the past and is judged on the time that follows. Its file records the span that trained
it, and enough of the trace's shape to find that span again after a change of slot, unit or trimming.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ebbline.arrays import Flags, Floats, Ints
from ebbline.units import DAY_S
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.traces.trace import EARLIEST_EPOCH_S, Trace

TRAINING_SHARE = 0.75

LANDMARKS, LANDMARK_CHANGES, LONGEST_LANDMARK = 64, 48, 1024
"""A landmark is whether each of a run of samples rose, fell or stayed, which no unit changes. Samples that stay
do not tell series apart, as when an export repeats each reading, so a run is measured by its changes."""

OUTLINE_PARTS = 32
"""The outline is the mean of each of these parts of the span. It tells two series of the same days apart."""


def training_slots(slots: int, slot_s: float, share: float = TRAINING_SHARE) -> int:
    """How many of a trace's first slots are the past. From two days on, whole days are left to judge."""
    judged_s = (1 - share) * slots * slot_s
    if judged_s >= 0.49 * DAY_S:
        judged_s = max(round(judged_s / DAY_S), 1) * DAY_S
    return slots - max(round(judged_s / slot_s), 1)


def trained_on(trace: Trace, end_s: float) -> dict[str, Any]:
    """What a policy file keeps of a trace that trained it up to `end_s`, on the trace's clock."""
    start_s, samples = float(trace.time_s[0]), int(np.searchsorted(trace.time_s, end_s))
    moves = _moves(trace.rate_bps)
    changes = [at for at, move in enumerate(moves[: max(samples - 1, 0)]) if move != "-"]
    landmarks, length = {}, min(LANDMARK_CHANGES, len(changes))
    for first in np.linspace(0, len(changes) - length, LANDMARKS if changes else 0).astype(int).tolist():
        run = moves[changes[first] : changes[first + length - 1] + 1][:LONGEST_LANDMARK]
        rises, falls = run.count("u"), run.count("d")
        varied = min(rises, falls) >= LANDMARK_CHANGES / 8 and rises + falls >= 0.75 * length
        if varied and moves.find(run) == moves.rfind(run):
            landmarks[run] = changes[first]
    outline = [None if math.isnan(mean) else float(f"{mean:.4g}") for mean in _outline(trace, start_s, end_s)]
    return {
        "start_s": start_s,
        "end_s": end_s,
        "samples": samples,
        "landmarks": landmarks,
        "outline": outline,
    }


def seen(trace: Trace, claim: object, time_s: Floats, slot_s: float) -> Flags:
    """Which of the slots that start at `time_s` touch the span in `claim`, which `trained_on` made."""
    flags = np.zeros(len(time_s), np.bool_)
    if isinstance(claim, Mapping) and "end_s" in claim:
        try:
            spans = _spans(trace, claim)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise EvaluationError("a policy's record of the time that trained it is malformed") from None
        for start_s, end_s in spans:
            flags |= (time_s + 0.999 * slot_s > start_s) & (time_s + 0.001 * slot_s < end_s)
    return flags


def judging(past: int, slots: int, seen_by: Mapping[str, Flags], least: int = 1) -> tuple[Flags, list[str]]:
    """The slots that count, and notes for the reader: those after the `past` that trained none of the policies.

    If that leaves fewer than `least`, earlier slots that no policy saw count too.
    """
    later, unseen, notes = np.arange(slots) >= past, np.ones(slots, np.bool_), []
    for name, flags in seen_by.items():
        unseen &= ~flags
        if unseen.sum() < min(least, slots):
            raise EvaluationError(
                f"{name} was trained on the slots that would judge it; judge it on a later or another trace"
            )
        if (flags & later).any():
            notes.append(f"The slots that {name} was trained on are left out.")
    enough = (later & unseen).sum() >= min(least, later.sum())
    return later & unseen if enough else unseen, notes


def days(time_s: Floats) -> Ints:
    """For each moment of a run, its day from 0, for `Comparison.draws`. Under three days, its sixth of the run."""
    since_s = time_s - time_s.min()
    length_s = DAY_S if since_s.max() > 2.5 * DAY_S else max(since_s.max(), 1e-9) / 5.999
    return np.unique(since_s // length_s, return_inverse=True)[1]


def _spans(trace: Trace, claim: Mapping[str, Any]) -> set[tuple[float, float]]:
    """Where the claimed span lies in `trace`: by its landmarks, and by the clock if this is the same series."""
    moves, spans = _moves(trace.rate_bps), set()
    edges_s = np.append(trace.time_s, trace.time_s[-1] + trace.step_s)
    for run, at in claim["landmarks"].items():
        if (found := moves.find(run)) >= 0:
            first, end = np.clip([found - at, found - at + claim["samples"]], 0, trace.samples)
            spans.add((float(edges_s[first]), float(edges_s[end])))
    start_s, end_s = float(claim["start_s"]), float(claim["end_s"])
    outlines = np.array([claim["outline"], _outline(trace, start_s, end_s)], np.float64)
    outlines = outlines[:, ~np.isnan(outlines).any(axis=0)]
    varied = (
        np.ptp(outlines, axis=1) > 1e-3 * outlines.max(axis=1) if outlines.size else np.zeros(2, np.bool_)
    )
    if outlines.shape[1] >= OUTLINE_PARTS / 4 and varied.any():
        same_series = bool(varied.all() and np.min(np.corrcoef(outlines)) > 0.9)
    else:  # too little to compare
        same_series = start_s > EARLIEST_EPOCH_S or not claim["landmarks"]
    return spans | {(start_s, end_s)} if same_series else spans


def _moves(rate_bps: Floats) -> str:
    steps = np.diff(rate_bps)
    signs = np.sign(steps) * (np.abs(steps) > 1e-9 * rate_bps[1:])
    letters: bytes = np.array([b"d", b"-", b"u"])[signs.astype(int) + 1].tobytes()
    return letters.decode()


def _outline(trace: Trace, start_s: float, end_s: float) -> Floats:
    """The mean in each part of a span, or NaN where the trace has no sample."""
    inside = (trace.time_s >= start_s) & (trace.time_s < end_s)
    part = ((trace.time_s[inside] - start_s) / (end_s - start_s) * OUTLINE_PARTS).astype(int)
    with np.errstate(invalid="ignore"):
        sums = np.bincount(part, trace.rate_bps[inside], OUTLINE_PARTS)
        return sums / np.bincount(part, minlength=OUTLINE_PARTS)
