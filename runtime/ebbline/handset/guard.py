"""The guard: what deadlines and a budget allow, whatever the table would like."""

from collections.abc import Sequence
from math import inf

from ebbline.handset.table import Demand

CAUTIOUS_SHARE = 0.3
"""The share of a rate to count on with no table to say better: outside it, on low power, or unmeasured."""

RESERVE_S = 60.0
"""Time kept in hand where there is no table to allow for an outage."""

BURST_BPS = 1e9
"""What a link with no rate to go by may turn out to move, when that would break a budget."""

LEAST_HOLD_S = 0.001
"""A budget that would not last this long is spent."""


def slack_s(demands: list[Demand], counted_bps: float, step_s: float) -> float:
    """How long the device can idle and still meet every demand at `counted_bps`.

    Each change from one transfer to the next may waste the rest of a step.
    """
    if counted_bps == 0.0:
        return -inf
    least_s, changes_s = inf, 0.0
    for size_bytes, deadline_s in demands:
        spare_s = deadline_s - changes_s - 8.0 * size_bytes / counted_bps
        if spare_s < least_s:
            least_s = spare_s
        changes_s += step_s
    return least_s


def triage(
    sizes: list[float], deadlines: list[float], paid_bps: float, free_bps: float, budget_bytes: float
) -> tuple[int, list[Demand], list[bool]]:
    """The first unfinished transfer that is due, the demand at each in turn, and which will be late.

    A transfer is late if the links as they are, one at a time, cannot reach it. It then gives way, so its
    bytes do not count against those that follow.
    """
    at_risk = [False] * len(sizes)
    demands: list[Demand] = []
    first, total_bytes, ahead_bytes = 0, 0.0, 0.0
    lasts_s = 8.0 * budget_bytes / paid_bps if paid_bps > free_bps else -inf
    for row in by_deadline(deadlines):
        size_bytes, deadline_s = sizes[row], deadlines[row]
        if size_bytes == 0.0:
            continue
        if not demands:
            first = row
        total_bytes += size_bytes
        demands.append((total_bytes, deadline_s))
        paid_s = deadline_s if deadline_s < lasts_s else lasts_s if lasts_s > 0.0 else 0.0
        if 8.0 * (ahead_bytes + size_bytes) > paid_bps * paid_s + free_bps * (deadline_s - paid_s):
            at_risk[row] = True
        else:
            ahead_bytes += size_bytes
    return first, demands, at_risk


def by_deadline(deadlines: list[float]) -> Sequence[int]:
    """The transfers in deadline order, with ties as they were given."""
    return (0,) if len(deadlines) == 1 else sorted(range(len(deadlines)), key=deadlines.__getitem__)


def demands_of(rows: Sequence[int], sizes: list[float], deadlines: list[float]) -> list[Demand]:
    """The cumulative demand at each of `rows`, which are in deadline order."""
    total_bytes = 0.0
    return [(total_bytes := total_bytes + sizes[row], deadlines[row]) for row in rows]


def turn(
    first: int,
    at_risk: list[bool],
    sizes: list[float],
    deadlines: list[float],
    fastest_bps: float,
    step_s: float,
    short_of_budget: bool,
) -> int:
    """The transfer to send when the `first` due is lost: itself, until another needs the time or budget."""
    timely = [row for row in by_deadline(deadlines) if sizes[row] and not at_risk[row]]
    if not timely:
        return first
    spare_s = slack_s(demands_of(timely, sizes, deadlines), CAUTIOUS_SHARE * fastest_bps, step_s)
    return timely[0] if short_of_budget or spare_s < RESERVE_S + step_s else first


def budget_s(budget_bytes: float, size_bytes: float, rate_bps: float | None) -> float:
    """How long a metered link can run within the budget.

    If `size_bytes` could overrun the budget, the rate is taken to double, since it is only the last seen.
    """
    lasts_s = 8.0 * budget_bytes / (rate_bps or BURST_BPS)
    return lasts_s if size_bytes <= budget_bytes else lasts_s / 2.0
