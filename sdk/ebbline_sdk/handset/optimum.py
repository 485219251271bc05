"""Backward induction on a Markov chain of links: the exact optimum, and any policy's exact expectation.

Arrays are indexed [slots left − 1, action, location, data left in units], with actions as in `ACTIONS`.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from ebbline.arrays import Flags, Floats, Ints
from ebbline.handset.policy import Decider
from ebbline.handset.state import ACTIONS, HandsetState
from ebbline.handset.table import Costs
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario

MAX_STATES = 4_000_000
"""Slots × locations × sizes. Their Q-values take 100 MB."""

MAX_UNITS = 1000
"""The finest grid of sizes."""


@dataclass(frozen=True)
class Chain:
    """Links as a Markov chain, and transfers on a grid of `units` steps of `unit_bytes`.

    Attributes:
        chances: Of starting in each location.
        transitions: [from, to], for one slot.
        foresight: Whether a slot runs at the rates of the location seen, or at those of the next.
    """

    cellular_bps: Floats
    wifi_bps: Floats
    chances: Floats
    transitions: Floats
    foresight: bool
    slot_s: float
    slots: int
    unit_bytes: float
    units: int
    costs: Costs

    @property
    def sizes_bytes(self) -> Floats:
        return self.unit_bytes * np.arange(self.units + 1.0)

    def moves(self) -> tuple[Ints, Floats]:
        """[action, location, size]: the units left after a slot, and what the slot costs."""
        sizes = np.arange(self.units + 1.0)
        rates = np.array([0 * self.wifi_bps, self.cellular_bps, self.wifi_bps])
        sent = np.minimum(np.rint(rates * self.slot_s / 8 / self.unit_bytes)[..., None], sizes)
        prices = np.array([0.0, self.costs.cellular * self.unit_bytes, self.costs.wifi * self.unit_bytes])
        return (sizes - sent).astype(np.int64), prices[:, None, None] * sent

    def permitted(self) -> Flags:
        """[action, location]: the paper's actions: Wi-Fi if there is any, else idle; cellular if faster."""
        return np.array([self.wifi_bps == 0, self.cellular_bps > self.wifi_bps, self.wifi_bps > 0])


def zone_chain(scenario: HandsetScenario) -> Chain | None:
    """A zone scenario as an exact chain. None if it is not one, or its sizes share no coarse enough unit."""
    if not (zones := scenario.zones) or scenario.transfers > 1 or scenario.hide_unused or scenario.lives:
        return None
    amounts = [*scenario.sizes_bytes, *(rate * scenario.slot_s / 8 for rate in zones.rates)]
    unit_bytes = max(math.gcd(*(round(8 * amount) for amount in amounts)), 1) / 8
    units, slots = math.ceil(scenario.largest_bytes / unit_bytes), scenario.slots(scenario.longest_s)
    cellular, wifi, chances = zones.locations()
    if max(units, slots) > MAX_UNITS or slots * len(chances) * units > MAX_STATES:
        return None
    transitions = zones.transitions()
    return Chain(
        cellular, wifi, chances, transitions, True, scenario.slot_s, slots, unit_bytes, units, scenario.costs
    )


def fitted_chain(
    scenario: HandsetScenario, links: Links, locations: Ints, count: int, units: int = MAX_UNITS
) -> Chain | None:
    """The chain that fits the location of each slot of `links`. None if it is too large or too coarse."""
    slots = scenario.slots(max(scenario.deadlines_s))
    units = min(units, MAX_STATES // (slots * count))
    largest_bytes = scenario.transfers * max(scenario.sizes_bytes)
    slot_bytes = np.maximum(links.cellular_bps, links.wifi_bps).mean() * scenario.slot_s / 8
    if units * slot_bytes < 2 * largest_bytes:
        return None
    visits = np.bincount(locations, minlength=count)
    chances = visits / visits.sum()
    counts = np.bincount(np.roll(locations, 1) * count + locations, minlength=count**2).reshape(count, count)
    transitions = (counts + 1e-6 * chances) / (counts.sum(1, keepdims=True) + 1e-6)
    cellular, wifi = (
        np.bincount(locations, rates, count) / np.maximum(visits, 1)
        for rates in (links.cellular_bps, links.wifi_bps)
    )
    grid = (scenario.slot_s, slots, largest_bytes / units, units)
    return Chain(cellular, wifi, chances, transitions, links.foresight, *grid, scenario.costs)


def solve(chain: Chain, *, discount: float = 1.0, allowed: Flags | None = None) -> Floats:
    """The optimal Q-values: Q(d, a, l, k) = cost + γ·E[min over a′ of Q(d − 1, a′, l′, k′)].

    `allowed` is [action, location], for a chain with foresight. An action that is not allowed has Q = ∞.
    """
    left, cost = chain.moves()
    _, locations, width = left.shape
    after = left + width * np.arange(locations)[:, None]  # where each move ends, in a flat [location, size]
    value = np.tile(chain.costs.penalty(chain.sizes_bytes), (locations, 1))
    if allowed is not None:
        cost = np.where(allowed[..., None], cost, np.inf)
    ahead, q = discount * chain.transitions, np.empty((chain.slots, *left.shape))
    for row in q:  # each is filled in place
        if chain.foresight:  # the slot runs where the device is, and then it moves
            ahead.dot(value).take(after, out=row, mode="clip")  # the default mode would copy
            row += cost
        else:
            row[:] = chain.transitions @ (cost + discount * value.take(after))
        value = np.minimum(np.minimum(row[0], row[1]), row[2])
    return q


def tabulate(chain: Chain, policy: Decider) -> Ints:
    """[slots left − 1, location, size]: the action that a policy with no memory takes in every state."""
    sizes = chain.sizes_bytes[1:].tolist()
    links = zip(chain.cellular_bps.tolist(), chain.wifi_bps.tolist(), strict=True)
    choices = (
        policy.decide(
            HandsetState(
                remaining_bytes=size, deadline_s=slots * chain.slot_s, cellular_bps=cellular, wifi_bps=wifi
            )
        )
        for slots, (cellular, wifi), size in product(range(1, chain.slots + 1), links, sizes)
    )
    actions = np.fromiter((ACTIONS.index(choice.action) for choice in choices), np.int64)
    return np.pad(actions.reshape(chain.slots, -1, len(sizes)), ((0, 0), (0, 0), (1, 0)))


def expect(chain: Chain, actions: Ints) -> dict[str, Floats]:
    """The exact means of following `actions` in a chain with foresight, each as [slots left − 1, size]."""
    left, cost = chain.moves()
    sizes = chain.sizes_bytes
    location, size = np.indices(left.shape[1:])
    at_deadline = np.array([0 * sizes, chain.costs.penalty(sizes), sizes])
    value = np.repeat(at_deadline[:, None], len(chain.chances), axis=1)
    means = []
    for taken in actions:
        value = (chain.transitions @ value)[:, location, left[taken, location, size]]
        value[0] += cost[taken, location, size]
        means.append(chain.chances @ value)
    payment, penalty, late_bytes = np.array(means).swapaxes(0, 1)
    return {"cost": payment + penalty, "payment": payment, "late_bytes": late_bytes}


def listed(scenario: HandsetScenario, chain: Chain, means: Floats) -> Floats:
    """[deadline, size]: the entries of one of `expect`'s results for the scenario's own transfers."""
    rows = [scenario.slots(deadline_s) - 1 for deadline_s in scenario.deadlines_s]
    return means[np.ix_(rows, [round(size / chain.unit_bytes) for size in scenario.sizes_bytes])]
