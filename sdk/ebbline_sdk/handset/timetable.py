"""The timetable rule: what an engineer would write who knows the hours at which a device has Wi-Fi."""

import numpy as np

from ebbline.arrays import Floats
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.handset.triage import queue
from ebbline.units import DAY_S, WEEK_S
from ebbline_sdk.handset.life import MONDAY_S
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario

CELLULAR_SHARE, IN_HAND_S = 0.625, 300.0

LARGE_BYTES = 500e6
"""A larger transfer must leave enough of the budget for all the smaller ones that are to come."""

REGULAR = 0.8
"""Hours in which a recording had Wi-Fi on this share of its days go in the timetable."""


def timetable(scenario: HandsetScenario, training: Links, usable_bps: float) -> Floats | None:
    """The Wi-Fi rate in each minute of a week, as the scenario states it or a recording shows it."""
    if scenario.routine:
        return scenario.routine.timetable(round(WEEK_S / 60), 60.0)
    if training.time_s is None or len(training) * scenario.slot_s < 2 * DAY_S:
        return None
    minutes = np.arange(training.time_s[0] // 60, training.time_s[-1] // 60)
    rates_bps = training.wifi_bps[np.searchsorted(training.time_s, 60 * minutes).clip(max=len(training) - 1)]
    of_day = (minutes % 1440).astype(int)
    days, up = np.bincount(of_day), np.bincount(of_day, rates_bps >= usable_bps)
    return np.tile((up >= REGULAR * days) * np.bincount(of_day, rates_bps) / np.maximum(days, 1), 7)


class Timetable:
    """Sends over cellular, at the last moment, only the bytes that the timetable's Wi-Fi cannot take."""

    def __init__(
        self, scenario: HandsetScenario, week_bps: Floats, cellular_bps: float, usable_bps: float
    ) -> None:
        self._counted_bps, self._usable_bps = CELLULAR_SHARE * cellular_bps, usable_bps
        self._in_hand_s = IN_HAND_S + scenario.slot_s
        self._week_bytes: list[float] = np.cumsum(np.append(0.0, week_bps * 60 / 8)).tolist()
        self._week_s: list[float] = np.cumsum(np.append(0.0, (week_bps > 0) * 60)).tolist()
        self._daily_bytes = scenario.daily_bytes(up_to_bytes=LARGE_BYTES)
        self._begun: set[tuple[object, int]] = set()

    def decide(self, state: HandsetState) -> HandsetChoice:
        action, row = "wifi", None
        if state.wifi_bps is not None and state.wifi_bps < self._usable_bps:
            row = self._urgent(state)
            action = "idle" if row is None else "cellular"
        return HandsetChoice(action, row, [False] * len(state.sizes_bytes), "rule", 0.0)

    def _urgent(self, state: HandsetState) -> int | None:
        """The first transfer that Wi-Fi cannot finish, once cellular has only just the time for all such."""
        now_s, total_bytes, first = state.time_s or 0.0, 0.0, None
        for row in queue(state)[0]:
            size_bytes, deadline_s = state.sizes_bytes[row], state.deadlines_s[row]
            short_bytes = total_bytes + size_bytes - _between(self._week_bytes, now_s, deadline_s)
            name = state.device, round(now_s + deadline_s)
            if (
                short_bytes > 0
                and name not in self._begun
                and not self._affordable(state, size_bytes, short_bytes)
            ):
                continue
            total_bytes += size_bytes
            if short_bytes > 0:
                first = first or (row, name)
                dry_s = deadline_s - _between(self._week_s, now_s, deadline_s)
                if 8 * short_bytes / self._counted_bps + self._in_hand_s >= dry_s:
                    self._begun.add(first[1])
                    return first[0]
        return None

    def _affordable(self, state: HandsetState, size_bytes: float, short_bytes: float) -> bool:
        if state.cellular_budget_bytes is None:
            return True
        kept_bytes = (
            self._daily_bytes * (state.budget_renews_s or 0.0) / DAY_S if size_bytes > LARGE_BYTES else 0.0
        )
        return min(short_bytes, size_bytes) <= state.cellular_budget_bytes - kept_bytes


def _between(totals: list[float], now_s: float, within_s: float) -> float:
    """How much a week's running total rises from now."""

    def total(time_s: float) -> float:
        weeks, since_s = divmod(time_s - MONDAY_S, WEEK_S)
        minute, part = divmod(since_s / 60, 1)
        return weeks * totals[-1] + (1 - part) * totals[int(minute)] + part * totals[int(minute) + 1]

    return total(now_s + within_s) - total(now_s)
