"""Whatever earliest-deadline-first at full rate finishes in time on steady links, the agent does too.

benchmarks/handset_deadlines.py runs many more of these cases.
"""

import math
import random
from collections import Counter
from typing import NamedTuple

from ebbline import HandsetAgent, HandsetState

POLICY_SLOT_S = 5.0


class Case(NamedTuple):
    """`slot_s` is None for a device that asks when it is told to. A transfer is (arrival, due, bytes)."""

    slot_s: float | None
    remembered: bool
    cellular_bps: float
    wifi_reported_bps: float
    wifi_bps: float
    transfers: list[tuple[float, float, float]]


def draw_case(rng):
    def between(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    remembered = rng.random() < 0.7
    slot_s = rng.choice([None, between(0.1, 900 if remembered else POLICY_SLOT_S)])
    cellular_bps, reported_bps = between(1e5, 3e8), rng.choice([0, 1, 1]) * between(1e5, 3e8)
    wifi_bps = reported_bps * rng.choice([1, 1, 0, rng.random()])
    span_s = between(2, 150) * (slot_s or between(1, 100))
    count, load = rng.randint(1, 6), rng.choice([rng.random(), rng.uniform(0.8, 1.0)])
    transfers, before_s = [], 0.0
    for due_s in sorted(rng.uniform(0.1, 1) * span_s for _ in range(count)):
        arrival_s = rng.choice([0, 0, 0, rng.random() * before_s])
        transfers.append((arrival_s, due_s, load * (due_s - before_s) * max(cellular_bps, wifi_bps) / 8))
        before_s = due_s
    rng.shuffle(transfers)
    return Case(slot_s, remembered, cellular_bps, reported_bps, wifi_bps, transfers)


def edf_finishes(waiting, now_s, rate_bps, slot_s, lost_s=0.0):
    """The oracle. A slot serves one transfer, and each transfer loses `lost_s` first."""
    for due_s, size_bytes in sorted(waiting):
        needed_s = lost_s + 8 * size_bytes / rate_bps
        if now_s + needed_s > due_s:
            return False
        now_s += math.ceil(needed_s / slot_s) * slot_s if slot_s else needed_s
    return True


def promised(case, waiting, now_s):
    """Wi-Fi that is slower than it says, and than cellular, may cost a slot for each transfer to find out."""
    if case.wifi_bps == case.wifi_reported_bps or case.wifi_bps >= case.cellular_bps:
        return edf_finishes(waiting, now_s, max(case.cellular_bps, case.wifi_bps), case.slot_s)
    return edf_finishes(waiting, now_s, case.cellular_bps, None, max(case.slot_s or 0, POLICY_SLOT_S))


def outcome(policy, case):
    """`kept` or `broken`, for what waits when the last transfer is first seen; or `impossible`."""
    agent = HandsetAgent(policy)

    def ask(now_s, waiting):
        state = HandsetState(
            remaining_bytes=[size for _, size in waiting],
            deadline_s=[due_s - now_s for due_s, _ in waiting],
            cellular_bps=case.cellular_bps,
            wifi_bps=case.wifi_reported_bps if now_s >= 0 else 0,
            device="device" if case.remembered else None,
            time_s=1e4 + now_s,
        )
        return agent.decide(state)

    for slot in (-3, -2, -1) if case.slot_s else ():  # nothing can allow for a period that it has not seen
        ask(slot * case.slot_s, [(1e6, 1.0)])
    now_s, coming, waiting = 0.0, sorted(case.transfers), []
    while coming or waiting:
        if coming and coming[0][0] <= now_s:
            while coming and coming[0][0] <= now_s:
                waiting.append(list(coming.pop(0)[1:]))
            if not coming and not promised(case, waiting, now_s):
                return "impossible"
        choice = ask(now_s, waiting)
        step_s = case.slot_s or min(choice.recheck_s, coming[0][0] - now_s if coming else math.inf)
        rate_bps = {"idle": 0, "cellular": case.cellular_bps, "wifi": case.wifi_bps}[choice.action]
        if rate_bps:
            sent = waiting[choice.transfer]
            needed_s = 8 * sent[1] / rate_bps
            sent[1] -= rate_bps * step_s / 8
            if needed_s <= step_s and now_s + needed_s <= sent[0] + 1e-6:
                del waiting[choice.transfer]
                step_s = case.slot_s or needed_s
        now_s += step_s
        if not coming and any(due_s <= now_s for due_s, _ in waiting):
            return "broken"
        waiting = [each for each in waiting if each[0] > now_s]
    return "kept"


def outcomes(policy, seeds):
    return {seed: outcome(policy, draw_case(random.Random(seed))) for seed in seeds}


def test_what_can_be_in_time_is(bundled):
    found = outcomes(
        bundled, [*range(1500), 15611, 26500, 76782]
    )  # in the last three, a new transfer is like an old
    assert [seed for seed, result in found.items() if result == "broken"] == []
    assert Counter(found.values())["kept"] > 900
