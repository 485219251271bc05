"""Many cells' states as one batch, and that batch's results taken apart again."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from ebbline.cell import usage
from ebbline.cell.batch import make_batch
from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.groups import Groups
from ebbline.cell.history import NO_HISTORY, History, observe
from ebbline.cell.memory import Slot
from ebbline.cell.state import CellPlan, CellState, Floats

_BATCH_ROWS = 16_000
"""A longer batch falls out of the processor's cache, and is slower for each row."""


def batches(
    states: Sequence[CellState], policies: Sequence[CellPolicy]
) -> Iterator[tuple[CellPolicy, list[int]]]:
    """The places of states that can be planned together: under one policy, and no cell twice."""
    turns: dict[str | int, int] = {}
    rounds: dict[tuple[int, int], list[int]] = {}
    for place, state in enumerate(states):
        turn = turns[state.cell] = turns.get(state.cell, -1) + 1
        rounds.setdefault((turn, id(policies[place])), []).append(place)
    for _, places in sorted(rounds.items()):
        first = rows = 0
        for end, place in enumerate(places, 1):
            rows += len(states[place]._ids) + 1
            if rows >= _BATCH_ROWS or end == len(places):
                yield policies[place], places[first:end]
                first, rows = end, 0


def plan_together(
    states: Sequence[CellState], pasts: Sequence[Slot | None], policy: CellPolicy
) -> list[tuple[CellPlan, Slot]]:
    """Each state's plan, and the slot to remember of it. It raises whatever the policy does."""
    cells = Groups(np.array([len(state._ids) for state in states]))
    time_s, slot_s, capacity_bps, target_bps = _by_field([state._limits for state in states])
    ue = np.concatenate([state._ids for state in states])
    columns = np.concatenate([state._columns for state in states], 1)
    batch = make_batch(cells, time_s, slot_s, capacity_bps, target_bps, ue, columns)

    unsaid = [
        past if usage.is_unsaid(state, past) else None for state, past in zip(states, pasts, strict=True)
    ]
    sent_bits = usage.sent_in_many(batch, unsaid).tolist()
    rates, ledgers = zip(*map(usage.split, states, pasts, sent_bits), strict=True)
    before = History(*_by_field([past.history if past else NO_HISTORY for past in pasts]))
    history = observe(before, batch, *_by_field(rates))
    qos, rate_bps, at_risk, granted_bps = plan(batch, history, policy)

    kept = usage.kept_rows(batch, rate_bps)
    each_rows = [slice(*ends) for ends in pairwise([0, *cells.sizes.cumsum().tolist()])]
    histories = map(History._make, np.array(history).T.tolist())
    return [
        (
            CellPlan(state.ue.copy(), qos[rows], rate_bps[rows], at_risk[rows], "policy"),
            # Copies, or one silent cell would keep its whole batch alive.
            Slot(
                state.time_s, state.slot_s, batch.ue[rows].copy(), kept[:, rows].copy(), granted, own, ledger
            ),
        )
        for state, rows, granted, own, ledger in zip(
            states, each_rows, granted_bps.tolist(), histories, ledgers, strict=True
        )
    ]


def _by_field(records: Sequence[tuple[float, ...]]) -> Floats:
    """(fields, cells), from a tuple for each cell."""
    return np.fromiter(chain.from_iterable(records), np.float64).reshape(len(records), -1).T.copy()
