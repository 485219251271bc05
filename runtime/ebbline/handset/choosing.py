"""One choice: the table proposes, and the guard decides. Nothing here is remembered.

The links are taken as a *paid* one and a *free* one. Those are cellular and Wi-Fi, unless Wi-Fi is metered:
then the faster of the two is the paid link, and there is no free one.
"""

from math import inf

from ebbline.handset import guard
from ebbline.handset.guard import CAUTIOUS_SHARE, RESERVE_S, Demand
from ebbline.handset.memory import Memory
from ebbline.handset.policy import HandsetPolicy
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.handset.table import Table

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
    _, step_s, usual_cellular_bps, usual_wifi_bps = policy.margins
    sizes, deadlines, budget = state._sizes, state._deadlines, state.cellular_budget_bytes
    paid_link, reported_bps = "cellular", state.cellular_bps
    paid_bps = usual_cellular_bps if paid is None else paid
    free_bps = usual_wifi_bps if free is None else free
    if state.wifi_metered:
        if free_bps >= paid_bps and not (free is None and paid and memory is None):
            paid_link, reported_bps, paid, paid_bps = "wifi", state.wifi_bps, free, free_bps
        free = free_bps = 0.0

    if len(sizes) == 1 and budget is None and sizes[0]:
        row, demands = 0, [(sizes[0], deadlines[0])]
        at_risk = [8 * sizes[0] > (paid_bps if paid_bps > free_bps else free_bps) * deadlines[0]]
    else:
        limit_bytes = inf if budget is None else budget
        order, at_risk = guard.triage(sizes, deadlines, paid_bps, free_bps, limit_bytes)
        if not order:
            return HandsetChoice("idle", None, at_risk, "done", MAX_SLEEP_S)
        demands = guard.demands_of(order, sizes, deadlines)
        short = limit_bytes < demands[-1][0]
        row = guard.turn(order, at_risk, sizes, deadlines, max(paid_bps, free_bps), step_s, short)

    spend_s, spent = inf, False
    if budget is not None and paid_bps:
        spend_s = guard.budget_s(
            budget, demands[-1][0], reported_bps or (paid and max(paid, usual_cellular_bps))
        )
        spent = sizes[row] > budget and spend_s < max(guard.LEAST_HOLD_S, memory.lag_s if memory else 0.0)
    if spent or not (paid_bps or free_bps):
        link, reason = _FREE if free_bps else _IDLE, "budget" if spent else "no_link"
        recheck_s = step_s if free_bps else max(step_s, min(deadlines[row] / 4, MAX_SLEEP_S))
    else:
        link, reason, recheck_s = _weigh(
            policy, state, demands, paid, paid_bps, free, free_bps, memory, guarded
        )

    if 0 < deadlines[row] < recheck_s:
        recheck_s = deadlines[row]
    if link == _IDLE:
        return HandsetChoice("idle", None, at_risk, reason, recheck_s)
    if len(demands) > 1:  # the next transfer should not wait long after this one ends
        recheck_s = min(recheck_s, max(8 * sizes[row] / (free_bps if link == _FREE else paid_bps), step_s))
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
    table = policy.table
    share, slot_s, _, _ = policy.margins
    step_s = memory.lag_s if memory is not None and memory.lag_s > slot_s else slot_s
    first_s = demands[0][1]
    send_s = first_s / 32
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

    if first_s <= 0 and guarded:
        return fastest, "late", slot_s
    if state.low_power:
        spare_s = guard.slack_s(demands, CAUTIOUS_SHARE * best_bps, step_s) - RESERVE_S
        if spare_s >= step_s:
            return _IDLE, "low_power", min(spare_s, MAX_SLEEP_S)
    if fastest == _FREE:
        return _FREE, "wifi_best", send_s

    link = table.axes.link_state(paid, free_bps)
    spends = None if link is None else _spends(table, link, demands, step_s - slot_s)
    if spends is None:
        reason = "outside_table"
        slack_s = guard.slack_s(demands, min(share, CAUTIOUS_SHARE) * best_bps, step_s) - RESERVE_S
    else:
        reason = "policy"
        slack_s = guard.slack_s(demands, share * best_bps, step_s) if guarded else inf
    if spends:
        return _PAID, reason, send_s
    allowed_s = guard.allowed_s(slack_s, sure_free_bps, best_bps)
    if allowed_s < step_s - 1e-9 or slack_s < -1e-9:
        return _PAID, reason if spends is None else "deadline", send_s
    if free_bps:
        if memory is not None and memory.wifi.resting(memory.time_s):
            return _IDLE, "wifi_stalled", slot_s
        return _FREE, reason, send_s if send_s < allowed_s else allowed_s

    # Sleep for as long as the guard allows and the table, read that far ahead, still holds back.
    sleep_s = first_s / 2 if first_s < 2 * MAX_SLEEP_S else MAX_SLEEP_S
    if allowed_s < sleep_s:
        sleep_s = allowed_s
    if link is not None and spends is not None:
        while sleep_s > slot_s and _spends(table, link, demands, step_s - slot_s + sleep_s):
            sleep_s /= 3
    return _IDLE, reason, sleep_s if sleep_s > slot_s else slot_s


def _spends(table: Table, link: int, demands: list[Demand], ahead_s: float) -> bool | None:
    """Whether the table takes cellular for any demand, `ahead_s` from now. None if one is outside it."""
    spends: bool | None = False
    for size_bytes, deadline_s in demands:
        saving = table.saving(link, size_bytes, deadline_s - ahead_s)
        if saving is None:
            spends = None
        elif saving > 0:
            return True
    return spends
