"""The controller and the agent behind a server, the files that they come from, and who watches them."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

from ebbline.cell import policy as cell_policies
from ebbline.cell.controller import CellController
from ebbline.cell.policy import CellPolicy
from ebbline.cell.rules import RULES
from ebbline.cell.state import CellPlan, CellState
from ebbline.files import BUNDLED, StrPath, read_policy
from ebbline.handset import policy as handset_policies
from ebbline.handset.agent import HandsetAgent
from ebbline.handset.policy import HandsetPolicy
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.log import Logger
from ebbline.server.folder import PolicyFolder
from ebbline.server.watch import Policy, WatchedPolicy
from ebbline.wire.messages import Decision, State


class Observer:
    """Is told what a server does, on the serving thread. Metrics, the record and the shadow are these."""

    def expect(self, state: State, policy: Policy) -> None:
        """`state` is about to be decided by `policy`, and nothing of it is remembered yet."""

    def decided(self, states: Sequence[State], decisions: Sequence[Decision]) -> None:
        """The expected states were decided. They are one handset's, or each of a different cell."""

    def replied(self, kind: str, code: str | None) -> None:
        """A reply of this type was made. An `error` has a code."""

    def settle(self, requests: int, took_s: float) -> None:
        """A batch's replies have left, so slow work now delays none of them."""


class Deciders:
    """Both halves of the runtime.

    A policy that is named is loaded at once, so that a bad one is refused at the start. A bundled one waits
    for its first state, so that a server for handsets never imports onnxruntime.
    """

    def __init__(
        self, cell_policy: StrPath | CellPolicy | None, handset_policy: StrPath | None, logger: Logger
    ) -> None:
        self.observers: list[Observer] = []
        self._logger = logger
        self._cell_file: WatchedPolicy[CellPolicy] | None = None
        self._handset_file: WatchedPolicy[HandsetPolicy] | None = None
        self._folder: PolicyFolder | None = None
        self._own: dict[str | int, CellPolicy | None] = {}  # the folder's policies for the batch in hand
        if isinstance(cell_policy, str | os.PathLike) and cell_policy not in RULES:
            if cell_policy and Path(cell_policy).is_dir():
                self._folder = PolicyFolder(cell_policy, logger)
                self.controller.policy_for = self._own.get
                logger.info("policy_folder", path=str(cell_policy), files=len(self._folder))
            else:
                self._cell_file = WatchedPolicy(cell_policy, cell_policies.load_policy, logger)
                self.controller = CellController(self._cell_file.policy, logger=logger)
        elif cell_policy is not None:
            self.controller = CellController(cell_policy, logger=logger)
        if handset_policy is not None:
            self._handset_file = WatchedPolicy(handset_policy, handset_policies.load_policy, logger)
            self.agent = HandsetAgent(self._handset_file.policy)

    @cached_property
    def controller(self) -> CellController:
        return CellController(logger=self._logger)

    @cached_property
    def agent(self) -> HandsetAgent:
        return HandsetAgent()

    def decide(self, state: CellState) -> CellPlan:
        return self.decide_many([state])[0]

    def decide_many(self, states: Sequence[CellState]) -> list[CellPlan]:
        controller, own = self.controller, self._own
        if self._cell_file:
            controller.reload(self._cell_file.policy)
        elif self._folder is not None:
            own.clear()
            own.update((state.cell, self._folder.policy_for(state.cell)) for state in states)
        if not self.observers:
            return _plans(controller, states)
        plans = []
        for run in _runs(states):
            for observer in self.observers:
                for state in run:
                    observer.expect(state, own.get(state.cell) or controller.policy)
            plans += (made := _plans(controller, run))
            for observer in self.observers:
                observer.decided(run, made)
        return plans

    def choose(self, state: HandsetState) -> HandsetChoice:
        agent = self.agent
        if self._handset_file and agent.policy is not self._handset_file.policy:
            agent.reload(self._handset_file.policy)
        for observer in self.observers:
            observer.expect(state, agent.policy)
        choice = agent.decide(state)
        for observer in self.observers:
            observer.decided([state], [choice])
        return choice

    def digests(self) -> dict[str, str]:
        """The SHA-256 of each policy in use. Asking does not load one."""
        cell = self._cell_file or vars(self).get("controller")
        handset = self._handset_file or vars(self).get("agent")
        return {
            "cell": cell.policy.sha256 if cell else _bundled("cell.onnx"),
            "handset": handset.policy.sha256 if handset else _bundled("handset.msgpack"),
        }

    def refresh(self) -> None:
        """Load any file that was replaced, for the next decision to use. Another thread may be deciding."""
        for source in (self._cell_file, self._handset_file, self._folder):
            if source is not None:
                source.refresh()


def _plans(controller: CellController, states: Sequence[CellState]) -> list[CellPlan]:
    return [controller.decide(states[0])] if len(states) == 1 else controller.decide_many(states)


def _runs(states: Sequence[CellState]) -> Iterator[list[CellState]]:
    """`states`, cut wherever a cell comes again."""
    run: dict[str | int, CellState] = {}
    for state in states:
        if state.cell in run:
            yield list(run.values())
            run = {}
        run[state.cell] = state
    yield list(run.values())


@cache
def _bundled(name: str) -> str:
    return sha256(read_policy(BUNDLED / name)).hexdigest()
