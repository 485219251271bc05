"""The handset as a Gymnasium environment, on the simulator that `evaluate` uses."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from ebbline.checks import shown
from ebbline.files import StrPath
from ebbline.handset.policy import Decider
from ebbline.handset.state import ACTIONS, HandsetState
from ebbline.handset.triage import queue
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.handset.baselines import Rule, View
from ebbline_sdk.handset.episodes import Part, journeys, links_of
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.handset.simulator import Simulation
from ebbline_sdk.scenario import load_scenario
from ebbline_sdk.schema import ScenarioError

Observation = NDArray[np.float32]

_SCALES = np.array([1e6, 10.0, 1e6, 1e6, 1e6])
_LARGEST = 10.0


def observation(state: HandsetState) -> Observation:
    """What an agent sees of a state.

    Five values are log10(1 + x): MB left, tens of seconds to the first deadline, and the Mbit/s that are
    needed, on cellular and on Wi-Fi. Then, for each of the two links, 1 if it is up but unmeasured.
    """
    _, demands, _ = queue(state)
    total_bytes = demands[-1][0] if demands else 0.0
    needed_bps = max(
        (8 * size_bytes / max(deadline_s, 1e-3) for size_bytes, deadline_s in demands), default=0.0
    )
    rates = (state.cellular_bps, state.wifi_bps)
    first_s = max(min(state.deadlines_s, default=0.0), 0.0)
    levels = np.log10(
        1 + np.array([total_bytes, first_s, needed_bps, *(rate or 0.0 for rate in rates)]) / _SCALES
    )
    return np.array([*levels.clip(max=_LARGEST), *(rate is None for rate in rates)], np.float32)


class HandsetEnv(gymnasium.Env[Observation, np.int64]):
    """One step is one slot: 0 idles, 1 takes cellular and 2 Wi-Fi, for the transfer that is due first.

    The reward is minus the slot's cost, which `info["cost"]` has, divided by `reward_unit`, so that an episode's
    return is near 1 in any scenario. An episode is one journey on the links of `part`. A deadline is part of the
    state, so the journey's end is a termination. There is no guard and no budget.
    """

    def __init__(self, scenario: StrPath | HandsetScenario = "demo-handset", part: Part = "train") -> None:
        loaded = load_scenario(scenario)
        if not isinstance(loaded, HandsetScenario):
            raise ScenarioError(
                f"{loaded.name} is a {loaded.kind} scenario; this environment needs a handset's"
            )
        if part not in ("train", "evaluate"):
            raise ScenarioError(f"part is {shown(part)}; expected train or evaluate")
        self.scenario, self.part = loaded.without_budget(), part
        self.links = links_of(loaded, part)
        typical_bytes = float(np.mean(loaded.sizes_bytes))
        self.reward_unit = (
            loaded.costs.cellular * typical_bytes + loaded.costs.penalty(typical_bytes) / 10 or 1.0
        )
        self.observation_space = gymnasium.spaces.Box(0.0, _LARGEST, (len(_SCALES) + 2,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(ACTIONS))

    @staticmethod
    def policy(act: Callable[[Observation], Any]) -> Decider:
        """`act(observation) -> action` as a policy for `ebbline_sdk.evaluate`."""

        def named(view: View) -> str:
            return _name(act(observation(view.state)))

        return Rule(named, (0.0, 0.0))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        [journey] = journeys(self.scenario, self.links, 1, self.np_random)
        self.simulation = Simulation(self.scenario, self.links, journey, None)
        return observation(self.simulation.state()), {}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        simulation = self.simulation
        if simulation.over:
            raise gymnasium.error.ResetNeeded("the episode has ended; call reset")
        before = simulation.payment + simulation.penalty
        simulation.step(_name(action))
        cost = simulation.payment + simulation.penalty - before
        info = {"cost": cost, "cellular_bytes": simulation.cellular_bytes, "missed": simulation.missed}
        return observation(simulation.state()), -cost / self.reward_unit, simulation.over, False, info


def _name(action: Any) -> str:
    if np.ndim(action) or action not in range(len(ACTIONS)):
        raise EvaluationError(f"the action is {shown(action)}; it must be 0, 1 or 2")
    return ACTIONS[int(action)]
