"""One choice: the table proposes, and the guard decides. Nothing here is remembered.

The links are taken as a *paid* one and a *free* one. Those are cellular and Wi-Fi, unless Wi-Fi is metered:
then the faster of the two is the paid link, and there is no free one.

This runs in every choice, so its constants are floats and it compares in place of `min` and `max`: the
interpreter is several times quicker at both.
"""

from math import inf

from ebbline.handset import guard
from ebbline.handset.guard import CAUTIOUS_SHARE, LEAST_HOLD_S, RESERVE_S
from ebbline.handset.memory import Memory
from ebbline.handset.policy import HandsetPolicy
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.handset.table import Demand

MAX_SLEEP_S = 3600.0
"""The longest `recheck_s`, so that a device that misses a link's change is not lost for good."""

MAX_SEND_S = 30.0
"""The longest `recheck_s` while sending, unless a slot is longer, so that a stalled link is soon found."""

_IDLE, _FREE, _PAID = range(3)


def choose(
    policy: HandsetPolicy,
    state: HandsetState,
    paid: float | None,
    free: float | None,
    memory: Memory | None,
    guarded: bool,
) -> HandsetChoice:
    """The choice for `state`, given the cellular (`paid`) and Wi-Fi (`free`) rates that are believed."""
    margins = policy.margins
    sizes, deadlines, budget = state.sizes_bytes, state.deadlines_s, state.cellular_budget_bytes
    paid_link, reported_bps = "cellular", state.cellular_bps
    paid_bps = margins.cellular_bps if paid is None else paid
    free_bps = margins.wifi_bps if free is None else free
    if state.wifi_metered:
        if free_bps >= paid_bps and not (free is None and paid and memory is None):
            paid_link, reported_bps, paid, paid_bps = "wifi", state.wifi_bps, free, free_bps
        free = free_bps = 0.0

    fastest_bps = paid_bps if paid_bps > free_bps else free_bps
    if len(sizes) == 1 and (size_bytes := sizes[0]) > 0.0 and (budget is None or budget >= size_bytes):
        row, demands = 0, [(size_bytes, deadlines[0])]
        at_risk = [8.0 * size_bytes > fastest_bps * deadlines[0]]
    else:
        limit_bytes = inf if budget is None else budget
        row, demands, at_risk = guard.triage(sizes, deadlines, paid_bps, free_bps, limit_bytes)
        if not demands:
            return HandsetChoice("idle", None, at_risk, "done", MAX_SLEEP_S)
        if at_risk[row]:
            short = limit_bytes < demands[-1][0]
            row = guard.turn(row, at_risk, sizes, deadlines, fastest_bps, margins.step_s, short)
    due_s = deadlines[row]

    spend_s, spent = inf, False
    if budget is not None and paid_bps > 0.0:
        rate_bps = reported_bps or (paid and max(paid, margins.cellular_bps))
        spend_s = guard.budget_s(budget, demands[-1][0], rate_bps)
        spent = sizes[row] > budget and spend_s < max(LEAST_HOLD_S, memory.lag_s if memory else 0.0)
    if spent or fastest_bps == 0.0:
        link, reason = _FREE if free_bps else _IDLE, "budget" if spent else "no_link"
        recheck_s = margins.step_s if free_bps else max(margins.step_s, min(due_s / 4.0, MAX_SLEEP_S))
    else:
        link, reason, recheck_s = _weigh(
            policy, state, demands, paid, paid_bps, free, free_bps, memory, guarded
        )

    if 0.0 < due_s < recheck_s:
        recheck_s = due_s
    if link == _IDLE:
        return HandsetChoice("idle", None, at_risk, reason, recheck_s)
    if len(demands) > 1:  # the next transfer should not wait long after this one ends
        needed_s = 8.0 * sizes[row] / (free_bps if link == _FREE else paid_bps)
        recheck_s = min(recheck_s, needed_s if needed_s > margins.step_s else margins.step_s)
    if link == _FREE:
        return HandsetChoice("wifi", row, at_risk, reason, recheck_s)
    return HandsetChoice(paid_link, row, at_risk, reason, spend_s if spend_s < recheck_s else recheck_s)


def _weigh(
    policy: HandsetPolicy,
    state: HandsetState,
    demands: list[Demand],
    paid: float | None,
    paid_bps: float,
    free: float | None,
    free_bps: float,
    memory: Memory | None,
    guarded: bool,
) -> tuple[int, str, float]:
    """Which link to take, why, and for how long. `paid_bps` and `free_bps` fill in what is unmeasured."""
    table, share, slot_s = policy.table, policy.margins.share, policy.margins.step_s
    step_s = memory.lag_s if memory is not None and memory.lag_s > slot_s else slot_s
    first_s = demands[0][1]
    send_s = first_s / 32.0
    if send_s > MAX_SEND_S:
        send_s = MAX_SEND_S
    if send_s < slot_s:
        send_s = slot_s

    # What each link is counted on for, and which to take when there is no time to spare.
    sure_paid_bps = paid_bps if paid is not None else CAUTIOUS_SHARE * paid_bps
    sure_free_bps = free_bps if free is not None else 0.0 if paid else CAUTIOUS_SHARE * free_bps
    best_bps = sure_paid_bps if sure_paid_bps > sure_free_bps else sure_free_bps
    fastest = _PAID if paid_bps > free_bps else _FREE
    if paid is None and free:  # Wi-Fi that will not do gives way to cellular that might
        if guard.slack_s(demands, share * free, step_s) < step_s:
            fastest = _PAID
    elif free is None and paid:  # Wi-Fi that might do is worth a try, if its progress can be watched
        hopeless = guard.slack_s(demands, paid, 0.0) < 0
        fastest = _FREE if hopeless or (memory is not None and fastest == _FREE) else _PAID

    if first_s <= 0.0 and guarded:
        return fastest, "late", slot_s
    if state.low_power:
        spare_s = guard.slack_s(demands, CAUTIOUS_SHARE * best_bps, step_s) - RESERVE_S
        if spare_s >= step_s:
            return _IDLE, "low_power", min(spare_s, MAX_SLEEP_S)
    if fastest == _FREE:
        return _FREE, "wifi_best", send_s

    link, lost_s = table.axes.link_state(paid, free_bps), step_s - slot_s
    saving = None if link is None else table.saving(link, demands, lost_s)
    if saving is None:
        link, reason = None, "outside_table"
        slack_s = guard.slack_s(demands, min(share, CAUTIOUS_SHARE) * best_bps, step_s) - RESERVE_S
    elif saving > 0.0:
        return _PAID, "policy", send_s
    else:
        reason = "policy"
        slack_s = guard.slack_s(demands, share * best_bps, step_s) if guarded else inf

    # On a slower link the slack drains more slowly than when idling, so the device may stay on it longer.
    allowed_s = slack_s / (1.0 - sure_free_bps / best_bps) if sure_free_bps < best_bps else inf
    if allowed_s < step_s - 1e-9 or slack_s < -1e-9:
        return _PAID, reason if link is None else "deadline", send_s
    if free_bps > 0.0:
        if memory is not None and memory.wifi.resting(memory.time_s):
            return _IDLE, "wifi_stalled", slot_s
        return _FREE, reason, send_s if send_s < allowed_s else allowed_s

    # Sleep for as long as the guard allows and the table, read that far ahead, still holds back.
    sleep_s = first_s / 2.0
    if sleep_s > MAX_SLEEP_S:
        sleep_s = MAX_SLEEP_S
    if sleep_s > allowed_s:
        sleep_s = allowed_s
    while link is not None and sleep_s > slot_s and table.saving(link, demands, lost_s + sleep_s):
        sleep_s /= 3.0
    return _IDLE, reason, sleep_s if sleep_s > slot_s else slot_s
