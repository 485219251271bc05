"""The cell as a Gymnasium environment, on `evaluate`'s simulator and guards. `ebbline.cell.choice` has its actions."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import gymnasium
import numpy as np

from ebbline.cell.choice import HEADROOMS, LARGEST, OBSERVED, Observation, observation, room_bps
from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.rules import Laxity
from ebbline.cell.slot import Slot
from ebbline.checks import shown
from ebbline.files import StrPath
from ebbline.importing import blaming
from ebbline_sdk.cell.episodes import Episode, episodes
from ebbline_sdk.cell.figures import excess_bytes
from ebbline_sdk.cell.harness import paced
from ebbline_sdk.cell.parts import Part
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.cell.simulator import Queue
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.scenario import load_scenario
from ebbline_sdk.schema import ScenarioError


class _Agent(Laxity):
    """Least laxity first, within the room that `act` chooses."""

    name = "agent"

    def __init__(self, act: Callable[[Observation], Any]) -> None:
        super().__init__()
        self._act = act

    def room_bps(self, slot: Slot) -> float:
        return room_bps(slot, _checked(self._act(observation(slot))))


class CellEnv(gymnasium.Env[Observation, np.int64]):
    """One step is one slot, and its reward is minus its cost, in slots of the target.

    An episode is a block of `part` with uploads drawn afresh, and its end is a truncation. The agent is told
    the load exactly, whatever the scenario's site says of late or lost reports.
    """

    def __init__(self, scenario: StrPath | CellScenario = "demo-cell", part: Part = "train") -> None:
        loaded = load_scenario(scenario)
        if not isinstance(loaded, CellScenario):
            raise ScenarioError(f"{loaded.name} is a {loaded.kind} scenario; this environment needs a cell's")
        if part not in get_args(Part):
            raise ScenarioError(f"part is {shown(part)}; expected train, fit, validate or evaluate")
        self.scenario, self.part = loaded, part
        self.observation_space = gymnasium.spaces.Box(0.0, LARGEST, (len(OBSERVED),), np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(HEADROOMS))
        self._waiting: list[Episode] = []

    @staticmethod
    def policy(act: Callable[[Observation], Any]) -> CellPolicy:
        """`act(observation) -> action` as a policy for `ebbline_sdk.evaluate` or a `CellController`."""
        return _Agent(partial(blaming, EvaluationError, "the agent failed", act))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._waiting:
            self._drawn = episodes(self.scenario, self.part, 1, int(self.np_random.integers(2**63)))
            self._waiting = [
                self._drawn.each[place] for place in self.np_random.permutation(len(self._drawn.each))
            ]
        self.queue = Queue(paced(self._drawn), self._waiting.pop())
        return observation(self.queue.slot), {}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        queue, e = self.queue, self.queue.episodes
        if queue.now == e.slots:
            raise gymnasium.error.ResetNeeded("the episode has ended; call reset")
        _checked(action)  # a slot with no rows would not look at it
        plan([queue.slot], _Agent(lambda _: action))
        queue.step()
        now = queue.now
        excess = float(
            excess_bytes(queue.background_bps[now], queue.managed_bps[now], e.target_bps, e.slot_s)
        )
        reward = -(excess + e.late_weight * queue.last_late_bytes) / (e.target_bps * e.slot_s / 8)
        info = {"excess_bytes": excess, "late_bytes": float(queue.last_late_bytes)}
        return observation(queue.slot), reward, False, now == e.slots, info


def _checked(action: Any) -> int:
    if np.ndim(action) or action not in range(len(HEADROOMS)):
        raise EvaluationError(f"the action is {shown(action)}; it must be one of 0 to {len(HEADROOMS) - 1}")
    return int(action)
