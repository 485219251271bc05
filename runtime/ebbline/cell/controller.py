"""The cell controller: states in, plans out, with each cell's history kept in between."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from ebbline.cell import usage
from ebbline.cell.batch import make_batch
from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.groups import Groups, OneGroup
from ebbline.cell.history import History, observe
from ebbline.cell.memory import Memory, Slot
from ebbline.cell.policy import load_policy
from ebbline.cell.rules import Laxity
from ebbline.cell.state import LARGEST, CellPlan, CellState
from ebbline.checks import shown
from ebbline.errors import StateError
from ebbline.files import StrPath

if TYPE_CHECKING:
    from ebbline.log import Logger

_BATCH_ROWS = 16_000
"""A longer batch falls out of the processor's cache, and is slower for each row."""

_COMPLAINT_GAP_S = 60.0
_FALLBACK = Laxity()
_NO_HISTORY = History()

Recalled = tuple[CellState, Slot | None, bool]


class CellController:
    """Gives each waiting upload a QoS level and a rate. It may be shared between threads.

    Args:
        policy: An ONNX policy file, or the name of a rule (`laxity`, `mdop`, `none`). By default, the
            bundled policy.
        logger: A structlog logger that hears of a failing model. By default, the standard `ebbline` logger.

    Attributes:
        policy: The policy in use.
        policy_for: If set, gives a cell's own policy from its name, or None for `policy`.
    """

    def __init__(self, policy: StrPath | CellPolicy | None = None, *, logger: "Logger | None" = None) -> None:
        self.policy = load_policy(policy)
        self.policy_for: Callable[[str | int], CellPolicy | None] | None = None
        self._logger = logger
        self._complained_s = -_COMPLAINT_GAP_S
        self._memory = Memory()
        self._lock = Lock()

    def reload(self, policy: StrPath | None = None) -> None:
        """Swap in another policy, keeping every history. If the file is refused, the old policy stays."""
        self.policy = load_policy(policy)

    def decide(self, state: CellState) -> CellPlan:
        """The plan for the slot that `state` opens."""
        policy = self._policy_of(state)
        with self._lock:
            return self._plan([(state, *self._memory.recall(state))], policy)[0]

    def decide_many(self, states: Iterable[CellState]) -> list[CellPlan]:
        """The same plans as `decide` on each state in turn, in one pass."""
        states = list(states)
        policies = [self._policy_of(state) for state in states]
        plans: dict[int, CellPlan] = {}
        with self._lock:
            for policy, places in _batches(states, policies):
                recalled = [(states[place], *self._memory.recall(states[place])) for place in places]
                plans.update(zip(places, self._plan(recalled, policy), strict=True))
        return [plans[place] for place in range(len(states))]

    def background_bps(self, cell: str | int) -> float | None:
        """The newest estimate of the load that no plan asked for, or None for a cell that is not known."""
        with self._lock:
            slot = self._memory.newest(cell)
        return None if slot is None else float(slot.history.last)

    def _policy_of(self, state: CellState) -> CellPolicy:
        if not isinstance(state, CellState):
            raise StateError(f"state is {shown(state)}; it must be a CellState")
        return (self.policy_for and self.policy_for(state.cell)) or self.policy

    def _plan(self, recalled: list[Recalled], policy: CellPolicy) -> list[CellPlan]:
        """Plan states of distinct cells together."""
        sent = _sent_bits(recalled)
        readings = [
            _reading(state, past, bits) for (state, past, _), bits in zip(recalled, sent, strict=True)
        ]
        if len(recalled) == 1:
            state, past, _ = recalled[0]
            cells: Groups = OneGroup(len(state._ids))
            values: Any = readings[0][0]
            ue, columns = state._ids, state._columns
            before = past.history if past else _NO_HISTORY
        else:
            cells = Groups(np.array([len(state._ids) for state, _, _ in recalled]))
            values = np.array([reading[0] for reading in readings]).T.copy()
            ue = np.concatenate([state._ids for state, _, _ in recalled])
            columns = np.concatenate([state._columns for state, _, _ in recalled], axis=1)
            before = History(
                *np.array([past.history if past else _NO_HISTORY for _, past, _ in recalled]).T.copy()
            )

        time_s, slot_s, capacity_bps, target_bps, background_bps, granted_bps, sent_bps = values
        batch = make_batch(cells, time_s, slot_s, capacity_bps, target_bps, ue, columns)
        history = observe(before, batch, background_bps, granted_bps, sent_bps)
        source = "policy"
        try:
            plans = plan(batch, history, policy)
        except Exception as error:  # whatever a model does, the cell gets a plan
            if len(recalled) > 1:
                return [self._plan([one], policy)[0] for one in recalled]
            self._complain(policy, error)
            plans, source = plan(batch, history, _FALLBACK), "fallback"

        if len(recalled) == 1:
            outcomes = [(plans.granted_bps, history)]
        else:
            histories = map(History._make, np.array(history).T.tolist())
            outcomes = list(zip(plans.granted_bps.tolist(), histories, strict=True))
        results, end = [], 0
        for (state, past, keep), (_, ledger), outcome in zip(recalled, readings, outcomes, strict=True):
            rows = slice(end, end := end + len(state._ids))
            rate_bps = plans.rate_bps[rows]
            results.append(CellPlan(state.ue, plans.qos[rows], rate_bps, plans.at_risk[rows], source))
            if keep:
                slot = Slot(
                    state.time_s, state.slot_s, state._ids, state._columns, rate_bps.copy(), *outcome, ledger
                )
                self._memory.remember(state.cell, slot, past)
        return results

    def _complain(self, policy: CellPolicy, error: Exception) -> None:
        if time.monotonic() - self._complained_s >= _COMPLAINT_GAP_S:
            from ebbline.log import default_logger

            self._complained_s = time.monotonic()
            logger = self._logger or default_logger()
            logger.error("model failed; the laxity rule answers", policy=policy.name, error=str(error)[:200])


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


def _sent_bits(recalled: list[Recalled]) -> list[float | None]:
    """What each cell's rows show was sent since its last slot, where `managed_bps` does not already say."""
    sent: list[float | None] = [None] * len(recalled)
    asked = [
        (place, state, past)
        for place, (state, past, _) in enumerate(recalled)
        if past
        and state.time_s > past.time_s
        and (state.managed_bps is None or state.load_age_s or state.load_window_s not in (None, state.slot_s))
    ]
    if asked:
        places, states, pasts = zip(*asked, strict=True)
        bits = usage.sent_bits(
            _rows([past.ue for past in pasts], [past.columns for past in pasts]),
            np.concatenate([past.rate_bps for past in pasts]),
            _rows([state._ids for state in states], [state._columns for state in states]),
            np.array([state.time_s - past.time_s for _, state, past in asked]),
            np.array([state.slot_s for state in states]),
        )
        for place, amount in zip(places, bits.tolist(), strict=True):
            sent[place] = amount
    return sent


def _rows(ues: list[np.ndarray], columns: list[np.ndarray]) -> usage.Rows:
    cell = np.arange(len(ues)).repeat([len(ue) for ue in ues])
    return usage.Rows(cell, np.concatenate(ues), np.concatenate(columns, axis=1))


def _reading(
    state: CellState, past: Slot | None, sent_bits: float | None
) -> tuple[tuple[float, ...], usage.Ledger]:
    """A state's single values as the core takes them, with the load split into background and managed."""
    slot_s, capacity_bps = min(state.slot_s, LARGEST), min(state.capacity_bps, LARGEST)
    managed_bps, ledger = state.managed_bps, past.ledger if past else ()
    granted_bps = sent_bps = 0.0
    if past and state.time_s > past.time_s:
        granted_bps = past.granted_bps
        elapsed_s = state.time_s - past.time_s
        sent_bps = min((managed_bps or 0.0) if sent_bits is None else sent_bits / elapsed_s, capacity_bps)
        window_s, age_s = state.load_window_s or slot_s, state.load_age_s or 0.0
        if ledger or age_s or window_s != slot_s:
            ledger = usage.entered(
                ledger or ((past.time_s, 0.0),), state.time_s, sent_bps * elapsed_s, window_s + age_s
            )
            if managed_bps is None:
                managed_bps = usage.mean_bps(ledger, state.time_s - age_s, window_s)
    if managed_bps is None:
        managed_bps = sent_bps
    background_bps = max(min(state.load_bps, capacity_bps) - managed_bps, 0.0)
    return (
        state.time_s,
        slot_s,
        capacity_bps,
        state.target_bps,
        background_bps,
        granted_bps,
        sent_bps,
    ), ledger
