"""The cell controller: states in, plans out, with each cell's history kept in between."""

from collections.abc import Callable, Iterable
from threading import RLock
from typing import TYPE_CHECKING

from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.ledger import Ledger
from ebbline.cell.memory import Memory, Remembered
from ebbline.cell.past import Past, past_of
from ebbline.cell.policy import PolicySource, load_policy
from ebbline.cell.rows import plan_of, slot_of
from ebbline.cell.rules import Laxity
from ebbline.cell.slot import Slot
from ebbline.cell.snapshot import Snapshot, frozen, thawed
from ebbline.cell.state import CellPlan, CellState
from ebbline.cell.usage import follow
from ebbline.checks import many, name, shown
from ebbline.compiled import warn_if_uncompiled
from ebbline.errors import StateError, policy_failure
from ebbline.throttle import Throttle

if TYPE_CHECKING:
    from ebbline.log import Logger

_BATCH_ROWS = 2_000
"""A longer batch falls out of the processor's cache, and is slower for each row."""

_FALLBACK = Laxity()


class CellController:
    """Gives each waiting upload a QoS level and a rate. It may be shared between threads.

    Args:
        policy: An ONNX policy file, the name of a rule (`laxity`, `seasonal`, `mdop`, `none`), or any object
            with `decide(state)`. By default, the bundled policy.
        logger: A structlog logger that hears of a failing model. By default, the standard `ebbline` logger.

    Attributes:
        policy_for: If set, gives a cell's own policy from its name, or None for `policy`.
    """

    def __init__(self, policy: PolicySource = None, *, logger: "Logger | None" = None) -> None:
        self._policy = load_policy(policy)
        self.policy_for: Callable[[str | int], CellPolicy | None] | None = None
        self._throttle = Throttle(logger, quiet_s=60.0)
        self._memory = Memory()
        self._lock = RLock()  # a user's policy may ask the controller about its cell
        warn_if_uncompiled(logger)

    @property
    def policy(self) -> CellPolicy:
        """The loaded policy in use. `reload` changes it."""
        return self._policy

    def reload(self, policy: PolicySource = None) -> None:
        """Swap in another policy, keeping every history. If the file is refused, the old policy stays."""
        self._policy = load_policy(policy)

    def decide(self, state: CellState) -> CellPlan:
        """The plan for the slot that `state` opens."""
        return self._decide([state])[0]

    def decide_many(self, states: Iterable[CellState]) -> list[CellPlan]:
        """The same plans as `decide` on each state in turn. A model is asked about many cells at once."""
        return self._decide(many(states))

    def _decide(self, states: list[CellState]) -> list[CellPlan]:
        jobs = []
        for state in states:
            if not isinstance(state, CellState):
                raise StateError(f"state is {shown(state)}; it must be a CellState")
            jobs.append(_job(state, (self.policy_for and self.policy_for(state.cell)) or self._policy))
        with self._lock:
            return _decide(jobs, self._memory, self._throttle)

    def background_bps(self, cell: str | int) -> float | None:
        """The newest estimate of the load that no plan asked for, or None for a cell that is not known."""
        with self._lock:
            known = self._memory.get(name("cell", cell))
        return None if known is None else float(known.newest.history.last)

    def profiled(self) -> dict[str | int, float]:
        """The cells that have a profile of their days, and how many bins of ten minutes each has learned."""
        with self._lock:
            return {cell: profile.closed for cell, profile in self._memory.profiles.of.items()}

    def snapshot(self, cell: str | int, *, profile_only: bool = False) -> Snapshot | None:
        """All that is remembered of a cell, as plain values that msgpack packs. None for one that is not known."""
        cell = name("cell", cell)
        with self._lock:
            return frozen(
                None if profile_only else self._memory.get(cell), self._memory.profiles.of.get(cell)
            )

    def restore(self, cell: str | int, snapshot: Snapshot | None) -> None:
        """Remember a snapshot as all that is known of a cell. Raises `ValueError` for one that cannot be read."""
        cell = name("cell", cell)
        known, profile = (None, None) if snapshot is None else thawed(snapshot)
        with self._lock:
            self._memory.profiles.restore(cell, profile)
            if known is None:
                self._memory.forget(cell)
            else:
                self._memory.remember(cell, known)


class _Job:
    """One state, on its way to a plan."""

    state: CellState
    policy: CellPolicy
    slot: Slot
    past: Past | None
    current: bool
    """Whether the state is to be remembered."""
    ledger: Ledger
    source: str


def _job(state: CellState, policy: CellPolicy) -> _Job:
    job = _Job()
    job.state, job.policy, job.source = state, policy, "policy"
    return job


def _decide(jobs: list[_Job], memory: Memory, throttle: Throttle) -> list[CellPlan]:
    """Plan the jobs in batches. A cell that comes again starts a new one, for it follows on from its last plan."""
    plans: list[CellPlan] = []
    while len(plans) < len(jobs):
        batch: dict[str | int, _Job] = {}
        by_policy: dict[int, list[_Job]] = {}
        rows = 0
        for place in range(len(plans), len(jobs)):
            job = jobs[place]
            if job.state.cell in batch or rows >= _BATCH_ROWS:
                break
            _open(job, memory)
            batch[job.state.cell] = job
            by_policy.setdefault(id(job.policy if job.policy.batched else job), []).append(job)
            rows += len(job.slot.rows) + 1
        for alike in by_policy.values():
            _plan(alike, throttle)
        plans += [_close(job, memory) for job in batch.values()]
    return plans


def _open(job: _Job, memory: Memory) -> None:
    job.slot = slot_of(job.state)
    job.past, job.current = memory.recall(job.state.cell, job.slot)
    job.ledger = follow(job.state, job.slot, job.past)
    job.slot.profile = memory.profiles.see(job.state.cell, job.slot, job.current)


def _plan(jobs: list[_Job], throttle: Throttle) -> None:
    """Whatever a policy does, each cell gets a plan. Only those that it also fails on alone fall back."""
    first = jobs[0]
    try:
        plan([job.slot for job in jobs], first.policy)
    except Exception as error:
        reason = policy_failure(error)
        throttle.error("model failed; the laxity rule answers", policy=first.policy.name, error=reason)
        if len(jobs) == 1:
            first.source = "fallback"
            plan([first.slot], _FALLBACK)
        else:
            for job in jobs:
                _plan([job], throttle)


def _close(job: _Job, memory: Memory) -> CellPlan:
    state, slot = job.state, job.slot
    if job.current:
        memory.remember(state.cell, Remembered(past_of(slot, job.ledger), job.past))
    unsplit = job.past is None and len(slot.rows) > 0 and state.managed_bps is None
    background_bps = slot.history.last if job.current and not unsplit else None
    result = plan_of(state, slot, job.source, background_bps)
    # A long call holds one batch's rows at a time. They go in their own order, so the next lie in order in memory.
    slot.by_deadline = slot.rows = []
    return result
