"""Running the network through episodes, and keeping what happened as transitions to learn from.

The agent is a row's last byte. Sending it ends its task, at a cost of 1 if the slot goes over the target. That
is what one more byte adds to the cell's excess, so rows that each act for themselves also do best for the cell.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ebbline.cell.batch import Batch
from ebbline.cell.features import Outlook, outlook
from ebbline.cell.groups import PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History
from ebbline.cell.pricing import Pricing
from ebbline.cell.state import Flags, Floats, Ints, Levels
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.harness import in_core
from ebbline_sdk.cell.simulator import Simulation
from ebbline_trainer.cell.network import QNetwork

OPT = {"displace": False, "focus": 0}


class Transitions(NamedTuple):
    """Rows that were held, and what became of them some slots later."""

    cell: Tensor
    row: Tensor
    background: Tensor
    """The slot's true background, as a headroom. It gives the reward of every send action at once."""
    reward: Tensor
    discount: Tensor
    """1 if the row was still waiting at the next state, and 0 if it was sent before."""
    next_cell: Tensor
    next_row: Tensor
    next_headroom: Tensor
    """The headroom that the cell's plan kept there: the one send action open to the row."""
    next_can_end: Tensor
    """Whether the row's link could carry all that it had left."""


class Replay:
    """The transitions of the last few rounds."""

    def __init__(self, rounds: int, generator: torch.Generator) -> None:
        self._rounds: deque[Transitions] = deque(maxlen=rounds)
        self._generator = generator

    def add(self, transitions: Transitions) -> None:
        self._rounds.append(transitions)
        self._all = Transitions(*map(torch.cat, zip(*self._rounds, strict=True)))

    def __len__(self) -> int:
        return len(self._all.reward)

    def sample(self, size: int) -> Transitions:
        chosen = torch.randint(len(self), (size,), generator=self._generator)
        return Transitions(*(column.index_select(0, chosen) for column in self._all))


class Greedy(Pricing):
    """The runtime's policy, on a network that is still in torch."""

    def __init__(self, network: QNetwork) -> None:
        super().__init__(self._run)
        self.network = network

    def _run(self, inputs: dict[str, NDArray[Any]]) -> list[NDArray[np.float32]]:
        self.inputs = inputs
        with torch.inference_mode():
            _, hold, headroom = self.network(**{name: torch.from_numpy(x) for name, x in inputs.items()})
        self.bid = headroom.numpy().ravel()
        return [hold.numpy(), headroom.numpy()]


class _Explorer(Greedy):
    """Holds a share of the rows at random, so that rows that are always sent also learn what waiting costs."""

    def __init__(self, network: QNetwork, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(network)
        self._epsilon, self._rng = epsilon, rng

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        able_bps = duty.must_bps + duty.spare_bps
        duty.spare_bps *= self._rng.random(len(able_bps)) >= self._epsilon
        rate_bps, qos = super().propose(batch, history, duty, most_bps)
        self.given, self.outlook = batch.given, outlook(batch, history)
        self.can_end = able_bps >= duty.finish_bps
        self.on_the_edge = (duty.must_bps > 0) & (duty.must_bps < able_bps) & (rate_bps == 0)
        self.marginal = (rate_bps > 0) & (rate_bps < duty.spare_bps)
        return rate_bps, qos


class _Step(NamedTuple):
    """One slot of every episode: four columns for its cells, then five for its rows."""

    cell: NDArray[np.float32]
    background: Floats
    headroom: Floats
    over: Flags
    row: NDArray[np.float32]
    place: Ints
    content: Ints
    can_end: Flags
    bid: Floats
    marginal: Flags
    paid: Flags
    """The row's last byte went out, or one more byte would have been forced out."""


def collect(
    network: QNetwork, episodes: Episodes, *, epsilon: float, steps: int, count: int, rng: np.random.Generator
) -> tuple[Transitions, Outcome]:
    """Run the episodes, and draw up to `count` transitions of at most `steps` slots from them."""
    simulation, policy = Simulation(episodes), _Explorer(network, epsilon, rng)
    planner = in_core(simulation, policy)
    record: list[_Step] = []
    while not simulation.done:
        rows = simulation.rows
        simulation.step(*next(planner))
        if not len(rows):
            continue
        content, slot = rows[policy.given], simulation.slot
        background_bps, left_bps = (
            simulation.background_bps[:, slot],
            episodes.target_bps - simulation.managed_bps[:, slot],
        )
        record.append(
            _Step(
                policy.inputs["cell"],
                _as_headroom(background_bps, policy.outlook),
                _as_headroom(left_bps, policy.outlook),
                background_bps > left_bps + 1e-9 * episodes.target_bps,
                policy.inputs["row"],
                policy.inputs["index"] + len(record) * len(episodes.each),
                content,
                policy.can_end,
                policy.bid,
                policy.marginal,
                (simulation.remaining_bytes[content] == 0) | policy.on_the_edge,
            )
        )
    whole = _Step(*map(np.concatenate, zip(*record, strict=True)))
    return transitions(whole, steps, count, rng), simulation.outcome()


def transitions(whole: _Step, steps: int, count: int, rng: np.random.Generator) -> Transitions:
    """Follow rows that were held for `steps` slots, or until they paid."""
    rows = len(whole.content)
    order = np.sort(whole.content << 32 | np.arange(rows)) & (2**32 - 1)  # by content, then time
    following = np.full(rows, -1)
    same = whole.content[order[1:]] == whole.content[order[:-1]]
    following[order[:-1][same]] = order[1:][same]
    held = np.flatnonzero((following >= 0) & ~whole.paid)
    displaced = np.full(len(whole.cell), -1)
    if OPT["displace"]:
        displaced[whole.place[whole.marginal]] = following[whole.marginal]
    following = np.where(whole.paid, displaced[whole.place], following)
    if OPT["focus"]:
        near = (
            np.exp(
                -0.5
                * ((whole.bid[held] - whole.headroom[whole.place[held]].clip(-9, 20)) / OPT["focus"]) ** 2
            )
            + 0.1
        )
        held = held[rng.random(len(held)) < near / 1.1]
    now = held if len(held) <= count else rng.choice(held, count, replace=False)
    later = following[now]
    for _ in range(steps - 1):
        after = following[later]
        later = np.where(after < 0, later, after)
    waiting = following[later] >= 0
    here, there = whole.place[now], whole.place[later]
    columns = (
        whole.cell[here],
        whole.row[now],
        whole.background[here],
        -1.0 * (~waiting & (whole.over[there] | ~whole.paid[later])),
        waiting,
        whole.cell[there],
        whole.row[later],
        whole.headroom[there],
        whole.can_end[later],
    )
    return Transitions(*(torch.from_numpy(np.asarray(column, np.float32)) for column in columns))


def _as_headroom(level_bps: Floats, frame: Outlook) -> Floats:
    headroom: Floats = (level_bps - frame.centre_bps) / (frame.scale_bps + 1e-9)
    return headroom.clip(-1e3, 1e3)
