"""The cell controller: states in, plans out, with each cell's history kept in between."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Lock
from typing import TYPE_CHECKING

from ebbline.cell import together, usage
from ebbline.cell.batch import make_batch
from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.groups import OneGroup
from ebbline.cell.history import NO_HISTORY, observe
from ebbline.cell.memory import Memory, Remembered, Slot
from ebbline.cell.policy import load_policy
from ebbline.cell.rules import Laxity
from ebbline.cell.state import CellPlan, CellState
from ebbline.checks import many, name, shown
from ebbline.errors import StateError
from ebbline.files import StrPath

if TYPE_CHECKING:
    from ebbline.log import Logger

_FEWEST_BATCHED = 3
"""Fewer cells than this are quicker one by one."""

_COMPLAINT_GAP_S = 60.0
_FALLBACK = Laxity()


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
        states = many(states)
        policies = [self._policy_of(state) for state in states]
        plans: dict[int, CellPlan] = {}
        with self._lock:
            for policy, places in together.batches(states, policies):
                plans.update(
                    zip(places, self._many([states[place] for place in places], policy), strict=True)
                )
        return [plans[place] for place in range(len(states))]

    def background_bps(self, cell: str | int) -> float | None:
        """The newest estimate of the load that no plan asked for, or None for a cell that is not known."""
        with self._lock:
            slot = self._memory.newest(name("cell", cell))
        return None if slot is None else float(slot.history.last)

    def _policy_of(self, state: CellState) -> CellPolicy:
        if not isinstance(state, CellState):
            raise StateError(f"state is {shown(state)}; it must be a CellState")
        return (self.policy_for and self.policy_for(state.cell)) or self._policy

    def _one(self, state: CellState, past: Slot | None, keep: bool, policy: CellPolicy) -> CellPlan:
        batch = make_batch(OneGroup(len(state._ids)), *state._limits, state._ids, state._columns)
        sent_bits = usage.sent_in_one(batch, past) if past and usage.is_unsaid(state, past) else 0.0
        rates, ledger = usage.split(state, past, sent_bits)
        history = observe(past.history if past else NO_HISTORY, batch, *rates)
        source = "policy"
        try:
            qos, rate_bps, at_risk, granted_bps = plan(batch, history, policy)
        except Exception as error:  # whatever a model does, the cell gets a plan
            self._complain(policy, error)
            (qos, rate_bps, at_risk, granted_bps), source = plan(batch, history, _FALLBACK), "fallback"
        if keep:
            rows = usage.kept_rows(batch, rate_bps)
            slot = Slot(state.time_s, state.slot_s, batch.ue, rows, granted_bps, history, ledger)
            self._memory.remember(state.cell, Remembered(slot, past))
        return CellPlan(state.ue.copy(), qos, rate_bps, at_risk, source)

    def _many(self, states: list[CellState], policy: CellPolicy) -> list[CellPlan]:
        """Plan states of distinct cells."""
        pasts, keeps = zip(*map(self._memory.recall, states), strict=True)
        planned = []
        if len(states) >= _FEWEST_BATCHED:
            with suppress(Exception):  # one by one, only the cells that the model fails on fall back
                planned = together.plan_together(states, pasts, policy)
        if not planned:
            return [self._one(*recalled, policy) for recalled in zip(states, pasts, keeps, strict=True)]
        for state, past, keep, (_, slot) in zip(states, pasts, keeps, planned, strict=True):
            if keep:
                self._memory.remember(state.cell, Remembered(slot, past))
        return [made for made, _ in planned]

    def _complain(self, policy: CellPolicy, error: Exception) -> None:
        if time.monotonic() - self._complained_s >= _COMPLAINT_GAP_S:
            from ebbline.log import default_logger

            self._complained_s = time.monotonic()
            logger = self._logger or default_logger()
            logger.error("model failed; the laxity rule answers", policy=policy.name, error=str(error)[:200])
