"""A scenario's links slot by slot, and the journeys that are drawn on them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.units import format_duration
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.handset.zones import Floats
from ebbline_sdk.schema import ScenarioError

Part = Literal["train", "validate", "evaluate"]

BLOCKS = 4
"""A trace is cut into blocks as long as the longest deadline, and one in this many is held back."""

_STREAMS = {"train": 0, "validate": 1, "evaluate": 2}


@dataclass(frozen=True)
class Links:
    """Each link's mean rate in each slot. The last slot is followed by the first.

    Attributes:
        foresight: Whether a device knows the rates of the slot that it decides, or only those of the last.
    """

    cellular_bps: Floats
    wifi_bps: Floats
    foresight: bool = False

    def __len__(self) -> int:
        return len(self.wifi_bps)

    def seen(self) -> tuple[Floats, Floats]:
        """The cellular and Wi-Fi rates that a device is shown in each slot."""
        lag = 0 if self.foresight else 1
        return np.roll(self.cellular_bps, lag), np.roll(self.wifi_bps, lag)

    def only(self, slots: NDArray[np.bool_]) -> "Links":
        """The chosen slots, joined end to end."""
        return Links(self.cellular_bps[slots], self.wifi_bps[slots], self.foresight)


class Transfer(NamedTuple):
    """`arrival` and `due` count slots from the start of the journey."""

    arrival: int
    due: int
    size_bytes: float


class Journey(NamedTuple):
    """One episode: transfers, in order of arrival, from slot `start` of some links."""

    start: int
    transfers: list[Transfer]


def recording(scenario: HandsetScenario) -> Links:
    """A scenario's two traces, over the time that they share."""
    assert scenario.cellular and scenario.wifi
    cellular, wifi = (source.read().slots(scenario.slot_s) for source in (scenario.cellular, scenario.wifi))
    lead = round((wifi.start_s - cellular.start_s) / scenario.slot_s)
    first, second = cellular.rate_bps[max(lead, 0) :], wifi.rate_bps[max(-lead, 0) :]
    shared = min(len(first), len(second))
    if shared < 2:
        raise ScenarioError("the cellular and Wi-Fi traces share less than two slots of time")
    return Links(first[:shared], second[:shared])


def split(scenario: HandsetScenario, seed: int = 0) -> tuple[Links, Links]:
    """The links to train on and those to evaluate on. A trace too short to hold a block back is both.

    Each part's blocks are joined end to end, so that no transfer runs from one kind of block into the other.
    """
    if scenario.cellular is None:
        return links_of(scenario, "train"), links_of(scenario, "evaluate", seed)
    whole, block = recording(scenario), scenario.slots(max(scenario.deadlines_s))
    if len(whole) < BLOCKS * block:
        return whole, whole
    held = np.arange(len(whole)) // block % BLOCKS == BLOCKS - 1
    return whole.only(~held), whole.only(held)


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
    training, held = split(scenario)
    if training is held:
        raise ScenarioError(
            f"the traces last {format_duration(len(held) * scenario.slot_s)}; training needs "
            f"{format_duration(BLOCKS * max(scenario.deadlines_s))}, which is {BLOCKS} times the longest "
            "deadline, so that a block can be held back"
        )
    return held if part == "evaluate" else training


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
