"""The controller and the agent behind a server, and the files that they come from."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from ebbline.cell import policy as cell_policies
from ebbline.cell.controller import CellController
from ebbline.cell.policy import CellPolicy
from ebbline.cell.state import CellPlan, CellState
from ebbline.events import UNASKED, Decided, Subject
from ebbline.files import BUNDLED, read_policy
from ebbline.handset import policy as handset_policies
from ebbline.handset.agent import HandsetAgent
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.log import Logger
from ebbline.server.folder import PolicyFolder
from ebbline.server.watch import WatchedPolicy, is_path


class Deciders:
    """Both halves of the runtime.

    A policy that is named is loaded at once, so that a bad one is refused at the start. A bundled one waits
    for its first state, so that a server for handsets never imports onnxruntime.

    Attributes:
        askers: Each is told a state's subject and its policy's digest, and says if it needs the memory.
    """

    def __init__(self, cell_policy: Any, handset_policy: Any, logger: Logger) -> None:
        self.askers: list[Callable[[Subject, str], bool]] = []
        self._logger = logger
        self._own: dict[str | int, CellPolicy | None] = {}  # the folder's policies for the batch in hand
        self._folder = self._cell = self._handset = None
        if is_path(cell_policy) and cell_policy and Path(cell_policy).is_dir():
            self._folder = PolicyFolder(cell_policy, logger)
            self.controller.policy_for = self._own.get
            logger.info("policy_folder", path=str(cell_policy), files=len(self._folder))
        elif cell_policy is not None:
            self._cell = WatchedPolicy(cell_policy, cell_policies.load_policy, logger)
        if handset_policy is not None:
            load = partial(handset_policies.load_policy, logger=logger)
            self._handset = WatchedPolicy(handset_policy, load, logger)

    @cached_property
    def controller(self) -> CellController:
        return CellController(self._cell.policy if self._cell else None, logger=self._logger)

    @cached_property
    def agent(self) -> HandsetAgent:
        return HandsetAgent(self._handset.policy if self._handset else None)

    def plan(self, states: Sequence[CellState], decided: list[Decided], bare: bool) -> list[CellPlan]:
        """The plans, which are also added to `decided`."""
        controller, own = self.controller, self._own
        if self._cell and controller.policy is not self._cell.policy:
            controller.reload(self._cell.policy)
        elif self._folder is not None:
            own.clear()
            own.update((state.cell, self._folder.policy_for(state.cell)) for state in states)
        plans, usual = [], controller.policy
        for run in _runs(states) if self.askers else (states,):
            before = []
            for state in run:
                digest = (own.get(state.cell) or usual).sha256
                before.append((state, digest, self._memory(controller, "cell", state.cell, digest)))
            for place, plan in enumerate(controller.decide_many(run)):
                state, digest, memory = before[place]
                decided.append(Decided(state, plan, digest, memory, bare))
                plans.append(plan)
        return plans

    def choose(self, state: HandsetState, decided: list[Decided], *, new: bool) -> HandsetChoice:
        """A `new` device may be one that was forgotten, which observers learn from its memory."""
        agent = self.agent
        if self._handset and agent.policy is not self._handset.policy:
            agent.reload(self._handset.policy)
        digest = agent.policy.sha256
        memory = agent.snapshot(state.device) if new else self._memory(agent, "handset", state.device, digest)
        decided.append(Decided(state, choice := agent.decide(state), digest, memory))
        return choice

    def digests(self) -> dict[str, str]:
        """The SHA-256 of each policy in use. Asking does not load one."""
        files = {"cell": (self._cell, "cell.onnx"), "handset": (self._handset, "handset.msgpack")}
        return {kind: own.policy.sha256 if own else _bundled(name) for kind, (own, name) in files.items()}

    def profiled(self) -> dict[str | int, float]:
        """`CellController.profiled`. Asking does not load a policy."""
        return self.controller.profiled() if "controller" in vars(self) else {}

    def refresh(self) -> None:
        """Load any file that was replaced, for the next decision to use. Another thread may be deciding."""
        for source in (self._cell, self._handset, self._folder):
            if source is not None:
                source.refresh()

    def _memory(self, decider: Any, kind: str, name: str | int | None, digest: str) -> Any:
        for asks in self.askers:
            if asks((kind, name), digest):
                return decider.snapshot(name)
        return UNASKED


def _runs(states: Sequence[CellState]) -> Iterator[list[CellState]]:
    """`states`, cut wherever a cell comes again, so that its memory can be copied in between."""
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
