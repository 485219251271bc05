"""A scenario's data, split into the past that trains and tunes, and the time that follows and judges."""

import math
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal

import numpy as np

from ebbline.arrays import Flags
from ebbline.units import DAY_S
from ebbline_sdk import holdout
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.traces.trace import MAX_SLOTS

Part = Literal["evaluate", "train", "fit", "validate"]
"""The last quarter of the data is for `evaluate`, and the rest for `train`. That is split in the same way, into
`fit` and `validate`. Without data, each part has random draws of its own."""

_ENDS = (0.001, 0.999)
"""A slot's first and last moments, as shares of it that rounding cannot carry into its neighbours."""


def has_data(scenario: CellScenario) -> bool:
    return scenario.measured is not None or scenario.logged is not None


def extent(scenario: CellScenario) -> tuple[float, int]:
    """When the data starts, and how many slots it has. Without data, those of one episode."""
    if scenario.measured is not None:
        return scenario.measured.start_s, len(scenario.measured.rate_bps)
    if (log := scenario.logged) is not None:
        slots = math.floor(float(np.ptp(log.time_s)) / scenario.slot_s) + 1
        return float(log.time_s.min()), max(slots, scenario.slots)
    return 0.0, scenario.slots


def span(scenario: CellScenario, part: Part) -> range:
    """The part's slots. Data that is too short to split gives every part all of it."""
    slots = extent(scenario)[1]
    if not has_data(scenario) or (part == "evaluate" and not holds_back(scenario)):
        return range(slots)
    past = holdout.training_slots(slots, scenario.slot_s) or slots
    fit = holdout.training_slots(past, scenario.slot_s) or past
    parts = {"evaluate": (past, slots), "train": (0, past), "fit": (0, fit), "validate": (fit, past)}
    return range(*parts[part]) or range(past)


def holds_back(scenario: CellScenario) -> bool:
    """False for data that is under two days and under four durations. Its last quarter would say too little."""
    enough_s = min(1.96 * DAY_S, 4 * scenario.duration_s)
    return not has_data(scenario) or extent(scenario)[1] * scenario.slot_s >= enough_s


def period_s(scenario: CellScenario) -> float:
    """The time that figures are given for: an episode, but on data at most a day."""
    episode_s = scenario.slots * scenario.slot_s
    return min(episode_s, DAY_S) if has_data(scenario) else episode_s


def trained_on(scenario: CellScenario, part: Part = "train") -> dict[str, Any] | None:
    """What a policy file keeps to know the time that trained it: the past, unless it met the `evaluate` part too."""
    if scenario.trace is None:
        return None
    slots = max(span(scenario, "train").stop, span(scenario, part).stop)
    return holdout.trained_on(scenario.trace, extent(scenario)[0] + slots * scenario.slot_s)


def judging(scenario: CellScenario, infos: Mapping[str, Mapping[str, Any]]) -> tuple[Flags, list[str]]:
    """The slots that count for policies whose files say `infos`, and notes for the reader."""
    slots = extent(scenario)[1]
    seen_by = {name: _seen(scenario, info.get("trained_on")) for name, info in infos.items()}
    least = max(1, min(round(period_s(scenario) / scenario.slot_s), slots // 8))
    return holdout.judging(span(scenario, "evaluate").start, slots, seen_by, least)


def _seen(scenario: CellScenario, claim: object) -> Flags:
    start_s, slots = extent(scenario)
    since_s = np.arange(slots) * scenario.slot_s
    if scenario.trace is None or scenario.measured is None:
        return np.zeros(slots, np.bool_)
    match claim:  # a file from release 0.1 was trained on all but every fourth block, and knows the first
        case {"sha256": digest, "block_slots": int(length), "blocks": int(count)} if length > 0:
            for slot_s in {scenario.slot_s, scenario.duration_s / length}:  # a block was one duration
                if scenario.trace.duration_s > MAX_SLOTS * slot_s:
                    continue
                if digest == sha256(scenario.trace.slots(slot_s).rate_bps[:length].tobytes()).hexdigest():
                    blocks = np.add.outer(since_s, np.multiply(_ENDS, scenario.slot_s)) // (length * slot_s)
                    seen: Flags = ((blocks < count) & (blocks % 4 != 3)).any(axis=1)
                    return seen
    return holdout.seen(scenario.trace, claim, start_s + since_s, scenario.slot_s)
