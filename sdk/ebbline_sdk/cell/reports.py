"""A simulated site: the states that it reports to a policy, and the plans that it takes back."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import numpy as np

from ebbline import CellController, CellState
from ebbline.cell.allocator import HOLD
from ebbline.cell.core import CellPolicy
from ebbline.cell.state import Floats, Levels
from ebbline.checks import shown
from ebbline_sdk.cell.simulator import Queues, Simulation
from ebbline_sdk.comparison import EvaluationError


class ByStates:
    """Asks a policy as a site would, with whatever lateness and loss the scenario's `[site]` describes."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, each = simulation, simulation.episodes.each
        run = uuid4().hex[:8]  # a server remembers cells by name, so no two runs may share one
        self._names = [f"simulated-{run}-{place}" for place in range(len(each))]
        self._losses = [np.random.default_rng((episode.seed, 1)) for episode in each]
        self._controller, self._local = CellController("laxity"), CellController("laxity")

    def step(self, policy: Any) -> None:
        """Run one slot as `policy` plans it."""
        asked = states(self._simulation, self._names)
        plans = self._answers(policy, asked)
        if lost_share := self._simulation.episodes.site.lost_replies:
            plans = [
                self._local.decide(state) if rng.random() < lost_share else answer
                for state, answer, rng in zip(asked, plans, self._losses, strict=True)
            ]
        rates, levels = zip(*(_read(policy, *pair) for pair in zip(asked, plans, strict=True)), strict=True)
        self._simulation.step(np.concatenate(rates), np.concatenate(levels))

    def _answers(self, policy: Any, asked: list[CellState]) -> Sequence[Any]:
        if isinstance(policy, CellPolicy):
            self._controller.reload(policy)
            plans = self._controller.decide_many(asked)
            if any(plan.source == "fallback" for plan in plans):
                raise EvaluationError(f"{policy.name} failed, as the log says, and a rule answered for it")
            return plans
        if not hasattr(policy, "decide_many"):
            return [policy.decide(state) for state in asked]
        answers = policy.decide_many(asked)
        if not isinstance(answers, Sequence) or len(answers) != len(asked):
            raise EvaluationError(
                f"{policy}: decide_many gave {shown(answers)}; expected a list of {len(asked)} plans"
            )
        return answers


def reported_bps(queues: Queues) -> tuple[Floats, Floats]:
    """Each cell's load in the slot that has just ended, and the managed part of it."""
    capacity_bps = queues.episodes.capacity_bps
    managed_bps = np.minimum(queues.managed_bps, capacity_bps)
    return np.minimum(queues.background_bps + managed_bps, capacity_bps), managed_bps


def states(simulation: Simulation, names: list[str]) -> list[CellState]:
    """What each episode's site reports at the start of this slot."""
    e, site, slot = simulation.episodes, simulation.episodes.site, simulation.slot
    load_bps, managed_bps = reported_bps(simulation)
    optional: list[dict[str, float]] = [
        {"managed_bps": m} if site.reports_managed else {} for m in managed_bps.tolist()
    ]
    if site.load_window or site.load_every:
        window, every = (
            max(1, round((span or 0) / e.slot_s)) for span in (site.load_window, site.load_every)
        )
        load_bps = simulation.mean_load_bps(window, slot % every)
        optional = [{"load_window_s": window * e.slot_s, "load_age_s": slot % every * e.slot_s}] * len(names)
    ends = simulation.cells.sizes.cumsum().tolist()
    ue, columns = simulation.contents.ue[simulation.rows], simulation.columns()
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


def _read(policy: Any, state: CellState, answer: Any) -> tuple[Floats, Levels]:
    """The rates and levels of a plan, or of bare rates. Without levels, the rows that have no rate hold."""
    rate_bps = _column(policy, state, "rate_bps", getattr(answer, "rate_bps", answer))
    if len(wrong := (~(np.isfinite(rate_bps) & (rate_bps >= 0))).nonzero()[0]):
        raise _refusal(policy, state, f"rate_bps[{wrong[0]}] is {rate_bps[wrong[0]]:g}", "a finite rate ≥ 0")
    if getattr(answer, "qos", None) is None:
        return rate_bps, np.where(rate_bps > 0, np.uint8(1), np.uint8(HOLD))
    qos = _column(policy, state, "qos", answer.qos)
    if len(wrong := (qos != np.minimum(np.abs(qos), HOLD).round()).nonzero()[0]):
        raise _refusal(policy, state, f"qos[{wrong[0]}] is {qos[wrong[0]]:g}", f"a level from 0 to {HOLD}")
    return rate_bps, qos.astype(np.uint8)


def _column(policy: Any, state: CellState, field: str, given: Any) -> Floats:
    try:
        column = np.asarray(given, float)
    except (TypeError, ValueError, RuntimeError):  # the last is torch's, for a tensor that needs a gradient
        column = np.empty(())
    if column.shape == state.deadline_s.shape:
        return column
    found = f"has shape {column.shape}" if column.ndim else f"is {shown(given)}"
    raise _refusal(policy, state, f"{field} {found}", f"a list or array of {len(state.ue)}, one for each row")


def _refusal(policy: Any, state: CellState, found: str, expected: str) -> EvaluationError:
    return EvaluationError(
        f"{policy}: in its plan at time_s {state.time_s:.12g}, {found}; expected {expected}"
    )
