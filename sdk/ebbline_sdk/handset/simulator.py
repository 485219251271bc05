"""Journeys, slot by slot. A slot serves one transfer over one link. A deadline ends its transfer."""

from dataclasses import dataclass
from math import inf

from ebbline.handset.state import HandsetState
from ebbline_sdk.handset.episodes import Journey, Transfer
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario


@dataclass(slots=True)
class Progress:
    """What has become of one transfer."""

    transfer: Transfer
    left_bytes: float
    cellular_bytes: float = 0.0
    wifi_bytes: float = 0.0


class Simulation:
    """One journey. Read `state`, `step` with a choice, and go on until it is `over`.

    Args:
        device: The name in each state. None leaves it out, so that an agent uses no memory.
    """

    def __init__(self, scenario: HandsetScenario, links: Links, journey: Journey, device: str | None) -> None:
        self._scenario, self._links, self._costs = scenario, links, scenario.costs
        self._journey, self._device, self._lives = journey, device, scenario.lives
        self.progress = [Progress(transfer, transfer.size_bytes) for transfer in journey.transfers]
        self._coming, self._used = self.progress[::-1], "idle"
        self._waiting: list[Progress] = []
        self._budget_bytes, self._renews = inf, inf
        self.slot = self.missed = 0
        self.cellular_bytes = self.wifi_bytes = self.late_bytes = self.penalty = 0.0
        if scenario.budget and scenario.cellular_metered:  # the first period may be a part, with its share
            period = scenario.slots(scenario.budget.period)
            self._renews = journey.renewal % period
            self._budget_bytes = scenario.budget.size * self._renews / period
        self._admit()

    @property
    def over(self) -> bool:
        return not self._waiting

    @property
    def payment(self) -> float:
        return self._costs.cellular * self.cellular_bytes + self._costs.wifi * self.wifi_bytes

    @property
    def left_bytes(self) -> float:
        return sum(each.left_bytes for each in self._waiting) + self.late_bytes

    def _rates(self, ago: int = 0) -> tuple[float, float]:
        """The true cellular and Wi-Fi rates of the coming slot, or of an earlier one."""
        links = self._links
        at = (self._journey.start + self.slot - ago) % len(links.wifi_bps)
        return links.cellular_bps.item(at), links.wifi_bps.item(at)

    def state(self) -> HandsetState:
        """What the device knows."""
        scenario, waiting, slot_s = self._scenario, self._waiting, self._scenario.slot_s
        cellular, wifi = self._rates(0 if self._links.foresight else 1)
        sizes = [each.left_bytes for each in waiting]
        deadlines = [(each.transfer.due - self.slot) * slot_s for each in waiting]
        single = scenario.transfers == 1 and waiting and not self._lives
        capped = self._renews < inf
        return HandsetState(
            remaining_bytes=sizes[0] if single else sizes,
            deadline_s=deadlines[0] if single else deadlines,
            cellular_bps=None if scenario.hide_unused and cellular and self._used != "cellular" else cellular,
            wifi_bps=None if scenario.hide_unused and wifi and self._used != "wifi" else wifi,
            device=self._device,
            time_s=self._links.clock_s(self._journey.start + self.slot, slot_s),
            priority=[each.transfer.priority for each in waiting] if self._lives else None,
            cellular_metered=scenario.cellular_metered,
            cellular_budget_bytes=self._budget_bytes if capped else None,
            budget_renews_s=(self._renews - self.slot) * slot_s if capped else None,
        )

    def step(self, action: str, transfer: int | None = None) -> None:
        """Run one slot. With no `transfer` named, the first due is sent."""
        if action != "idle" and transfer is not None:
            self._send(action, self._waiting[transfer])
        elif action != "idle":
            self._send(action, min(self._waiting, key=lambda each: each.transfer.due))
        self._used = action
        self.slot += 1
        waiting = []
        for each in self._waiting:
            if each.left_bytes < 1e-3:  # what rounding leaves
                each.left_bytes = 0.0
            elif each.transfer.due > self.slot:
                waiting.append(each)
            else:
                self.missed += 1
                self.late_bytes += each.left_bytes
                self.penalty += self._costs.penalty(each.left_bytes)
        self._waiting = waiting
        self._admit()

    def _send(self, action: str, sent: Progress) -> None:
        moved = min(sent.left_bytes, self._rates()[action == "wifi"] * self._scenario.slot_s / 8)
        if action == "wifi":
            self.wifi_bytes += moved
            sent.wifi_bytes += moved
        else:
            moved = min(moved, self._budget_bytes)
            self._budget_bytes -= moved
            self.cellular_bytes += moved
            sent.cellular_bytes += moved
        sent.left_bytes -= moved

    def _admit(self) -> None:
        coming, budget = self._coming, self._scenario.budget
        if coming and not self._waiting and coming[-1].transfer.arrival > self.slot:
            self.slot, self._used = coming[-1].transfer.arrival, "idle"
        while coming and coming[-1].transfer.arrival <= self.slot:
            self._waiting.append(coming.pop())
        while budget and self._renews <= self.slot:
            self._renews += self._scenario.slots(budget.period)
            self._budget_bytes = budget.size
