"""The cell controller: states in, plans out, with each cell's history kept in between."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from ebbline.cell import usage
from ebbline.cell.batch import Batch, make_batch
from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.groups import Groups, OneGroup
from ebbline.cell.history import History, observe
from ebbline.cell.ledger import Ledger
from ebbline.cell.memory import Memory, Remembered, Slot
from ebbline.cell.policy import load_policy
from ebbline.cell.rules import Laxity
from ebbline.cell.state import CellPlan, CellState, Floats
from ebbline.checks import shown
from ebbline.errors import StateError
from ebbline.files import StrPath

if TYPE_CHECKING:
    from ebbline.log import Logger

_BATCH_ROWS = 16_000
"""A longer batch falls out of the processor's cache, and is slower for each row."""

_FEWEST_BATCHED = 3
"""Fewer cells than this are quicker one by one."""

_COMPLAINT_GAP_S = 60.0
_FALLBACK = Laxity()
_NO_HISTORY = History()


class CellController:
    """Gives each waiting upload a QoS level and a rate. It may be shared between threads.

    Args:
        policy: An ONNX policy file, or the name of a rule (`laxity`, `mdop`, `none`). By default, the
            bundled policy.
        logger: A structlog logger that hears of a failing model. By default, the standard `ebbline` logger.

    Attributes:
        policy_for: If set, gives a cell's own policy from its name, or None for `policy`.
    """

    def __init__(self, policy: StrPath | CellPolicy | None = None, *, logger: "Logger | None" = None) -> None:
        self._policy = load_policy(policy)
        self.policy_for: Callable[[str | int], CellPolicy | None] | None = None
        self._logger = logger
        self._complained_s = -_COMPLAINT_GAP_S
        self._memory = Memory()
        self._lock = Lock()

    @property
    def policy(self) -> CellPolicy:
        """The loaded policy in use. `reload` changes it."""
        return self._policy

    def reload(self, policy: StrPath | CellPolicy | None = None) -> None:
        """Swap in another policy, keeping every history. If the file is refused, the old policy stays."""
        self._policy = load_policy(policy)

    def decide(self, state: CellState) -> CellPlan:
        """The plan for the slot that `state` opens."""
        policy = self._policy_of(state)
        with self._lock:
            return self._one(state, *self._memory.recall(state), policy)

    def decide_many(self, states: Iterable[CellState]) -> list[CellPlan]:
        """The same plans as `decide` on each state in turn, in one pass."""
        if not isinstance(states, Iterable):
            raise StateError(f"states is {shown(states)}; it must be a list. `decide` takes one state")
        states = list(states)
        policies = [self._policy_of(state) for state in states]
        plans: dict[int, CellPlan] = {}
        with self._lock:
            for policy, places in _batches(states, policies):
                plans.update(
                    zip(places, self._many([states[place] for place in places], policy), strict=True)
                )
        return [plans[place] for place in range(len(states))]

    def background_bps(self, cell: str | int) -> float | None:
        """The newest estimate of the load that no plan asked for, or None for a cell that is not known."""
        with self._lock:
            slot = self._memory.newest(cell)
        return None if slot is None else float(slot.history.last)

    def _policy_of(self, state: CellState) -> CellPolicy:
        if not isinstance(state, CellState):
            raise StateError(f"state is {shown(state)}; it must be a CellState")
        return (self.policy_for and self.policy_for(state.cell)) or self._policy

    def _one(self, state: CellState, past: Slot | None, keep: bool, policy: CellPolicy) -> CellPlan:
        batch = make_batch(OneGroup(len(state._ids)), *state._limits, state._ids, state._columns)
        sent_bits = usage.sent_in_one(batch, past) if past and usage.is_unsaid(state, past) else 0.0
        background_bps, allowed_bps, sent_bps, ledger = usage.split(state, past, sent_bits)
        history = observe(past.history if past else _NO_HISTORY, batch, background_bps, allowed_bps, sent_bps)
        source = "policy"
        try:
            qos, rate_bps, at_risk, granted_bps = plan(batch, history, policy)
        except Exception as error:  # whatever a model does, the cell gets a plan
            self._complain(policy, error)
            (qos, rate_bps, at_risk, granted_bps), source = plan(batch, history, _FALLBACK), "fallback"
        if keep:
            slot = Slot(
                state.time_s, state.slot_s, batch.ue, _kept(batch, rate_bps), granted_bps, history, ledger
            )
            self._memory.remember(state.cell, Remembered(slot, past))
        return CellPlan(state.ue, qos, rate_bps, at_risk, source)

    def _many(self, states: list[CellState], policy: CellPolicy) -> list[CellPlan]:
        """Plan states of distinct cells together."""
        pasts, keeps = zip(*map(self._memory.recall, states), strict=True)
        if len(states) >= _FEWEST_BATCHED:
            batch, history, ledgers = _observed(states, pasts)
            try:
                qos, rate_bps, at_risk, granted_bps = plan(batch, history, policy)
            except Exception:  # one by one, below, only the cells that the model fails on fall back
                pass
            else:
                histories = map(History._make, np.array(history).T.tolist())
                plans, kept, end = [], _kept(batch, rate_bps), 0
                for state, past, keep, *rest in zip(
                    states, pasts, keeps, granted_bps.tolist(), histories, ledgers, strict=True
                ):
                    rows = slice(end, end := end + len(state._ids))
                    plans.append(CellPlan(state.ue, qos[rows], rate_bps[rows], at_risk[rows], "policy"))
                    if keep:  # a copy, or one silent cell would keep its whole batch alive
                        slot = Slot(
                            state.time_s, state.slot_s, batch.ue[rows].copy(), kept[:, rows].copy(), *rest
                        )
                        self._memory.remember(state.cell, Remembered(slot, past))
                return plans
        return [self._one(*recalled, policy) for recalled in zip(states, pasts, keeps, strict=True)]

    def _complain(self, policy: CellPolicy, error: Exception) -> None:
        if time.monotonic() - self._complained_s >= _COMPLAINT_GAP_S:
            from ebbline.log import default_logger

            self._complained_s = time.monotonic()
            logger = self._logger or default_logger()
            logger.error("model failed; the laxity rule answers", policy=policy.name, error=str(error)[:200])


def _observed(states: list[CellState], pasts: Sequence[Slot | None]) -> tuple[Batch, History, list[Ledger]]:
    """The batch of several cells' states, with its history and each cell's ledger."""
    cells = Groups(np.array([len(state._ids) for state in states]))
    time_s, slot_s, capacity_bps, target_bps = _by_field([state._limits for state in states])
    ue = np.concatenate([state._ids for state in states])
    columns = np.concatenate([state._columns for state in states], 1)
    batch = make_batch(cells, time_s, slot_s, capacity_bps, target_bps, ue, columns)
    unsaid = [
        past if usage.is_unsaid(state, past) else None for state, past in zip(states, pasts, strict=True)
    ]
    splits = list(map(usage.split, states, pasts, usage.sent_in_many(batch, unsaid).tolist()))
    before = History(*_by_field([past.history if past else _NO_HISTORY for past in pasts]))
    history = observe(before, batch, *_by_field([split[:3] for split in splits]))
    return batch, history, [split[3] for split in splits]


def _kept(batch: Batch, rate_bps: Floats) -> Floats:
    """`Slot.rows`, from the rates as they were given out."""
    return np.array((batch.bits, batch.deadline_s, rate_bps[batch.given]))


def _by_field(records: Sequence[tuple[float, ...]]) -> Floats:
    """(fields, cells), from a tuple for each cell."""
    return np.fromiter(chain.from_iterable(records), np.float64).reshape(len(records), -1).T.copy()


def _batches(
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
