"""The guard's arithmetic: what deadlines and a budget allow, whatever a policy would like."""

from math import inf

from ebbline.handset.table import Demand

CAUTIOUS_SHARE = 0.3
"""The share of a rate to count on with no table to say better: outside it, on low power, or unmeasured."""

IN_HAND_S = 60.0
"""Time kept in hand where there is no table to allow for an outage."""

PATIENT_S, RESERVE_SHARE, MAX_RESERVE_S = 1200.0, 0.05, 3600.0
"""A transfer that could wait longer than the first gives up this share of the rest, as a reserve for outages."""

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


def allowed_s(spare_s: float, rate_bps: float, best_bps: float, step_s: float) -> float:
    """How long the device may idle or stay on a slower link, which drains the slack more slowly. 0 under a step."""
    if rate_bps > 0.0 and spare_s >= -1e-9:
        spare_s = spare_s / (1.0 - rate_bps / best_bps) if rate_bps < best_bps else inf
    return spare_s if spare_s >= step_s - 1e-9 else 0.0


def reserve_s(first_deadline_s: float) -> float:
    """How early a transfer is to be finished, given the time that it had at first."""
    return min(RESERVE_SHARE * max(first_deadline_s - PATIENT_S, 0.0), MAX_RESERVE_S)


def budget_s(budget_bytes: float, size_bytes: float, rate_bps: float | None) -> float:
    """How long a metered link can run within the budget.

    If `size_bytes` could overrun the budget, the rate is taken to double, since it is only the last seen.
    """
    lasts_s = 8.0 * budget_bytes / (rate_bps or BURST_BPS)
    return lasts_s if size_bytes <= budget_bytes else lasts_s / 2.0
