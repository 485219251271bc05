"""The guard: what deadlines and a budget allow, whatever the table would like."""

from math import inf

CAUTIOUS_SHARE = 0.3
"""The share of a rate to count on with no table to say better: outside it, on low power, or unmeasured."""

RESERVE_S = 60.0
"""Time kept in hand where there is no table to allow for an outage."""

BURST_BPS = 1e9
"""What a link with no rate to go by may turn out to move, when that would break a budget."""

LEAST_HOLD_S = 0.001
"""A budget that would not last this long is spent."""

Demand = tuple[float, float]
"""The bytes that are due by a deadline, those of earlier transfers included, and that deadline."""


def slack_s(demands: list[Demand], counted_bps: float, step_s: float) -> float:
    """How long the device can idle and still meet every demand at `counted_bps`.

    Each change from one transfer to the next may waste the rest of a step.
    """
    if not counted_bps:
        return -inf
    least_s, changes_s = inf, 0.0
    for size_bytes, deadline_s in demands:
        spare_s = deadline_s - changes_s - 8 * size_bytes / counted_bps
        if spare_s < least_s:
            least_s = spare_s
        changes_s += step_s
    return least_s


def allowed_s(slack: float, rate_bps: float, fastest_bps: float) -> float:
    """How long the device can stay at `rate_bps`, which is 0 for idling, before it needs its fastest link."""
    return slack / (1 - rate_bps / fastest_bps) if rate_bps < fastest_bps else inf


def reach_bytes(deadline_s: float, metered_bps: float, free_bps: float, budget_bytes: float) -> float:
    """The most that can be sent in time if the links stay as they are, one at a time."""
    if metered_bps <= free_bps:
        return free_bps * deadline_s / 8
    metered_s = min(deadline_s, 8 * budget_bytes / metered_bps)
    return (metered_bps * metered_s + free_bps * (deadline_s - metered_s)) / 8


def triage(
    sizes: list[float], deadlines: list[float], metered_bps: float, free_bps: float, budget_bytes: float
) -> tuple[list[int], list[bool]]:
    """The unfinished transfers in deadline order, and which of all the transfers will be late.

    One that will be late anyway gives way, so its bytes do not count against those that follow.
    """
    order = sorted((row for row, size in enumerate(sizes) if size), key=deadlines.__getitem__)
    at_risk = [False] * len(sizes)
    ahead_bytes = 0.0
    for row in order:
        if ahead_bytes + sizes[row] > reach_bytes(deadlines[row], metered_bps, free_bps, budget_bytes):
            at_risk[row] = True
        else:
            ahead_bytes += sizes[row]
    return order, at_risk


def demands_of(rows: list[int], sizes: list[float], deadlines: list[float]) -> list[Demand]:
    """The cumulative demand at each of `rows`, which are in deadline order."""
    total_bytes = 0.0
    return [(total_bytes := total_bytes + sizes[row], deadlines[row]) for row in rows]


def turn(
    order: list[int],
    at_risk: list[bool],
    sizes: list[float],
    deadlines: list[float],
    fastest_bps: float,
    step_s: float,
    short_of_budget: bool,
) -> int:
    """The transfer to send: the first due, unless it is lost and another needs the time or the budget."""
    if not at_risk[order[0]] or not (timely := [row for row in order if not at_risk[row]]):
        return order[0]
    spare_s = slack_s(demands_of(timely, sizes, deadlines), CAUTIOUS_SHARE * fastest_bps, step_s)
    return timely[0] if short_of_budget or spare_s < RESERVE_S + step_s else order[0]


def budget_s(budget_bytes: float, size_bytes: float, rate_bps: float | None) -> float:
    """How long a metered link can run within the budget.

    If `size_bytes` could overrun the budget, the rate is taken to double, since it is only the last seen.
    """
    lasts_s = 8 * budget_bytes / (rate_bps or BURST_BPS)
    return lasts_s if size_bytes <= budget_bytes else lasts_s / 2
