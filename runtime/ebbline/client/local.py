"""What a client decides by itself while its server is away."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import TYPE_CHECKING

from ebbline.handset.state import HandsetState

if TYPE_CHECKING:
    from ebbline.cell.controller import CellController
    from ebbline.cell.state import CellState
    from ebbline.handset.agent import HandsetAgent
    from ebbline.wire.messages import Decision, State

_MAX_NOTED = 4096


class LocalRule:
    """The least-laxity rule for a cell and the bundled table for a handset, each with all its guards."""

    def __init__(self) -> None:
        self._last: dict[str | int, CellState] = {}
        self._lock = threading.Lock()

    def note(self, state: State) -> None:
        """Keep a state that the server answered. The next one is read against it to find the background."""
        if not isinstance(state, HandsetState):
            if len(self._last) >= _MAX_NOTED and state.cell not in self._last:
                self._last.clear()
            self._last[state.cell] = state

    def decide(self, state: State) -> Decision:
        with self._lock:
            if isinstance(state, HandsetState):
                return self._agent.decide(state)
            if last := self._last.pop(state.cell, None):
                self._controller.decide(last)
            plan = self._controller.decide(state)
        plan.source = "fallback"
        return plan

    @cached_property
    def _controller(self) -> CellController:
        from ebbline.cell.controller import CellController

        return CellController("laxity")

    @cached_property
    def _agent(self) -> HandsetAgent:
        from ebbline.handset.agent import HandsetAgent

        return HandsetAgent()
