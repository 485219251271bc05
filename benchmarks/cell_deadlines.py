"""Whether the cell's guard keeps every deadline that can be kept, on random steady workloads.

    python benchmarks/cell_deadlines.py [--cases 100000] [--seed 0]

A case counts if earliest-deadline-first at full rate, in continuous time, finishes every upload in time. If the
controller then leaves one late, a linear programme says whether any plan of one rate a slot could have done better.
Nothing here shares code with the guard or the simulator.
"""

import argparse
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from ebbline import CellController, CellState

LATE_BITS = 8.0
"""A byte left at a deadline is late. Less is the rounding of whole rates."""


class Case(NamedTuple):
    slot_s: float
    capacity_bps: float
    target_bps: float
    background_bps: float
    ue: np.ndarray
    link_bps: np.ndarray
    """For each UE. The other columns have a row for each upload."""
    bits: np.ndarray
    due_s: np.ndarray


def drawn(rng):
    """A case whose uploads are scaled to use 30% to all of what earliest-deadline-first can finish."""
    slot_s, ues = float(np.exp(rng.uniform(np.log(0.1), np.log(900)))), int(rng.choice([1, 2, 5, 12]))
    rows = int(rng.integers(1, 2 * ues + 2))
    background_bps = rng.uniform(0, 36e6)
    due = rng.uniform(0.2, rng.choice([3, 8, 25]), rows)
    due = np.ceil(due) if rng.random() < 0.2 else due
    ue, link_bps = rng.integers(0, ues, rows), np.floor(np.exp(rng.uniform(np.log(1e6), np.log(5e7), ues)))
    bits = link_bps[ue] * due * slot_s * rng.uniform(0.02, 1, rows)
    case = Case(
        slot_s, 4e7, background_bps * rng.uniform(0, 1.3), background_bps, ue, link_bps, bits, due * slot_s
    )
    most = 1 / np.max(earliest_first_ends_s(case) / case.due_s)  # every end is in proportion to the sizes
    return case._replace(bits=bits * most * min(rng.uniform(0.3, 1.15), 0.999))


def earliest_first_ends_s(case):
    left, ends_s, now_s = case.bits.tolist(), np.zeros(len(case.ue)), 0.0
    waiting = np.argsort(case.due_s, kind="stable").tolist()
    while waiting:
        cell_bps, link_bps, rates = case.capacity_bps - case.background_bps, case.link_bps.tolist(), {}
        for row in waiting:
            if (rate := min(cell_bps, link_bps[case.ue[row]])) > 1e-6:
                rates[row], cell_bps = rate, cell_bps - rate
                link_bps[case.ue[row]] -= rate
        first = min(rates, key=lambda row: left[row] / rates[row])
        step_s = left[first] / rates[first]
        for row, rate in rates.items():
            left[row] -= rate * step_s
        ends_s[first] = now_s = now_s + step_s
        waiting.remove(first)
    return ends_s


def late_bits(case, controller):
    """Follow the controller's plans, checking that each keeps to the links and the cell."""
    left, managed_bps, late = case.bits.copy(), 0.0, 0.0
    for slot in range(int(np.ceil(case.due_s.max() / case.slot_s - 1e-9))):
        deadline_s = case.due_s - slot * case.slot_s
        live = np.flatnonzero(left > 1e-3)
        state = CellState(
            cell=0,
            time_s=slot * case.slot_s,
            slot_s=case.slot_s,
            capacity_bps=case.capacity_bps,
            target_bps=case.target_bps,
            load_bps=case.background_bps + managed_bps,
            managed_bps=managed_bps,
            ue=case.ue[live],
            remaining_bytes=left[live] / 8,
            deadline_s=deadline_s[live],
            link_bps=case.link_bps[case.ue[live]],
        )
        rate_bps = np.zeros(len(left))
        rate_bps[live] = controller.decide(state).rate_bps
        assert rate_bps.sum() <= case.capacity_bps - case.background_bps + 1e-3
        assert (np.bincount(case.ue, rate_bps, len(case.link_bps)) <= case.link_bps + 1e-3).all()
        due = (deadline_s > 1e-9 * case.slot_s) & (deadline_s <= case.slot_s * (1 + 1e-9))
        late = max(late, np.max((left - rate_bps * deadline_s) * due))
        sent = np.minimum(rate_bps * case.slot_s, left)
        left, managed_bps = left - sent, sent.sum() / case.slot_s
    controller.restore(0, None)
    return late


def plannable_share(case):
    """The largest multiple of every upload that some plan of one rate a slot sends in time."""
    rows, ues, due = len(case.ue), len(case.link_bps), case.due_s / case.slot_s
    slots = int(np.ceil(due.max()))
    row, slot = np.nonzero(due[:, None] > np.arange(slots))
    rate, scale = (
        np.arange(len(row)),
        len(row),
    )  # the variables: Mbit/s for each row and slot, and the multiple
    entries = [
        (-np.minimum(due[row] - slot, 1.0), row, rate),
        (case.bits / case.slot_s / 1e6, np.arange(rows), np.full(rows, scale)),
        (np.ones(scale), rows + slot, rate),
        (np.ones(scale), rows + slots + case.ue[row] * slots + slot, rate),
    ]
    values, lines, columns = map(np.concatenate, zip(*entries, strict=True))
    free_bps = np.full(slots, case.capacity_bps - case.background_bps)
    limits = np.concatenate([np.zeros(rows), free_bps, case.link_bps.repeat(slots)]) / 1e6
    matrix = coo_array((values, (lines, columns)), (rows + slots + ues * slots, scale + 1))
    return -linprog(-1.0 * (np.arange(scale + 1) == scale), matrix, limits).fun


def verdict(case, controller):
    if late_bits(case, controller) < LATE_BITS:
        return "in time"
    return "missed" if plannable_share(case) > 1 + 1e-6 else "no plan of one rate a slot could"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    controllers, counts = [CellController(), CellController("laxity")], Counter()
    for number in range(options.cases):
        case = drawn(np.random.default_rng((options.seed, number)))
        counts[found := verdict(case, controllers[number % 2])] += 1
        if found == "missed":
            print(
                f"case {number} missed; a plan could send {plannable_share(case):.4f} times its bytes",
                flush=True,
            )
    print(dict(counts))


if __name__ == "__main__":
    main()
