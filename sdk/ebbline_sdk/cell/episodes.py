"""Episodes: everything that happens to a cell whatever the policy does, drawn from a scenario and a seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, repeat

import numpy as np

from ebbline.arrays import Flags, Floats
from ebbline.cell.profile import Profile
from ebbline.cell.slot import new_slot
from ebbline.units import DAY_S
from ebbline_sdk.cell import family, workload
from ebbline_sdk.cell.background import synthesise
from ebbline_sdk.cell.parts import Part, extent, has_data, span
from ebbline_sdk.cell.scenario import CellScenario, Site
from ebbline_sdk.cell.watching import watched
from ebbline_sdk.cell.workload import Workload
from ebbline_sdk.schema import ScenarioError

WATCHED_S, WATCHED_SLOTS = 21 * DAY_S, 200_000
"""An episode that starts in the middle of the data has a profile of the time before it, up to both of these."""

_STREAMS = {"evaluate": 0, "train": 1, "fit": 2, "validate": 3}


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
    profile: Profile | None = None
    """What the cell has learned of its days before the episode."""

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
    """The part's episodes, draw by draw. A draw does not depend on how many follow.

    On data, `evaluate` is one unbroken run of all of it, and the other parts are cut into blocks of the scenario's
    duration. Uploads keep coming there, though they fall due after the end. Without data, those are not made.
    """
    slots = span(scenario, part)
    if part == "evaluate":
        return over(scenario, [range(slots.stop)], part, draws, seed)
    length = min(scenario.slots, len(slots))
    starts = np.linspace(slots.start, slots.stop - length, -(-len(slots) // length)).round().astype(int)
    return over(scenario, [range(start, start + length) for start in starts.tolist()], part, draws, seed)


def unbroken(scenario: CellScenario, part: Part, draws: int = 1, seed: int = 0) -> Episodes:
    """The part alone, as one episode for each draw, with the uploads that fall due within it."""
    return closed(over(scenario, [span(scenario, part)], part, draws, seed))


def closed(trials: Episodes) -> Episodes:
    """The same episodes without the uploads that fall due after their end, which a policy could just put off."""
    each = [replace(e, workload=e.workload.due_by(trials.slots, trials.slot_s)) for e in trials.each]
    return replace(trials, each=each)


def over(scenario: CellScenario, blocks: Sequence[range], part: Part, draws: int, seed: int) -> Episodes:
    """An episode on each of these equally long runs of slots, for each draw."""
    each = [
        _episode(scenario, slots, block, draw, np.random.default_rng((seed, _STREAMS[part], draw, block)))
        for draw in range(draws)
        for block, slots in enumerate(blocks)
    ]
    s, classes = scenario, workload.class_names(scenario)
    trials = Episodes(each, s.slot_s, s.capacity_bps, s.target_bps, s.late_weight, classes, s.site)
    return trials if has_data(scenario) or scenario.family else closed(trials)


def check_uploads(scenario: CellScenario, part: Part, found: bool) -> None:
    if not found:
        raise ScenarioError(
            f"{scenario.name}: no upload falls due within the {part} part; check that the tolerances are shorter "
            "than the data, and that a log and its background cover the same days"
        )


def cut_slots(scenario: CellScenario) -> int:
    """How many slots of the scenario's trace pass the capacity by more than rounding. Episodes cut them to it."""
    measured = scenario.measured
    return 0 if measured is None else int(np.sum(measured.rate_bps > 1.001 * scenario.capacity_bps))


def _episode(scenario: CellScenario, own: range, block: int, draw: int, rng: np.random.Generator) -> Episode:
    """The episode is drawn together with the time before it, which then fills its profile."""
    slot_s = scenario.slot_s
    if scenario.family:
        scenario, earlier = family.member(scenario, rng), family.watched_slots(slot_s, rng)
        own = range(earlier, earlier + len(own))
    first = max(0, own.start - min(round(WATCHED_S / slot_s), WATCHED_SLOTS))
    lead, slots, start_s = own.start - first, own.stop - first, extent(scenario)[0] + first * slot_s

    background_bps, gaps = np.zeros(slots + 1), 0
    if (measured := scenario.measured) is not None:
        background_bps = measured.rate_bps[np.arange(first - 1, own.stop).clip(0)]
        gaps = int(measured.gaps[own.start : own.stop].sum())
    elif shape := scenario.synthetic:
        background_bps = synthesise(shape, scenario.rate_bps(shape.mean), slots + 1, slot_s, rng)

    if scenario.uploads is None:
        contents = workload.drawn(scenario, first, slots, rng)
    else:
        contents = workload.logged(scenario, start_s, slots)
        if scenario.uploads.in_background:
            background_bps[1:] -= workload.uncontrolled_bps(contents, slots, slot_s)
            background_bps[0] = background_bps[1]
    background_bps = background_bps.clip(0.0, scenario.capacity_bps)

    profile = None
    if lead:
        slot = new_slot(start_s, slot_s, scenario.capacity_bps, scenario.target_bps, [])
        order = contents.arrival.argsort(kind="stable")
        sizes, tolerances = (
            contents.size_bytes[order].astype(float),
            contents.tolerance_s[order].astype(float),
        )
        profile = watched(slot, background_bps[: lead + 1], contents.arrival[order], sizes, tolerances)
        contents = contents.of(np.flatnonzero(contents.arrival >= lead), np.arange(len(contents.link_bps)))
        contents = replace(contents, arrival=contents.arrival - lead)
    seed = int(rng.integers(2**63))
    return Episode(background_bps[lead:], contents, start_s + lead * slot_s, block, draw, gaps, seed, profile)
