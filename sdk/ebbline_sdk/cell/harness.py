"""Runs a policy through episodes: in the runtime's own core, or by handing it states as a site would."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.history import History, observe
from ebbline.cell.state import Floats, Levels
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome, joined
from ebbline_sdk.cell.reports import ByStates, reported_bps
from ebbline_sdk.cell.simulator import Due, Queues, Simulation

Tick = Callable[[int], object]
"""Hears how many slots have run, counting each cell's."""


def unguarded(policy: CellPolicy) -> CellPolicy:
    """The same policy with the guards off: deadlines then force only the rows that are overdue."""
    bare = copy(policy)
    bare.guarded = False
    return bare


class InCore:
    """The same steps as a controller takes, on exact load reports, without making a state for each cell.

    Attributes:
        batch, history: What a policy sees of the slot about to be planned.
        qos: The levels that the rows had in the slot that has just ended.
    """

    qos: Levels

    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self.history = History.blank(queues.batch())
        self._observe(np.zeros(queues.cells.count))

    def step(self, policy: CellPolicy) -> Due:
        """Run one slot as `policy` plans it."""
        self.qos, rate_bps, _, granted_bps = plan(self.batch, self.history, policy)
        due = self._queues.step(rate_bps, self.qos)
        self._observe(granted_bps)
        return due

    def _observe(self, granted_bps: Floats) -> None:
        self.batch, (load_bps, managed_bps) = self._queues.batch(), reported_bps(self._queues)
        self.history = observe(self.history, self.batch, load_bps - managed_bps, granted_bps, managed_bps)


def fits_core(episodes: Episodes, policy: Any) -> bool:
    """Whether `InCore` gives what a controller at this site would."""
    site = episodes.site
    exact = site.reports_managed and not (site.lost_replies or site.load_window or site.load_every)
    return exact and isinstance(policy, CellPolicy)


def simulate(episodes: Episodes, policy: Any, tick: Tick | None = None) -> Outcome:
    """Run `policy`, a `CellPolicy` or any object with `decide(state)`.

    An object without `decide_many` may be keeping one cell's history, so it meets the episodes one by one.
    """
    if not isinstance(policy, CellPolicy) and not hasattr(policy, "decide_many") and len(episodes.each) > 1:
        return joined(episodes, [simulate(replace(episodes, each=[e]), policy, tick) for e in episodes.each])
    simulation = Simulation(episodes)
    driver = InCore(simulation) if fits_core(episodes, policy) else ByStates(simulation)
    while not simulation.done:
        driver.step(policy)
        if tick:
            tick(len(episodes.each))
    return simulation.outcome()


def costs(episodes: Episodes, policy: CellPolicy, target_bps: Floats, tick: Tick | None = None) -> Floats:
    """(2, copies, episodes): the excess and the late bytes under each of `target_bps`, in the core.

    This is for searches. All the cells run side by side, and a slot of many costs little more than one's.
    """
    queues = Queues(episodes, target_bps)
    core, totals = InCore(queues), np.zeros((2, target_bps.size))
    while not queues.done:
        totals += queues.costs(core.step(policy))
        if tick:
            tick(target_bps.size)
    return totals.reshape(2, *target_bps.shape)
