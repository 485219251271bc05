"""A scenario's links slot by slot, and the journeys that are drawn on them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.units import format_duration
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.handset.zones import Floats
from ebbline_sdk.schema import ScenarioError
from ebbline_sdk.traces import Slots

Part = Literal["train", "validate", "evaluate", "whole"]

BLOCKS = 4
"""A trace is cut into blocks as long as the longest deadline, and one in this many is held back."""

_STREAMS = {"train": 0, "validate": 1, "evaluate": 2, "whole": 3}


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


def paired(cellular: Slots, wifi: Slots, slot_s: float) -> tuple[Floats, Floats]:
    """Two traces over the time that they share."""
    lead = round((wifi.start_s - cellular.start_s) / slot_s)
    first, second = cellular.rate_bps[max(lead, 0) :], wifi.rate_bps[max(-lead, 0) :]
    shared = min(len(first), len(second))
    if shared < 2:
        raise ScenarioError("the cellular and Wi-Fi traces share less than two slots of time")
    return first[:shared], second[:shared]


def holds_back(scenario: HandsetScenario) -> bool:
    """Whether there are links to evaluate on that training never sees."""
    block = scenario.slots(max(scenario.deadlines_s))
    return scenario.cellular is None or len(scenario.recording[0]) >= BLOCKS * block


def links_of(scenario: HandsetScenario, part: Part, seed: int = 0) -> Links:
    """The links for one purpose. A model gives each purpose and seed a draw of its own.

    A trace gives its held-back blocks to `evaluate` and the others to `train` and `validate`, so that no
    transfer runs from one kind of block into the other.
    """
    rng = np.random.default_rng([seed, _STREAMS[part]])
    slots = min(max(12 * scenario.slots(scenario.longest_s), 100_000), 1_000_000)
    if scenario.zones:
        cellular, wifi, _ = scenario.zones.locations()
        walk = scenario.zones.walk(slots, rng)
        return Links(cellular[walk], wifi[walk], foresight=True)
    if scenario.synthetic:
        return Links(*scenario.synthetic.draw(slots, scenario.slot_s, rng))
    cellular, wifi = scenario.recording
    longest_s = max(scenario.deadlines_s)
    blocks = np.arange(len(wifi)) // scenario.slots(longest_s)
    whole = Links(cellular, wifi)
    if part == "whole":
        return whole
    if not holds_back(scenario):
        raise ScenarioError(
            f"the traces last {format_duration(len(wifi) * scenario.slot_s)}; training needs four times the "
            f"longest deadline, {format_duration(4 * longest_s)}, so that a block can be held back"
        )
    return whole.only((blocks % BLOCKS == BLOCKS - 1) == (part == "evaluate"))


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
