"""Runs a policy through episodes: in the runtime's own core, or by handing it states as a site would."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import fields, replace
from typing import Any
from uuid import uuid4

import numpy as np

from ebbline import CellController, CellState
from ebbline.cell.allocator import HOLD
from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.history import History, observe
from ebbline.cell.state import Floats, Levels
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.simulator import Simulation
from ebbline_sdk.schema import ScenarioError

Planner = Iterator[tuple[Floats, Levels]]


def unguarded(policy: CellPolicy) -> CellPolicy:
    """The same policy with the guards off: deadlines then force only the rows that are overdue."""
    bare = copy(policy)
    bare.guarded = False
    return bare


def simulate(episodes: Episodes, policy: Any, tick: Callable[[int], object] | None = None) -> Outcome:
    """Run `policy`, a `CellPolicy` or any object with `decide(state)`. `tick` hears how many slots have run.

    An object without `decide_many` may be keeping one cell's history, so it meets the episodes one by one.
    """
    if not isinstance(policy, CellPolicy) and not hasattr(policy, "decide_many") and len(episodes.each) > 1:
        return _joined(
            episodes, [simulate(replace(episodes, each=[one]), policy, tick) for one in episodes.each]
        )
    simulation = Simulation(episodes)
    site = episodes.site
    exact = site.reports_managed and not (site.lost_replies or site.load_window or site.load_every)
    if isinstance(policy, CellPolicy):
        planner = in_core(simulation, policy) if exact else _by_states(simulation, CellController(policy))
    else:
        planner = _by_states(simulation, policy)
    while not simulation.done:
        simulation.step(*next(planner))
        if tick:
            tick(len(episodes.each))
    return simulation.outcome()


def in_core(simulation: Simulation, policy: CellPolicy) -> Planner:
    """Each slot's plans, from the same steps as a controller takes, without making a state for each cell."""
    granted_bps = np.zeros(simulation.cells.count)
    history = History.blank(simulation.batch())
    while True:
        batch, (load_bps, managed_bps) = simulation.batch(), _load(simulation)
        history = observe(history, batch, np.maximum(load_bps - managed_bps, 0.0), granted_bps, managed_bps)
        qos, rate_bps, _, granted_bps = plan(batch, history, policy)
        yield rate_bps, qos


def states(simulation: Simulation, names: list[str]) -> list[CellState]:
    """What each episode's site reports at the start of this slot."""
    e, site, slot = simulation.episodes, simulation.episodes.site, simulation.slot
    load_bps, managed_bps = _load(simulation)
    optional: list[dict[str, float]] = [
        {"managed_bps": m} if site.reports_managed else {} for m in managed_bps.tolist()
    ]
    if site.load_window or site.load_every:
        window, every = (
            max(1, round((span or 0) / e.slot_s)) for span in (site.load_window, site.load_every)
        )
        sampled = (np.arange(1 - window, 1) + slot - slot % every).clip(0)
        load_bps = (simulation.background_bps[:, sampled] + simulation.managed_bps[:, sampled]).mean(1)
        optional = [{"load_window_s": window * e.slot_s, "load_age_s": slot % every * e.slot_s}] * len(names)
    ends = simulation.cells.sizes.cumsum().tolist()
    columns = simulation.columns()
    ue = simulation.ue[simulation.rows] - simulation.first_ue[simulation.cells.index]
    return [
        CellState(
            cell=name,
            time_s=episode.start_s + slot * e.slot_s,
            slot_s=e.slot_s,
            capacity_bps=e.capacity_bps,
            target_bps=e.target_bps,
            load_bps=load,
            ue=ue[start:end],
            remaining_bytes=columns[0, start:end],
            deadline_s=columns[1, start:end],
            link_bps=columns[2, start:end],
            **more,
        )
        for name, episode, load, more, start, end in zip(
            names, e.each, load_bps.tolist(), optional, [0, *ends[:-1]], ends, strict=True
        )
    ]


def _load(simulation: Simulation) -> tuple[Floats, Floats]:
    managed_bps = np.minimum(simulation.managed_bps[:, simulation.slot], simulation.episodes.capacity_bps)
    load_bps = simulation.background_bps[:, simulation.slot] + managed_bps
    return np.minimum(load_bps, simulation.episodes.capacity_bps), managed_bps


def _by_states(simulation: Simulation, policy: Any) -> Planner:
    each = simulation.episodes.each
    run = uuid4().hex[:8]  # a server remembers cells by name, so no two runs may share one
    names = [f"simulated-{run}-{place}" for place in range(len(each))]
    losses = [np.random.default_rng((episode.seed, 1)) for episode in each]
    lost_share, local = simulation.episodes.site.lost_replies, CellController("laxity")
    while True:
        asked = states(simulation, names)
        plans = policy.decide_many(asked) if hasattr(policy, "decide_many") else map(policy.decide, asked)
        if lost_share:
            plans = [
                local.decide(state) if rng.random() < lost_share else answer
                for state, answer, rng in zip(asked, plans, losses, strict=True)
            ]
        rates, levels = zip(*map(_checked, asked, plans), strict=True)
        yield np.concatenate(rates), np.concatenate(levels)


def _checked(state: CellState, answer: Any) -> tuple[Floats, Levels]:
    """A plan's rates and levels. A plan without levels holds the rows that have no rate."""
    try:
        rate_bps = np.asarray(answer.rate_bps, float)
        qos = np.asarray(answer.qos if hasattr(answer, "qos") else np.where(rate_bps > 0, 1, HOLD))
        fits = rate_bps.shape == qos.shape == state.deadline_s.shape
        if fits and (
            not len(qos)
            or (0 <= rate_bps.min() <= rate_bps.max() < np.inf and 0 <= qos.min() <= qos.max() <= HOLD)
        ):
            return rate_bps, qos.astype(np.uint8)
    except (AttributeError, TypeError, ValueError):
        pass
    raise ScenarioError(
        f"decide gave {type(answer).__name__} for a state of {len(state.ue)} rows; expected a plan whose "
        "rate_bps has a finite rate of zero or more for each row, and whose qos, if any, has a level from 0 to 4"
    )


def _joined(episodes: Episodes, outcomes: list[Outcome]) -> Outcome:
    outcomes = [replace(outcome, episode=outcome.episode + place) for place, outcome in enumerate(outcomes)]
    columns = (field.name for field in fields(Outcome)[1:])
    return Outcome(episodes, *(np.concatenate([getattr(one, name) for one in outcomes]) for name in columns))
