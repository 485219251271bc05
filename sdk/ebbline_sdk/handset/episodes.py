"""The links that a scenario has for each purpose, and the journeys that are drawn on them."""

from typing import Literal, NamedTuple

import numpy as np

from ebbline.units import format_duration
from ebbline_sdk.handset.links import BLOCKS, Links, Recording
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.schema import ScenarioError

Part = Literal["train", "validate", "evaluate"]

_STREAMS = {"train": 0, "validate": 1, "evaluate": 2}


class Transfer(NamedTuple):
    """`arrival` and `due` count slots from the start of the journey."""

    arrival: int
    due: int
    size_bytes: float


class Journey(NamedTuple):
    """One episode: transfers, in order of arrival, from slot `start` of some links."""

    start: int
    transfers: list[Transfer]


def links_of(scenario: HandsetScenario, part: Part, seed: int = 0) -> Links:
    """The links for one purpose. A model has a draw for each purpose and seed, and a trace its blocks."""
    rng = np.random.default_rng([seed, _STREAMS[part]])
    slots = min(max(12 * scenario.slots(scenario.longest_s), 100_000), 1_000_000)
    if scenario.zones:
        cellular, wifi, _ = scenario.zones.locations()
        walk = scenario.zones.walk(slots, rng)
        return Links(cellular[walk], wifi[walk], foresight=True)
    if scenario.synthetic:
        return Links(*scenario.synthetic.draw(slots, scenario.slot_s, rng))
    recording = Recording(scenario)
    if recording.short:
        raise ScenarioError(
            f"the traces last {format_duration(len(recording.links) * scenario.slot_s)}; training needs "
            f"{format_duration(BLOCKS * max(scenario.deadlines_s))}, which is {BLOCKS} times the longest "
            "deadline, so that a block can be held back"
        )
    return recording.links.only(recording.held == (part == "evaluate"))


def affordable(scenario: HandsetScenario, count: int) -> int:
    """`count` journeys, or fewer where they are long, so that simulating them takes about the same time."""
    slots = scenario.transfers * float(np.mean(scenario.deadlines_s)) / scenario.slot_s
    return min(count, max(round(count * 200 / slots), 4))


def journeys(scenario: HandsetScenario, links: Links, count: int, rng: np.random.Generator) -> list[Journey]:
    """Journeys from evenly drawn slots. Transfers after the first arrive within the longest deadline."""
    shape = (count, scenario.transfers)
    deadlines = [scenario.slots(deadline_s) for deadline_s in scenario.deadlines_s]
    arrivals = np.sort(rng.integers(max(deadlines), size=shape) * (np.arange(scenario.transfers) > 0))
    dues, sizes = arrivals + rng.choice(deadlines, shape), rng.choice(scenario.sizes_bytes, shape)
    starts = rng.integers(len(links), size=count)
    return [
        Journey(start, list(map(Transfer, *columns)))
        for start, *columns in zip(
            starts.tolist(), arrivals.tolist(), dues.tolist(), sizes.tolist(), strict=True
        )
    ]
