"""What the agent remembers of one device: its links, its transfers, its routine and its needs."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from ebbline.handset.budget import Needs, Rank, rank_of
from ebbline.handset.routine import DATED_FROM_S, DATED_TO_S, Routine
from ebbline.handset.sleep import Sleep
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.handset.table import Margins
from ebbline.handset.trust import FRESH_S, Link

SILENCE_S = 1200.0
"""A device that is this much later than it was asked to be was off. Only its routine and needs are kept."""

LEEWAY_S = 1.25
"""Deadlines may be rounded to seconds. With more leeway, a new transfer passes for one that has just ended."""

DUE_STEP_S = 4.0
"""A transfer is known again by when it is due, to within about this much."""

Watched = tuple[int, float, float, int, int]
"""A transfer's index, size and deadline; how many transfers there were, and how many had that deadline."""


class Sighting(NamedTuple):
    """A transfer as it was when it first appeared."""

    size_bytes: float
    deadline_s: float


@dataclass(slots=True)
class Memory:
    """One device's past. `see` takes each state, and `note` the choice that was made on it.

    Attributes:
        behind_s: The time of a state that came out of order, until one comes in order.
        lag_s: How long the device takes to ask again, if it was late or asks at a fixed period of its own.
        elapsed_s: The time between the last two states.
        action, reason, recheck_s, watched: The last choice, and its transfer, or the first if it idled.
        paying: The rank of that transfer and the link's rate, if it was spending a budget.
        refused: When each transfer that the budget was not paying for is due, with its rank and size.
        sightings: By when they are due, in steps of `DUE_STEP_S`.
    """

    time_s: float
    behind_s: float = inf
    lag_s: float = 0.0
    elapsed_s: float = 0.0
    action: str = "idle"
    reason: str = ""
    recheck_s: float = 0.0
    watched: Watched | None = None
    paying: tuple[Rank, float] | None = None
    refused: list[tuple[float, Rank, float]] = field(default_factory=list)
    sightings: dict[float, Sighting] = field(default_factory=dict)
    cellular: Link = field(default_factory=Link)
    wifi: Link = field(default_factory=Link)
    routine: Routine = field(default_factory=Routine)
    needs: Needs = field(default_factory=Needs)
    sleep: Sleep | None = None

    def lapsed(self, now_s: float) -> bool:
        """Whether the device has been silent too long, or its clock has stayed set back."""
        if now_s < self.time_s:
            return now_s > self.behind_s
        return now_s > self.time_s + self.recheck_s + self.lag_s + SILENCE_S

    def resumed(self, now_s: float) -> "Memory":
        """What is left after a lapse."""
        self.routine.interrupt(now_s)
        if self.needs.daily_bytes:
            self.needs.advance(max(now_s - self.time_s, 0.0))
        return Memory(now_s, sightings=self.sightings, routine=self.routine, needs=self.needs)

    def see(self, now_s: float, state: HandsetState, margins: Margins) -> tuple[float | None, float | None]:
        """Take in a state no older than the last, and return the cellular and Wi-Fi rates to go by."""
        elapsed_s = now_s - self.time_s
        self.time_s, self.behind_s = now_s, inf
        left_bytes = self._follow(elapsed_s, state, self.watched) if self.watched and elapsed_s else None
        if state.priority is not None or state.cellular_budget_bytes is not None:
            self._count_needs(elapsed_s, left_bytes)
        wifi_bps = self.wifi.believed(now_s, state.wifi_bps)
        if DATED_FROM_S <= now_s < DATED_TO_S:
            self.routine.see(now_s, 0.0 if state.wifi_metered else wifi_bps, margins.wifi_bps)
        return self.cellular.believed(now_s, state.cellular_bps), wifi_bps

    def note(self, state: HandsetState, choice: HandsetChoice) -> None:
        """Keep the choice, and enough of one transfer to know it again."""
        self.action, self.reason, self.recheck_s = choice.action, choice.reason, choice.recheck_s
        row, deadlines = choice.transfer or 0, state.deadlines_s
        if count := len(deadlines):
            siblings = deadlines.count(deadlines[row]) if count > 1 else 1
            self.watched = (row, state.sizes_bytes[row], deadlines[row], count, siblings)
        else:
            self.watched = None
        if True in choice.at_risk:  # a link that was found wanting a while ago is worth another try
            for link in (self.cellular, self.wifi):
                if self.time_s - link.judged_s > FRESH_S:
                    link.forgive()
        if state.priority is not None or state.cellular_budget_bytes is not None:
            self._note_needs(state, choice)

    def sighting(self, state: HandsetState, row: int) -> Sighting:
        """How a transfer first appeared. Only those that are asked after are remembered."""
        due = (self.time_s + state.deadlines_s[row]) // DUE_STEP_S
        known = self.sightings
        if (first := known.get(due)) is None:
            new = Sighting(state.sizes_bytes[row], state.deadlines_s[row])
            first = known[due] = known.get(due - 1.0) or known.get(due + 1.0) or new
            if len(known) > 4 * len(state.deadlines_s):
                waiting = {(self.time_s + deadline_s) // DUE_STEP_S for deadline_s in state.deadlines_s}
                self.sightings = {key: known[key] for key in waiting & known.keys()}
        return first

    def rank(self, state: HandsetState, row: int) -> Rank:
        first_bytes = max(self.sighting(state, row).size_bytes, state.sizes_bytes[row])
        return rank_of(state.priority_of(row), first_bytes)

    def _follow(self, elapsed_s: float, state: HandsetState, watched: Watched) -> float | None:
        """Credit the chosen link with what its transfer has moved. Returns what is left of it, if that shows.

        Transfers have no names and may change places, so one is known by a deadline that has drawn nearer by
        about the time that has passed, and a size that has not grown. If any has gone, this may be only a
        sibling of one that ended, and it shows nothing.
        """
        row, size, deadline_s, transfers, siblings = watched
        sizes, deadlines = state.sizes_bytes, state.deadlines_s
        leeway_s = LEEWAY_S if elapsed_s > 2.0 * LEEWAY_S else elapsed_s / 2.0
        soonest_s, latest_s = deadline_s - elapsed_s - leeway_s, deadline_s - elapsed_s + leeway_s
        if (
            row >= len(sizes)
            or sizes[row] > size
            or deadlines[row] <= soonest_s
            or deadlines[row] >= latest_s
        ):
            alike = [
                other
                for other, due_s in enumerate(deadlines)
                if sizes[other] <= size and (soonest_s < due_s < latest_s or due_s == deadline_s <= 0.0)
            ]
            if not alike:
                return None
            row = max(alike, key=sizes.__getitem__)

        # The lag follows a device that was quicker than before, was late, or asks at a fixed period of its own.
        if (
            elapsed_s <= self.lag_s
            or elapsed_s > 1.2 * self.recheck_s
            or (elapsed_s < 0.9 * self.recheck_s and abs(elapsed_s - self.elapsed_s) < 0.1 * elapsed_s)
        ):
            self.lag_s = elapsed_s
        self.elapsed_s = elapsed_s

        if (
            self.action == "idle"
            or len(sizes) < transfers
            or (siblings > 1 and deadlines.count(deadlines[row]) < siblings)
        ):
            return None
        if sizes[row] > 0.0 and self.reason != "cell_room":  # a paced link does not show what it can do
            link = self.wifi if self.action == "wifi" else self.cellular
            now_bps = state.wifi_bps if self.action == "wifi" else state.cellular_bps
            link.credit(self.time_s, size - sizes[row], elapsed_s, dropped=now_bps == 0.0)
        return sizes[row]

    def _count_needs(self, elapsed_s: float, left_bytes: float | None) -> None:
        """Add what was paid for since the last state, and what has fallen due unpaid."""
        self.needs.advance(elapsed_s)
        if self.paying and self.watched and elapsed_s:
            (rank, rate_bps), size_bytes = self.paying, self.watched[1]
            ended_bytes = min(size_bytes, rate_bps * elapsed_s / 8.0)
            self.needs.add(rank, ended_bytes if left_bytes is None else size_bytes - left_bytes)
        for due_s, rank, size_bytes in self.refused:
            if due_s <= self.time_s:
                self.needs.add(rank, size_bytes)
        self.refused = []

    def _note_needs(self, state: HandsetState, choice: HandsetChoice) -> None:
        """Keep what `_count_needs` will count at the next state."""
        self.paying = None
        link = self.wifi if choice.action == "wifi" else self.cellular
        metered = state.wifi_metered if choice.action == "wifi" else state.cellular_metered
        if choice.transfer is not None and metered:
            self.paying = self.rank(state, choice.transfer), link.rate_bps or inf
        self.refused = [
            (self.time_s + deadline_s, self.rank(state, row), state.sizes_bytes[row])
            for row, deadline_s in enumerate(state.deadlines_s)
            if choice.at_risk[row]
            and row != choice.transfer
            and 0.0 < deadline_s <= choice.recheck_s + self.lag_s
        ]
