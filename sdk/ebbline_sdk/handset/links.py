"""Two links slot by slot, and how a recording of them is divided between training and evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.handset.zones import Flags, Floats
from ebbline_sdk.schema import ScenarioError

BLOCKS = 4
"""A trace is cut into blocks as long as the longest deadline, and one in this many is held back."""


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

    def only(self, slots: Flags) -> "Links":
        """The chosen slots, joined end to end."""
        return Links(self.cellular_bps[slots], self.wifi_bps[slots], self.foresight)


class Recording:
    """A scenario's two traces, over the time that they share. Time that neither measured is left out.

    Attributes:
        interpolated: How many slots lack one link's rate.
        block_s: The length of a block.
        held: The slots that are kept from training.
        short: Whether there are too few blocks to hold one back.
    """

    def __init__(self, scenario: HandsetScenario) -> None:
        assert scenario.cellular and scenario.wifi
        self._traces, self._slot_s = (scenario.cellular.read(), scenario.wifi.read()), scenario.slot_s
        cellular, wifi = (trace.slots(scenario.slot_s) for trace in self._traces)
        lead = round((wifi.start_s - cellular.start_s) / scenario.slot_s)
        first = np.arange(max(lead, 0), min(len(cellular.gaps), len(wifi.gaps) + lead))
        first = first[~(cellular.gaps[first] & wifi.gaps[first - lead])]
        if len(first) < 2:
            raise ScenarioError("the cellular and Wi-Fi traces share less than two slots of time")
        self.links = Links(cellular.rate_bps[first], wifi.rate_bps[first - lead])
        self.interpolated = int((cellular.gaps[first] | wifi.gaps[first - lead]).sum())
        block = scenario.slots(max(scenario.deadlines_s))
        self.block_s, self.short = block * scenario.slot_s, len(first) < BLOCKS * block
        self.held = self._held(self.block_s)

    def trained_on(self, block_s: float) -> dict[str, Any]:
        """What a policy file keeps to know its training slots again.

        The digest is of the first block alone, so it still fits a log that has grown or been cut short.
        """
        opening = (trace.rate_bps[trace.time_s - trace.time_s[0] < block_s] for trace in self._traces)
        return {"sha256": sha256(np.concatenate([*opening]).tobytes()).hexdigest(), "block_s": block_s}

    def seen_by(self, info: Mapping[str, Any]) -> Flags:
        """The slots that a policy was trained on. Under another deadline, those are other blocks."""
        match info.get("trained_on"):
            case {"block_s": float(block_s)} as claim if block_s > 0 and claim == self.trained_on(block_s):
                return ~self._held(block_s)
        return np.zeros(len(self.links), np.bool_)

    def _held(self, block_s: float) -> Flags:
        middles_s = (np.arange(len(self.links)) + 0.5) * self._slot_s
        return np.asarray(middles_s // block_s % BLOCKS == BLOCKS - 1)
