"""A candidate policy that decides beside the live one, and is never obeyed."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ebbline.cell import policy as cell_policies
from ebbline.cell.controller import CellController
from ebbline.cell.state import CellPlan, CellState
from ebbline.events import Activity, Decided, Subject, subject_of
from ebbline.handset import policy as handset_policies
from ebbline.handset.agent import HandsetAgent
from ebbline.importing import is_importable
from ebbline.log import Logger
from ebbline.server.watch import WatchedPolicy


@dataclass
class Differences:
    """Counts since the candidate was loaded.

    Attributes:
        compared: Decisions that both policies made.
        differed: Those in which any row's QoS or rate differed, or a handset's action or transfer.
        failed: Those in which the candidate failed.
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


class Shadow:
    """Gives the candidate each state with the live policy's own history, once the reply has left.

    Devices follow the live plans, so a history of its own would tell the candidate that its grants go unused.
    A user's object does not say whether it is for cells or handsets, so it meets both until it answers one.
    """

    def __init__(self, source: Any, logger: Logger) -> None:
        self._logger = logger
        self._candidates: dict[str, Any] = {}  # by the kind of state
        own = is_importable(source) or hasattr(source, "decide")
        calm: Any = SimpleNamespace(  # no plan depends on a candidate, so its failures raise no alarm
            warning=logger.warning, error=lambda _, **fields: logger.info("shadow_failed", **fields)
        )
        self._watched: WatchedPolicy[Any]
        if own or Path(source).suffix.lower() != ".msgpack":
            self._watched = WatchedPolicy(source, cell_policies.load_policy, logger)
            self._candidates["cell"] = CellController(self._watched.policy, logger=calm)
        if own or not self._candidates:
            self._watched = WatchedPolicy(source, partial(handset_policies.load_policy, logger=calm), logger)
            self._candidates["handset"] = HandsetAgent(self._watched.policy)
        self.refresh, self._policy, self.differences = (
            self._watched.refresh,
            self._watched.policy,
            Differences(),
        )

    def summary(self) -> dict[str, Any]:
        return {"sha256": self._policy.sha256, **asdict(self.differences)}

    def report(self) -> None:
        self._logger.info("shadow_compared", **self.summary())

    def needs_memory(self, subject: Subject, policy: str) -> bool:
        return subject[0] in self._candidates

    def observe(self, activity: Activity) -> None:
        if self._watched.policy is not self._policy:
            self.report()
            self._policy, self.differences = self._watched.policy, Differences()
            next(iter(self._candidates.values())).reload(self._policy)  # a file is for one kind
        for decided in activity.decided:
            kind, name = subject_of(decided.state)
            if candidate := self._candidates.get(kind):
                candidate.restore(name, decided.memory)
                other = candidate.decide(decided.state)
                candidate.restore(name, None)
                failed = (other.source if kind == "cell" else other.reason) == "fallback"
                if not failed and len(self._candidates) > 1:
                    self._candidates, self.differences = {kind: candidate}, Differences()
                self._count(decided, other, failed)

    def _count(self, decided: Decided, other: Any, failed: bool) -> None:
        counts, state, live = self.differences, decided.state, decided.decision
        counts.compared += 1
        counts.failed += failed
        if not isinstance(live, CellPlan):
            counts.differed += (live.action, live.transfer) != (other.action, other.transfer)
            return
        assert isinstance(state, CellState)
        moved_bps = float(np.abs(live.rate_bps - other.rate_bps).sum())
        counts.differed += moved_bps > 0 or not np.array_equal(live.qos, other.qos)
        counts.live_bytes += float(live.rate_bps.sum()) * state.slot_s / 8
        counts.shadow_bytes += float(other.rate_bps.sum()) * state.slot_s / 8
        counts.moved_bytes += moved_bps * state.slot_s / 8
