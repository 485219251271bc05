"""A simulated site: the states that it reports to a policy, and the plans that it takes back."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import numpy as np

from ebbline import CellController, CellState, PolicyError
from ebbline.cell.core import CellPolicy
from ebbline.cell.foreign import read_plan
from ebbline.cell.snapshot import frozen
from ebbline.checks import shown
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.scenario import Site
from ebbline_sdk.cell.simulator import Queue
from ebbline_sdk.comparison import EvaluationError


class ByStates:
    """Asks a policy as a site would, with whatever lateness and loss the scenario's `[site]` describes."""

    def __init__(self, episodes: Episodes, queues: list[Queue], policy: Any) -> None:
        self._site, self._queues, self._policy = episodes.site, queues, policy
        run = uuid4().hex[:8]  # a server remembers cells by name, so no two runs may share one
        self._names = [f"simulated-{run}-{place}" for place in range(len(queues))]
        self._losses = [np.random.default_rng((episode.seed, 1)) for episode in episodes.each]
        self._controller, self._local = CellController("laxity"), CellController("laxity")
        for name, episode in zip(self._names, episodes.each, strict=True):
            self._controller.restore(name, frozen(None, episode.profile))

    def decide(self) -> None:
        """Leave the policy's plan in each queue's rows."""
        asked = [
            state_of(queue, name, self._site) for queue, name in zip(self._queues, self._names, strict=True)
        ]
        answers = self._answers(self._policy, asked)
        for queue, state, answer, rng in zip(self._queues, asked, answers, self._losses, strict=True):
            if self._site.lost_replies and rng.random() < self._site.lost_replies:
                answer = self._local.decide(state)
            try:
                columns = [column.tolist() for column in read_plan(state, answer)]
            except PolicyError as error:
                raise EvaluationError(f"{self._policy}: {error}") from None
            for row, *planned in zip(queue.slot.rows, *columns, strict=True):
                row.rate_bps, row.floor_bps, row.qos = planned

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


def state_of(queue: Queue, name: str, site: Site) -> CellState:
    """What a queue's site reports at the start of this slot."""
    slot, (load_bps, managed_bps) = queue.slot, queue.reported_bps()
    optional = {"managed_bps": managed_bps} if site.reports_managed else {}
    if site.load_window or site.load_every:
        window, every = (
            max(1, round((span or 0) / slot.slot_s)) for span in (site.load_window, site.load_every)
        )
        age = queue.now % every
        slots = (np.arange(1 - window, 1) + queue.now - age).clip(0)
        load_bps = float((np.take(queue.background_bps, slots) + np.take(queue.managed_bps, slots)).mean())
        optional = {"load_window_s": window * slot.slot_s, "load_age_s": age * slot.slot_s}
    return CellState(
        cell=name,
        time_s=slot.time_s,
        slot_s=slot.slot_s,
        capacity_bps=slot.capacity_bps,
        target_bps=slot.target_bps,
        load_bps=load_bps,
        ue=np.array([row.link.ue for row in slot.rows], np.int64),
        remaining_bytes=[row.exact_bits / 8 for row in slot.rows],
        deadline_s=[row.deadline_s for row in slot.rows],
        link_bps=[row.link.bps for row in slot.rows],
        yields=slot.yields,
        **optional,
    )
