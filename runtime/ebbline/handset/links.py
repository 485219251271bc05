"""A device's two links as the agent weighs them: a *paid* one and a *free* one."""

from collections.abc import Sequence
from math import inf

from ebbline.handset.guard import CAUTIOUS_SHARE
from ebbline.handset.memory import Memory
from ebbline.handset.routine import Window, offered
from ebbline.handset.state import HandsetState
from ebbline.handset.table import Demand, Margins

MAX_SLEEP_S = 3600.0
"""The longest `recheck_s`, so that a device that misses a link's change is not lost for good."""


class Links:
    """As a rule cellular is paid and Wi-Fi is free. If both are metered, one is paid and there is no free one.

    Attributes:
        paid, free: The action that takes each.
        paid_known_bps, free_known_bps: The rates that are believed, or None for a link that is not measured.
        paid_bps, free_bps: The same, with the usual rate for a link that is not measured.
        sure_paid_bps, sure_free_bps: What each is counted on for.
        fastest: The action that takes the faster, or empty text unless both rates are known.
        fastest_bps, best_bps: The higher rate, and the higher of those that are counted on.
        metered: Whether the paid link costs anything.
        budget_bytes: What the paid link may still carry.
        horizon_s: The longest sleep. It ends when the budget renews, and when Wi-Fi is due.
        windows: The Wi-Fi that the device's routine promises. Their clock reads `now_s`.
    """

    def __init__(
        self,
        state: HandsetState,
        paid_bps: float | None,
        free_bps: float | None,
        margins: Margins,
        memory: Memory | None,
    ) -> None:
        self.paid, self.free = "cellular", "wifi"
        usual_paid_bps, usual_free_bps = margins.cellular_bps, margins.wifi_bps
        if state.wifi_metered:
            if not state.cellular_metered or _wifi_is_better(state, paid_bps, free_bps, margins, memory):
                self.paid, self.free = self.free, self.paid
                paid_bps, free_bps = free_bps, paid_bps
                usual_paid_bps, usual_free_bps = usual_free_bps, usual_paid_bps
            if state.cellular_metered:
                free_bps = 0.0
        self.metered = state.cellular_metered or state.wifi_metered
        self.budget_bytes, self.horizon_s = inf, MAX_SLEEP_S
        if state.cellular_budget_bytes is not None and self.metered:
            self.budget_bytes = state.cellular_budget_bytes
            if state.budget_renews_s is not None:
                self.horizon_s = min(state.budget_renews_s, MAX_SLEEP_S)

        self.paid_known_bps, self.free_known_bps = paid_bps, free_bps
        if paid_bps is not None and free_bps is not None:
            self.paid_bps = self.sure_paid_bps = paid_bps
            self.free_bps = self.sure_free_bps = free_bps
            self.fastest = self.paid if paid_bps > free_bps else self.free
            self.fastest_bps = self.best_bps = paid_bps if paid_bps > free_bps else free_bps
        else:
            self.paid_bps = usual_paid_bps if paid_bps is None else paid_bps
            self.sure_paid_bps = CAUTIOUS_SHARE * usual_paid_bps if paid_bps is None else paid_bps
            self.free_bps = usual_free_bps if free_bps is None else free_bps
            guess_bps = 0.0 if paid_bps else CAUTIOUS_SHARE * usual_free_bps
            self.sure_free_bps = guess_bps if free_bps is None else free_bps
            self.fastest = ""
            self.fastest_bps = max(self.paid_bps, self.free_bps)
            self.best_bps = max(self.sure_paid_bps, self.sure_free_bps)

        self.now_s = 0.0
        self.windows: Sequence[Window] = ()
        if memory is not None and memory.routine.windows:
            self.now_s, self.windows = memory.time_s, memory.routine.expected(memory.time_s)
            if self.windows and self.windows[0].start_s - self.now_s < self.horizon_s:
                self.horizon_s = self.windows[0].start_s - self.now_s

    def uncovered(
        self, demands: list[Demand], reserved: list[Demand], step_s: float
    ) -> tuple[list[Demand], list[Demand]]:
        """The bytes that the routine leaves of each demand, in the time that is left without Wi-Fi."""
        left, left_reserved = [], []
        for (size_bytes, deadline_s), (_, reserved_s) in zip(demands, reserved, strict=True):
            wifi_bytes, wifi_s = offered(self.windows, self.now_s + deadline_s - step_s)
            if size_bytes > wifi_bytes:
                left.append((size_bytes - wifi_bytes, deadline_s - wifi_s))
                # Wi-Fi that may come just before the deadline stands in for the reserve.
                hopeful = any(each.maybe_s < self.now_s + deadline_s < each.end_s for each in self.windows)
                left_reserved.append(left[-1] if hopeful else (left[-1][0], min(left[-1][1], reserved_s)))
        return left, left_reserved

    def free_bytes(self, within_s: float) -> float:
        """What can go for nothing in this time, by the free link as it is or by the routine."""
        return max(self.sure_free_bps * within_s / 8.0, offered(self.windows, self.now_s + within_s)[0])

    def most_bytes(self, within_s: float) -> float:
        """What can go in this time at all, over one link at a time."""
        wifi_bytes, wifi_s = offered(self.windows, self.now_s + within_s)
        return max(
            self.fastest_bps * max(within_s, 0.0) / 8.0,
            wifi_bytes + self.paid_bps * (within_s - wifi_s) / 8.0,
        )


def _wifi_is_better(
    state: HandsetState,
    cellular_bps: float | None,
    wifi_bps: float | None,
    margins: Margins,
    memory: Memory | None,
) -> bool:
    """Of two metered links. With no memory Wi-Fi may be dead unnoticed, so cellular is kept while it will do."""
    rate_bps = margins.cellular_bps if cellular_bps is None else cellular_bps
    if (margins.wifi_bps if wifi_bps is None else wifi_bps) < rate_bps:
        return False
    if memory is not None or not cellular_bps:
        return True
    return 8.0 * sum(state.sizes_bytes) > cellular_bps * min(state.deadlines_s, default=0.0)
