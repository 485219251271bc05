"""Which transfers are served when the links or the budget cannot serve them all."""

from collections.abc import Container
from itertools import accumulate
from math import inf

from ebbline.handset import guard
from ebbline.handset.budget import Rank
from ebbline.handset.links import Links
from ebbline.handset.memory import Memory
from ebbline.handset.state import HandsetState
from ebbline.handset.table import Demand

MAX_LEVELS = 8
"""Priorities that are told apart in one state. The less important ones beyond these count as the last."""

WORTH_PAYING = 2.0
"""A transfer that will be late anyway is paid for only if that sends it this many times as fast."""


def queue(state: HandsetState, without: Container[int] = ()) -> tuple[list[int], list[Demand], float]:
    """The unfinished transfers in deadline order, the demand at each, and the least rate that meets them all."""
    sizes, deadlines = state.sizes_bytes, state.deadlines_s
    rows, demands = [], []
    total_bytes = needed_bps = 0.0
    for row in (0,) if len(sizes) == 1 else sorted(range(len(sizes)), key=deadlines.__getitem__):
        if sizes[row] and row not in without:
            total_bytes += sizes[row]
            rows.append(row)
            demands.append((total_bytes, deadline_s := deadlines[row]))
            if 8.0 * total_bytes > needed_bps * deadline_s:
                needed_bps = 8.0 * total_bytes / deadline_s if deadline_s > 0.0 else inf
    return rows, demands, needed_bps


class Triage:
    """Takes transfers by priority and then by deadline, and keeps each that fits beside those before it.

    Attributes:
        timely: Those that can be in time, in deadline order.
        late: Those that cannot, but are worth paying for, by priority.
        unpaid: The rest, by priority, each with its reason. They go only on a free link.
        spendable_bytes: The budget, less what is kept back for more important transfers to come.
    """

    def __init__(self, state: HandsetState, rows: list[int], links: Links, memory: Memory | None) -> None:
        self._state, self._rows, self._links, self._memory = state, rows, links, memory
        self._kept: dict[tuple[Rank, bool], float] = {}
        self._served_bytes = [0.0] * len(rows)
        self._most_bytes = [links.most_bytes(state.deadlines_s[row]) for row in rows]
        self._free_bytes = [self._unbudgeted_bytes(state.deadlines_s[row]) for row in rows]
        # Paid bytes take the place of any that a slower free link would have carried in their time.
        slower = links.sure_free_bps < links.paid_bps
        self._gain = 1.0 - links.sure_free_bps / links.paid_bps if slower else 1.0
        self._shortfall_bytes = 0.0  # what the free link cannot take of those that are served
        self.spendable_bytes = 0.0
        self.late: list[int] = []
        self.unpaid: dict[int, str] = {}

        levels = sorted({state.priority_of(row) for row in rows})[:MAX_LEVELS]
        lost = []
        for level in levels:
            lost += self._serve(
                [at for at, row in enumerate(rows) if min(state.priority_of(row), levels[-1]) == level]
            )
        self.timely = [row for row, served in zip(rows, self._served_bytes, strict=True) if served]
        for row in lost:
            self._place(row)

    def first(self, step_s: float) -> int:
        """The transfer to send: the first due, but a late one only until a timely one needs the link."""
        if not self.timely:
            return self.late[0] if self.late else next(iter(self.unpaid))
        state, timely = self._state, self.timely[0]
        if not self.late or state.deadlines_s[self.late[0]] > state.deadlines_s[timely]:
            return timely
        counted_bps = guard.CAUTIOUS_SHARE * self._links.fastest_bps
        _, demands, _ = queue(state, without={*self.late, *self.unpaid})
        spare_s = guard.slack_s(demands, counted_bps, step_s)
        return timely if spare_s < guard.IN_HAND_S + step_s else self.late[0]

    def _serve(self, places: list[int]) -> list[int]:
        """Serve what fits of one level, given as places in the deadline order. Returns the rows that do not."""
        link_room, free_room = self._room(self._most_bytes), self._room(self._free_bytes)
        added_bytes, lost = 0.0, []
        for at in places:
            row = self._rows[at]
            size_bytes, allowed_bytes = self._state.sizes_bytes[row], self._allowed_bytes(row)
            shortfall_bytes = added_bytes + size_bytes - free_room[at]
            affordable = shortfall_bytes <= max(self._shortfall_bytes, self._gain * allowed_bytes) + 1e-3
            if affordable and added_bytes + size_bytes <= link_room[at] * (1.0 + 1e-12):
                self._served_bytes[at] = size_bytes
                added_bytes += size_bytes
                self._shortfall_bytes = max(self._shortfall_bytes, shortfall_bytes)
                self.spendable_bytes = max(self.spendable_bytes, allowed_bytes)
            else:
                lost.append(row)
        return lost

    def _room(self, limits_bytes: list[float]) -> list[float]:
        """For each place, how much more can be sent by its deadline without passing any later limit."""
        spare = [
            limit - sent for limit, sent in zip(limits_bytes, accumulate(self._served_bytes), strict=True)
        ]
        return list(accumulate(reversed(spare), min))[::-1]

    def _place(self, row: int) -> None:
        """A transfer that will be late is paid for if the budget can finish it, and paying helps enough."""
        links, size_bytes, allowed_bytes = self._links, self._state.sizes_bytes[row], self._allowed_bytes(row)
        if self._shortfall_bytes / self._gain + size_bytes > allowed_bytes:
            self.unpaid[row] = "budget"
        elif (
            links.metered
            and links.paid_bps > links.free_bps
            and links.free_bytes(WORTH_PAYING * 8.0 * size_bytes / links.paid_bps) > size_bytes * (1.0 + 1e-9)
        ):
            self.unpaid[row] = "late"
        else:
            self.late.append(row)
            self._shortfall_bytes += self._gain * size_bytes
            self.spendable_bytes = max(self.spendable_bytes, allowed_bytes)

    def _unbudgeted_bytes(self, deadline_s: float) -> float:
        """What can go by a deadline without this budget: for nothing, or well after the budget has renewed."""
        renews_s = self._state.budget_renews_s
        renewed_s = 0.0 if renews_s is None else max(deadline_s - renews_s, 0.0)
        renewed_bytes = self._links.sure_paid_bps * renewed_s / 8.0 / WORTH_PAYING
        return max(self._links.free_bytes(deadline_s), renewed_bytes)

    def _allowed_bytes(self, row: int) -> float:
        """The budget, less what this transfer must leave for the more important ones to come."""
        state, memory, budget_bytes = self._state, self._memory, self._links.budget_bytes
        if memory is None or budget_bytes == inf or state.budget_renews_s is None:
            return budget_bytes
        rank, first_bytes = memory.rank(state, row), memory.sighting(state, row).size_bytes
        begun = state.sizes_bytes[row] < first_bytes
        key = rank, begun
        if key not in self._kept:
            self._kept[key] = memory.needs.kept_bytes(rank, first_bytes, begun, state.budget_renews_s)
        return max(budget_bytes - self._kept[key], 0.0)
