"""Episodes: everything that happens to a cell whatever the policy does, drawn from a scenario and a seed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import count, repeat
from typing import Any, Literal

import numpy as np

from ebbline.cell.state import Flags, Floats
from ebbline_sdk.cell import family, workload
from ebbline_sdk.cell.background import synthesise
from ebbline_sdk.cell.scenario import CellScenario, Site
from ebbline_sdk.cell.workload import Workload
from ebbline_sdk.schema import ScenarioError
from ebbline_sdk.traces import Slots

Part = Literal["evaluate", "train", "fit", "validate", "odd", "even"]
"""Every fourth block is for `evaluate`, and the rest for `train`. The last quarter of those are for `validate`,
and the others for `fit`; or they take turns, `odd` and `even`. Without a trace, each part has random draws of
its own."""

_STREAMS = {"evaluate": 0, "train": 1, "fit": 2, "validate": 3, "odd": 4, "even": 5}


@dataclass(frozen=True)
class Episode:
    background_bps: Floats
    """One entry for the slot before the episode, then one for each slot."""
    workload: Workload
    start_s: float
    block: int
    draw: int
    gaps: int
    """How many of its slots are interpolated."""
    seed: int
    """Decides how links fade and fail, and which replies are lost."""

    def links_bps(self) -> Iterator[Floats]:
        """Each UE's link in the slot before the episode, and then in each slot."""
        rng, link_bps, fading = np.random.default_rng(self.seed), self.workload.link_bps, self.workload.fading
        ups = (
            repeat(True)
            if self.workload.outage_slots is None
            else _ups(self.workload.outage_slots, self.seed)
        )
        for up in ups:
            yield link_bps * (1 + fading * rng.uniform(-1, 1, len(link_bps))) * up


def _ups(outage_slots: Floats, seed: int) -> Iterator[Flags | bool]:
    """Whether each link is up, slot by slot. A slot is down if its middle is."""
    rng, (length, every) = np.random.default_rng((seed, 2)), outage_slots.T
    if not length.any():
        yield from repeat(True)
    period, start = np.full(len(length), -1.0), np.zeros(len(length))
    for middle in count(0.5):
        if (turned := middle // every > period).any():
            period = middle // every
            start[turned] = (period * every + rng.uniform(0, every - length))[turned]
        yield (middle < start) | (middle >= start + length)


@dataclass(frozen=True)
class Episodes:
    """Episodes of one scenario, which share its cell and site. `dataclasses.replace` varies them."""

    each: Sequence[Episode]
    slot_s: float
    capacity_bps: float
    target_bps: float
    late_weight: float
    classes: Sequence[str]
    site: Site

    @property
    def slots(self) -> int:
        return len(self.each[0].background_bps) - 1

    def only(self, episode: Episode) -> "Episodes":
        return replace(self, each=[episode])


def episodes(scenario: CellScenario, part: Part = "evaluate", draws: int = 1, seed: int = 0) -> Episodes:
    """`draws` workloads on each of the part's blocks, draw by draw. A draw does not depend on how many follow."""
    each = [
        _episode(scenario, block, draw, np.random.default_rng((seed, _STREAMS[part], draw, block)))
        for draw in range(draws)
        for block in blocks(scenario, part)
    ]
    if not scenario.family and not any(len(episode.workload.ue) for episode in each):
        raise ScenarioError(
            f"{scenario.name}: no upload both starts and falls due within a block of the {part} part; check "
            "that the tolerances are shorter than the data, and that a log and its background cover the same days"
        )
    classes = workload.class_names(scenario)
    s = scenario
    return Episodes(each, s.slot_s, s.capacity_bps, s.target_bps, s.late_weight, classes, s.site)


def blocks(scenario: CellScenario, part: Part) -> list[int]:
    """The part's blocks, from 0. Data too short to hold a block back gives every part some of the same ones."""
    count = _span(scenario)[1]
    train = [block for block in range(count) if block % 4 != 3]
    held = max(1, len(train) // 4)
    chosen = {
        "evaluate": [block for block in range(count) if block % 4 == 3],
        "train": train,
        "fit": train[:-held],
        "validate": train[-held:],
        "odd": train[::2],
        "even": train[1::2],
    }[part]
    return chosen or train


def holds_back(scenario: CellScenario) -> bool:
    """False if the scenario's trace is too short to hold a block back from training."""
    return scenario.measured is None or _span(scenario)[1] >= 4


def cut_slots(scenario: CellScenario) -> int:
    """How many slots of the scenario's trace pass the capacity by more than rounding. Episodes cut them to it."""
    measured = scenario.measured
    return 0 if measured is None else int(np.sum(measured.rate_bps > 1.001 * scenario.capacity_bps))


def trained_on(scenario: CellScenario) -> dict[str, Any] | None:
    """What a policy file keeps to know its training slots again.

    The digest is of the first block alone, so it still fits a trace that has grown since.
    """
    if scenario.measured is None:
        return None
    digest = _digest(scenario.measured.rate_bps[: scenario.slots])
    return {"sha256": digest, "block_slots": scenario.slots, "blocks": _span(scenario)[1]}


def judged_on_seen(scenario: CellScenario, info: Mapping[str, Any]) -> bool:
    """Whether a slot that would judge a policy also trained it. Under another duration, the blocks differ."""
    match scenario.measured, info.get("trained_on"):
        case Slots(rate_bps=rate_bps), {"sha256": digest, "block_slots": int(length), "blocks": int(count)}:
            if length > 0 and digest == _digest(rate_bps[:length]):
                slots = np.add.outer(
                    np.array(blocks(scenario, "evaluate")) * scenario.slots, range(scenario.slots)
                )
                return bool(((slots // length < count) & (slots // length % 4 != 3)).any())
    return False


def _digest(rate_bps: Floats) -> str:
    return sha256(rate_bps.tobytes()).hexdigest()


def _span(scenario: CellScenario) -> tuple[float, int]:
    """When the data starts, and how many blocks it has."""
    if scenario.measured is not None:
        return scenario.measured.start_s, len(scenario.measured.rate_bps) // scenario.slots
    if (log := scenario.logged) is not None:
        start_s = float(log.time_s.min())
        return start_s, max(1, round(float(log.time_s.max() - start_s) / (scenario.slots * scenario.slot_s)))
    return 0.0, 1


def _episode(scenario: CellScenario, block: int, draw: int, rng: np.random.Generator) -> Episode:
    if scenario.family:
        scenario = family.member(scenario, rng)
    slots, first = scenario.slots, block * scenario.slots
    start_s = _span(scenario)[0] + first * scenario.slot_s
    background_bps, gaps = np.zeros(slots + 1), 0
    if (measured := scenario.measured) is not None:
        # The slot before a block may be held back from training, so the block's own first stands in for it.
        background_bps = measured.rate_bps[np.arange(first - 1, first + slots).clip(first)]
        gaps = int(measured.gaps[first : first + slots].sum())
    elif shape := scenario.synthetic:
        background_bps = synthesise(shape, scenario.rate_bps(shape.mean), slots + 1, scenario.slot_s, rng)

    if scenario.uploads is None:
        contents = workload.drawn(scenario, rng)
    else:
        contents = workload.logged(scenario, start_s)
        if scenario.uploads.in_background:
            background_bps[1:] -= workload.uncontrolled_bps(contents, slots, scenario.slot_s)
            background_bps[0] = background_bps[1]
    background_bps = background_bps.clip(0.0, scenario.capacity_bps)
    return Episode(background_bps, contents, start_s, block, draw, gaps, int(rng.integers(2**63)))
