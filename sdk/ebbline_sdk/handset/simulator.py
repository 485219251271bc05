"""Journeys, slot by slot. A slot serves one transfer over one link. A deadline ends its transfer."""

import numpy as np

from ebbline.checks import shown
from ebbline.handset.state import HandsetState
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.handset.episodes import Journey
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario


class Simulation:
    """One journey. Read `state`, `step` with a choice, and go on until it is `over`.

    Args:
        device: The name in each state. None leaves it out, so that an agent uses no memory.
    """

    def __init__(self, scenario: HandsetScenario, links: Links, journey: Journey, device: str | None) -> None:
        self._scenario, self._links, self._costs = scenario, links, scenario.costs
        self._start, self._device = journey.start, device
        self._coming = journey.transfers[::-1]
        self._used = "idle"
        self._left: list[float] = []
        self._due: list[int] = []
        self.slot = self.missed = 0
        self.cellular_bytes = self.wifi_bytes = self.late_bytes = self.penalty = 0.0
        self._admit()

    @property
    def over(self) -> bool:
        return not self._left

    @property
    def payment(self) -> float:
        return self._costs.cellular * self.cellular_bytes + self._costs.wifi * self.wifi_bytes

    @property
    def left_bytes(self) -> float:
        return sum(self._left) + self.late_bytes

    def _rates(self, ago: int = 0) -> tuple[float, float]:
        """The true cellular and Wi-Fi rates of the coming slot, or of an earlier one."""
        links = self._links
        at = (self._start + self.slot - ago) % len(links.wifi_bps)
        return links.cellular_bps.item(at), links.wifi_bps.item(at)

    def state(self) -> HandsetState:
        """What the device knows. Its clock counts from the first slot of the links."""
        slot, slot_s = self.slot, self._scenario.slot_s
        cellular, wifi = self._rates(0 if self._links.foresight else 1)
        hide, single = self._scenario.hide_unused, self._scenario.transfers == 1 and self._left
        return HandsetState(
            remaining_bytes=self._left[0] if single else self._left,
            deadline_s=(self._due[0] - slot) * slot_s
            if single
            else [(due - slot) * slot_s for due in self._due],
            cellular_bps=None if hide and cellular and self._used != "cellular" else cellular,
            wifi_bps=None if hide and wifi and self._used != "wifi" else wifi,
            device=self._device,
            time_s=(self._start + slot) * slot_s,
        )

    def step(self, action: str, transfer: int | None = None) -> None:
        """Run one slot. With no `transfer` named, the first due is sent."""
        left, due = self._left, self._due
        if action != "idle":
            row = due.index(min(due)) if transfer is None else transfer
            if not isinstance(row, int | np.integer) or not 0 <= row < len(left):
                raise EvaluationError(f"a policy chose transfer {shown(row)}, but {len(left)} are waiting")
            moved = min(left[row], self._rates()[action == "wifi"] * self._scenario.slot_s / 8)
            left[row] -= moved
            if action == "wifi":
                self.wifi_bytes += moved
            else:
                self.cellular_bytes += moved
        self._used = action
        self.slot += 1
        if self.slot in due or min(left) < 1e-3:
            for row in reversed(range(len(left))):
                finished = left[row] < 1e-3  # what rounding leaves
                if not finished and due[row] == self.slot:
                    self.missed += 1
                    self.late_bytes += left[row]
                    self.penalty += self._costs.penalty(left[row])
                if finished or due[row] == self.slot:
                    del left[row], due[row]
        if self._coming:
            self._admit()

    def _admit(self) -> None:
        if not self._left and self._coming[-1].arrival > self.slot:
            self.slot, self._used = self._coming[-1].arrival, "idle"
        while self._coming and self._coming[-1].arrival <= self.slot:
            transfer = self._coming.pop()
            self._left.append(transfer.size_bytes)
            self._due.append(transfer.due)
