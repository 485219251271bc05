"""Two links slot by slot, and how a recording of them is divided between training and evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np

from ebbline.arrays import Flags, Floats, Ints
from ebbline_sdk import holdout
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.schema import ScenarioError
from ebbline_sdk.traces.trace import EARLIEST_EPOCH_S

LEAST_DEADLINES = 4
"""A recording must be this many times the longest deadline, so that its last quarter holds a transfer."""


@dataclass(frozen=True)
class Links:
    """Each link's mean rate in each slot. The last slot is followed by the first.

    Attributes:
        foresight: Whether a device knows the rates of the slot that it decides, or only those of the last.
        time_s: When each slot starts, if the links have dates.
    """

    cellular_bps: Floats
    wifi_bps: Floats
    foresight: bool = False
    time_s: Floats | None = None

    def __len__(self) -> int:
        return len(self.wifi_bps)

    def seen(self) -> tuple[Floats, Floats]:
        """The cellular and Wi-Fi rates that a device is shown in each slot."""
        lag = 0 if self.foresight else 1
        return np.roll(self.cellular_bps, lag), np.roll(self.wifi_bps, lag)

    def only(self, slots: Flags | Ints | slice) -> "Links":
        """The chosen slots, joined end to end."""
        time_s = None if self.time_s is None else self.time_s[slots]
        return Links(self.cellular_bps[slots], self.wifi_bps[slots], self.foresight, time_s)

    def clock_s(self, slot: int, slot_s: float) -> float:
        """A device's clock in a slot. It runs on when the links go round."""
        if self.time_s is None:
            return slot * slot_s
        laps, at = divmod(slot, len(self.time_s))
        return float(self.time_s.item(at) + laps * (self.time_s.item(-1) - self.time_s.item(0) + slot_s))

    def slot_at(self, clock_s: float, slot_s: float) -> int:
        """The slot of the links that `clock_s` falls in."""
        if self.time_s is None:
            return round(clock_s / slot_s) % len(self)
        first_s = self.time_s.item(0)
        within_s = (clock_s - first_s + slot_s / 2) % (self.time_s.item(-1) - first_s + slot_s)
        return int(self.time_s.searchsorted(first_s + within_s)) - 1

    def dated(self, start_s: float, slot_s: float) -> "Links":
        """These links with dates, from `start_s` unless they have their own."""
        return replace(self, time_s=start_s + slot_s * np.arange(len(self))) if self.time_s is None else self


class Recording:
    """A scenario's two traces, over the time that they share. Time that neither measured is left out.

    Attributes:
        interpolated: How many slots lack one link's rate.
        past: How many of the first slots are for training.
        short: Whether there is too little to keep any from it.
    """

    def __init__(self, scenario: HandsetScenario) -> None:
        self._traces = dict(zip(("cellular", "wifi"), scenario.traces(), strict=True))
        self._slot_s = slot_s = scenario.slot_s
        cellular, wifi = (trace.slots(slot_s) for trace in self._traces.values())
        lead = round((wifi.start_s - cellular.start_s) / slot_s)
        first = np.arange(max(lead, 0), min(len(cellular.gaps), len(wifi.gaps) + lead))
        first = first[~(cellular.gaps[first] & wifi.gaps[first - lead])]
        if len(first) < 2:
            raise ScenarioError("the cellular and Wi-Fi traces share less than two slots of time")
        self._time_s = time_s = cellular.start_s + slot_s * first
        dates = time_s if cellular.start_s > EARLIEST_EPOCH_S else None
        self.links = Links(cellular.rate_bps[first], wifi.rate_bps[first - lead], time_s=dates)
        self.interpolated = int((cellular.gaps[first] | wifi.gaps[first - lead]).sum())
        self.short = len(first) < LEAST_DEADLINES * scenario.slots(max(scenario.deadlines_s))
        elapsed = holdout.training_slots(int(first[-1] - first[0]) + 1, slot_s)
        self.past = int(np.searchsorted(first, first[0] + elapsed))
        if not 0.4 < self.past / len(first) < 0.9:  # the logger was off for much of one part
            self.past = holdout.training_slots(len(first), slot_s)

    def trained_on(self, *, whole: bool = False) -> dict[str, Any]:
        """What a policy file keeps to know its training slots again, by the link that tells them best."""
        end_s = float(self._time_s[-1] + self._slot_s if whole else self._time_s[self.past])
        claims = [{"link": link, **holdout.trained_on(trace, end_s)} for link, trace in self._traces.items()]
        return max(claims, key=lambda claim: (len(claim["landmarks"]), len(set(claim["outline"]))))

    def seen_by(self, info: Mapping[str, Any]) -> Flags:
        """The slots that a policy was trained on."""
        match info.get("trained_on"):
            case {"link": "cellular" | "wifi" as link} as claim:
                return holdout.seen(self._traces[link], claim, self._time_s, self._slot_s)
            case {"block_s": float(block_s), "sha256": digest}:
                if block_s > 0 and digest == self._digest(block_s):
                    return np.asarray((np.arange(len(self.links)) + 0.5) * self._slot_s // block_s % 4 != 3)
        return np.zeros(len(self.links), np.bool_)

    def _digest(self, block_s: float) -> str:
        """Version 0.1 knew a trace by its first block, and trained on three blocks in every four."""
        opening = [
            trace.rate_bps[trace.time_s - trace.time_s[0] < block_s] for trace in self._traces.values()
        ]
        return sha256(np.concatenate(opening).tobytes()).hexdigest()
