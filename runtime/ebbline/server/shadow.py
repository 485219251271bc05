"""A candidate policy that decides beside the live one, and is never obeyed."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import structlog

from ebbline.cell import policy as cell_policies
from ebbline.cell.controller import CellController
from ebbline.cell.rules import RULES
from ebbline.cell.state import CellPlan, CellState
from ebbline.events import Activity, Decided, Subject, subject_of
from ebbline.files import StrPath
from ebbline.handset import policy as handset_policies
from ebbline.handset.agent import HandsetAgent
from ebbline.log import Logger
from ebbline.server.watch import WatchedPolicy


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


class Shadow:
    """Gives the candidate each state with the live policy's own history, once the reply has left.

    Devices follow the live plans, so a history of its own would tell the candidate that its grants go unused.
    """

    def __init__(self, source: StrPath, logger: Logger) -> None:
        self._logger = logger
        self._kind = "handset" if Path(source).suffix.lower() == ".msgpack" else "cell"
        load: Any = cell_policies.load_policy if self._kind == "cell" else handset_policies.load_policy
        self._file = None if source in RULES else WatchedPolicy(source, load, logger)
        policy = self._file.policy if self._file else load(source)
        unheard = structlog.wrap_logger(structlog.ReturnLogger())  # its failures are counted, and not logged
        self._candidate: Any = (
            CellController(policy, logger=unheard) if self._kind == "cell" else HandsetAgent(policy)
        )
        self.differences = Differences()

    def refresh(self) -> None:
        if self._file:
            self._file.refresh()

    def summary(self) -> dict[str, Any]:
        return {"sha256": self._candidate.policy.sha256, **asdict(self.differences)}

    def report(self) -> None:
        self._logger.info("shadow_compared", **self.summary())

    def needs_memory(self, subject: Subject, policy: str) -> bool:
        return subject[0] == self._kind

    def observe(self, activity: Activity) -> None:
        if self._file and self._file.policy is not self._candidate.policy:
            self.report()
            self._candidate.reload(self._file.policy)
            self.differences = Differences()
        for decided in activity.decided:
            kind, name = subject_of(decided.state)
            if kind != self._kind:
                continue
            self.differences.compared += 1
            try:
                self._candidate.restore(name, decided.memory)
                self._count(decided, self._candidate.decide(decided.state))
            except Exception:  # nothing that a candidate does may stop the server
                self.differences.failed += 1
            self._candidate.restore(name, None)

    def _count(self, decided: Decided, other: Any) -> None:
        counts, state, live = self.differences, decided.state, decided.decision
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
