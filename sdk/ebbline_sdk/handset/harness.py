"""Runs any policy through journeys, one state and one choice at a time."""

from collections.abc import Sequence
from typing import Any, Protocol
from uuid import uuid4

import numpy as np

from ebbline.checks import shown
from ebbline.handset.agent import HandsetAgent
from ebbline.handset.state import ACTIONS, HandsetState
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.handset.episodes import Journey
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.handset.simulator import Simulation
from ebbline_sdk.handset.zones import Floats


class Policy(Protocol):
    """Anything that answers a state with an `action`, and a `transfer` if it will not take the first due."""

    def decide(self, state: HandsetState) -> Any: ...


class Unguarded(HandsetAgent):
    """Follows the table whatever the deadline."""

    _guarded = False


def action_of(choice: Any) -> str:
    """The action in a policy's answer, which may also be the bare action."""
    action = getattr(choice, "action", choice)
    if not isinstance(action, str) or action not in ACTIONS:
        raise EvaluationError(f"a policy chose {shown(action)}; an action is one of {', '.join(ACTIONS)}")
    return action


def follow(sim: Simulation, policy: Policy) -> str:
    """Run one slot as `policy` chooses, and return its action."""
    choice = policy.decide(sim.state())
    action = action_of(choice)
    sim.step(action, getattr(choice, "transfer", None))
    return action


def simulate(
    scenario: HandsetScenario, links: Links, trips: Sequence[Journey], policy: Policy, *, memory: bool = True
) -> dict[str, Floats]:
    """Each figure for each journey, as a mean over its transfers. Each journey is a new device."""
    run, rows = uuid4().hex[:12], []
    for number, journey in enumerate(trips):
        sim = Simulation(scenario, links, journey, f"{run}-{number}" if memory else None)
        while not sim.over:
            follow(sim, policy)
        in_time = scenario.transfers - sim.missed
        rows.append((sim.payment + sim.penalty, sim.payment, sim.cellular_bytes, in_time, sim.late_bytes))
    keys = ("cost", "payment", "cellular_bytes", "in_time_share", "late_bytes")
    return dict(zip(keys, np.array(rows).T / scenario.transfers, strict=True))


def timeline(
    scenario: HandsetScenario, links: Links, journey: Journey, policy: Policy
) -> dict[int, tuple[str, float]]:
    """For every slot of one journey in which a transfer waited, the action and the bytes left after it."""
    sim, steps = Simulation(scenario, links, journey, uuid4().hex), {}
    while not sim.over:
        slot = sim.slot
        steps[slot] = (follow(sim, policy), sim.left_bytes)
    return steps
