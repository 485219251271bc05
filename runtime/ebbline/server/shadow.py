"""A candidate policy that decides beside the live one, and is never obeyed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ebbline.cell import policy as cell_policies
from ebbline.cell.rules import RULES
from ebbline.cell.state import CellPlan, CellState
from ebbline.files import StrPath
from ebbline.handset import policy as handset_policies
from ebbline.handset.policy import HandsetPolicy
from ebbline.log import Logger
from ebbline.record import snapshots
from ebbline.server.deciders import Deciders, Observer
from ebbline.server.watch import Policy, WatchedPolicy
from ebbline.wire.messages import Decision, State


@dataclass
class Differences:
    """Counts since the candidate was loaded.

    Attributes:
        compared: Decisions that both policies made.
        differed: Those in which any row's QoS or rate differed, or a handset's action or transfer.
        failed: Those in which the candidate's model failed.
        live_bytes: What the live policy's plans allowed to be sent.
        shadow_bytes: What the candidate's would have.
        moved_bytes: The sum over rows of the gap between the two.
    """

    compared: int = 0
    differed: int = 0
    failed: int = 0
    live_bytes: float = 0.0
    shadow_bytes: float = 0.0
    moved_bytes: float = 0.0


class Shadow(Observer):
    """Gives the candidate each state with the live policy's own history, once the reply has left.

    Devices follow the live plans, so a history of its own would tell the candidate that its grants go unused.
    """

    def __init__(self, source: StrPath, deciders: Deciders, logger: Logger) -> None:
        self._deciders, self._logger = deciders, logger
        self._file: WatchedPolicy[Any] | None = None
        if source not in RULES:
            half = handset_policies if Path(source).suffix.lower() == ".msgpack" else cell_policies
            self._file = WatchedPolicy(source, half.load_policy, logger)
        self._policy = self._file.policy if self._file else cell_policies.load_policy(source)
        self._for_cells = not isinstance(self._policy, HandsetPolicy)
        self._memories: dict[snapshots.Name, snapshots.Snapshot] = {}
        self._waiting: list[tuple[Sequence[State], Sequence[Decision], dict[Any, snapshots.Snapshot]]] = []
        self.differences = Differences()

    def refresh(self) -> None:
        if self._file:
            self._file.refresh()

    def summary(self) -> dict[str, Any]:
        return {"sha256": self._policy.sha256, **asdict(self.differences)}

    def report(self) -> None:
        self._logger.info("shadow_compared", **self.summary())

    def expect(self, state: State, policy: Policy) -> None:
        if isinstance(state, CellState) == self._for_cells:
            self._memories[snapshots.subject(state)[1]] = snapshots.take(self._deciders, state)

    def decided(self, states: Sequence[State], decisions: Sequence[Decision]) -> None:
        if self._memories:
            self._waiting.append((states, decisions, self._memories))
            self._memories = {}

    def settle(self, requests: int, took_s: float) -> None:
        if self._file and self._file.policy is not self._policy:
            self.report()
            self._policy, self.differences = self._file.policy, Differences()
        waiting, self._waiting = self._waiting, []
        for states, decisions, memories in waiting:
            self.differences.compared += len(states)
            candidate = snapshots.decider_with(self._policy, memories)
            try:
                others = candidate.decide_many(states) if self._for_cells else [candidate.decide(states[0])]
            except Exception:  # nothing that a candidate does may stop the server
                self.differences.failed += len(states)
                continue
            for state, live, other in zip(states, decisions, others, strict=True):
                self._count(state, live, other)

    def _count(self, state: State, live: Decision, other: Any) -> None:
        counts = self.differences
        if not isinstance(live, CellPlan):
            counts.differed += (live.action, live.transfer) != (other.action, other.transfer)
            return
        assert isinstance(state, CellState)
        moved_bps = float(np.abs(live.rate_bps - other.rate_bps).sum())
        counts.differed += moved_bps > 0 or not np.array_equal(live.qos, other.qos)
        counts.failed += other.source == "fallback"
        counts.live_bytes += float(live.rate_bps.sum()) * state.slot_s / 8
        counts.shadow_bytes += float(other.rate_bps.sum()) * state.slot_s / 8
        counts.moved_bytes += moved_bps * state.slot_s / 8
