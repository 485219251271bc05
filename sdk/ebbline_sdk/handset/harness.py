"""Runs any policy through journeys, one state and one choice at a time."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

import numpy as np

from ebbline.arrays import Floats
from ebbline.errors import PolicyError
from ebbline.handset.agent import HandsetAgent
from ebbline.handset.foreign import read_choice
from ebbline.handset.policy import Decider, HandsetPolicy, PolicySource, load_policy
from ebbline.handset.state import HandsetState
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.deciders import Served
from ebbline_sdk.handset.episodes import Journey
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.handset.simulator import Simulation

IDLE_EVERY_S = 600.0


def unguarded(policy: PolicySource) -> HandsetPolicy:
    """The same policy with the guards off: it follows its table whatever the deadline."""
    return replace(load_policy(policy), guarded=False)


def ask(policy: Decider, state: HandsetState) -> tuple[str, int | None]:
    """The action and the transfer that a policy chooses."""
    answer = policy.decide(state)
    try:
        return read_choice(state, answer)
    except PolicyError as error:
        raise EvaluationError(f"{policy}: {error}") from None


def follow(sim: Simulation, policy: Decider) -> str:
    """Run one slot as `policy` chooses, and return its action."""
    action, transfer = ask(policy, sim.state())
    sim.step(action, transfer)
    return action


def simulate(
    scenario: HandsetScenario,
    links: Links,
    trips: Sequence[Journey],
    policy: Decider,
    past: Links | None = None,
) -> dict[str, Floats]:
    """Each figure for each journey, as a mean over its transfers, or for each counted transfer of a life.

    Where the links have dates, an agent is also shown them while it has nothing to send, and in the `past`.
    """
    run, rows = uuid4().hex[:12], []
    watching = links.time_s is not None and isinstance(policy, HandsetAgent | Served)
    device, slot = "", 0
    for number, journey in enumerate(trips):
        name = f"{run}-{number if journey.lap is None else journey.lap}"
        if name != device:
            device, slot = name, journey.start if journey.lap is None else 0
            if watching and past is not None:
                _show(scenario, past, range(1, len(past)), policy, device)
        sim = Simulation(scenario, links, journey, device)
        while not sim.over:
            if watching and slot < journey.start + sim.slot:
                _show(scenario, links, range(slot, journey.start + sim.slot), policy, device)
            slot = journey.start + sim.slot + 1
            follow(sim, policy)
        rows += [(p.cellular_bytes, p.wifi_bytes, p.left_bytes) for p in sim.progress if p.transfer.counted]
    cellular_bytes, wifi_bytes, late_bytes = np.array(rows).T
    payment = scenario.costs.cellular * cellular_bytes + scenario.costs.wifi * wifi_bytes
    figures = {
        "cost": payment + scenario.costs.penalty(late_bytes),
        "payment": payment,
        "cellular_bytes": cellular_bytes,
        "in_time_share": late_bytes == 0,
        "late_bytes": late_bytes,
    }
    return {key: values.reshape(-1, scenario.transfers).mean(axis=1) for key, values in figures.items()}


def _show(scenario: HandsetScenario, links: Links, slots: range, policy: Decider, device: str) -> None:
    """Tell an idle device's agent of each time that Wi-Fi comes or goes, and of the links now and then."""
    seen = (np.array(slots) - (0 if links.foresight else 1)) % len(links)
    news = np.diff(links.wifi_bps[seen] > 0, prepend=-1) != 0
    news[:: max(scenario.slots(IDLE_EVERY_S), 1)] = True
    for at in np.flatnonzero(news).tolist():
        cellular, wifi = links.cellular_bps.item(seen[at]), links.wifi_bps.item(seen[at])
        state = HandsetState(
            remaining_bytes=[],
            deadline_s=[],
            cellular_bps=None if scenario.hide_unused and cellular else cellular,
            wifi_bps=None if scenario.hide_unused and wifi else wifi,
            device=device,
            time_s=links.clock_s(slots[at], scenario.slot_s),
            priority=[] if scenario.lives else None,
        )
        policy.decide(state)


def timeline(
    scenario: HandsetScenario, links: Links, journey: Journey, policy: Decider
) -> dict[int, tuple[str, float]]:
    """For every slot of one journey in which a transfer waited, the action and the bytes left after it."""
    sim, steps = Simulation(scenario, links, journey, uuid4().hex), {}
    while not sim.over:
        slot = sim.slot
        steps[slot] = (follow(sim, policy), sim.left_bytes)
    return steps
