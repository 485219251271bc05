"""Running the network through episodes, and keeping what happened as transitions to learn from.

The agent is one more byte in a row. Its task ends when it goes out, at a cost of 1 if that slot is over the target.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ebbline.cell.core import plan
from ebbline.cell.features import centre_bps, scale_bps
from ebbline.cell.pricing import HEADROOMS
from ebbline.cell.state import Flags, Floats, Ints
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome, joined
from ebbline_sdk.cell.simulator import Queue
from ebbline_trainer.cell.actor import Explorer


@dataclass(frozen=True)
class Sampling:
    """Which transitions a round keeps."""

    count: int = 40_000
    """At most about this many."""
    steps: int = 100
    """Slots that a transition spans before it bootstraps."""
    focus: float = 2.0
    """Rows that bid within about this many swings of the cell's headroom are kept ten times as often as the
    rest: only there can an error change a plan."""
    evenness: float = 1.0
    """An episode that costs 1/evenness of the mean is kept half as often, so that hard days do not drown the rest."""


class Transitions(NamedTuple):
    """Rows that were held, and what became of their byte some slots later."""

    cell: Tensor
    row: Tensor
    background: Tensor
    """The slot's true background, as a headroom. It gives the reward of every send action at once."""
    scale: Tensor
    """One unit of headroom, as a share of the target."""
    reward: Tensor
    discount: Tensor
    """1 if the byte was still waiting at the next state, and 0 if its task had ended."""
    next_cell: Tensor
    next_row: Tensor
    next_headroom: Tensor
    """The headroom that the cell's plan kept there: the one send action open to the byte."""
    next_can_end: Tensor
    """Whether the row's link could carry all that it had left."""


class Record(NamedTuple):
    """What happened: five columns with a line for each slot of each episode, then six for the rows in them."""

    cell: NDArray[np.float32]
    background: Floats
    scale: Floats
    headroom: Floats
    over: Flags
    row: NDArray[np.float32]
    place: Ints
    """The row's line in the first five columns."""
    content: Ints
    bid: Floats
    can_end: Flags
    sent: Flags
    """Whether one more byte would have gone out: the row ended, or the guard was forcing out just enough."""


def collect(
    policy: Explorer, episodes: Episodes, sampling: Sampling, rng: np.random.Generator
) -> tuple[Transitions, Outcome]:
    queues, count = [Queue(episodes, episode) for episode in episodes.each], len(episodes.each)
    slots = [queue.slot for queue in queues]
    firsts = np.cumsum([0, *(len(episode.workload.ue) for episode in episodes.each)])
    lefts = [np.asarray(queue.left_bytes) for queue in queues]
    sents_bps = [np.asarray(queue.managed_bps) for queue in queues]
    backgrounds_bps = np.stack([episode.background_bps for episode in episodes.each])
    records: list[Record] = []
    for now in range(1, episodes.slots + 1):
        waiting = any(slot.rows for slot in slots)
        plan(slots, policy)
        frame = np.array([list(map(centre_bps, slots)), list(map(scale_bps, slots))])
        for queue in queues:
            queue.step()
        if not waiting:
            continue
        background_bps, managed_bps = backgrounds_bps[:, now], np.array([sent[now] for sent in sents_bps])
        left_bps, cell = episodes.target_bps - managed_bps, policy.inputs["index"]
        left_bytes = np.concatenate(lefts)[policy.given + firsts[cell]]
        records.append(
            Record(
                cell=policy.inputs["cell"],
                background=_as_headroom(background_bps, *frame),
                scale=frame[1] / episodes.target_bps,
                headroom=_as_headroom(left_bps, *frame).clip(HEADROOMS[0], HEADROOMS[-1]),
                over=background_bps > left_bps + 1e-9 * episodes.target_bps,
                row=policy.inputs["row"],
                place=cell + len(records) * count,
                content=policy.given + firsts[cell],
                bid=policy.bid,
                can_end=policy.can_end,
                sent=(left_bytes == 0) | policy.on_the_edge,
            )
        )
    record = Record(*map(np.concatenate, zip(*records, strict=True)))
    outcome = joined(episodes, [queue.outcome() for queue in queues])

    following = successors(record)
    held = np.flatnonzero(following >= 0)
    cost = outcome.cost_bytes
    chance = (1 / (1 + sampling.evenness * cost / (cost.mean() + 1.0)))[record.place[held] % count]
    distance = (record.bid[held] - record.headroom[record.place[held]]) / sampling.focus
    chance *= 0.1 + 0.9 * np.exp(-0.5 * distance**2)
    held = held[rng.random(len(held)) * chance.sum() < chance * sampling.count]
    cut_short = ~record.sent & (record.place >= len(record.cell) - count)
    return transitions(record, following, held, sampling.steps, cut_short), outcome


def successors(record: Record) -> Ints:
    """For each row of the record, the row that holds its extra byte one slot later, or −1."""
    rows = len(record.content)
    order = np.sort(record.content << 32 | np.arange(rows)) & (2**32 - 1)  # by content, then time
    same = record.content[order[1:]] == record.content[order[:-1]]
    following = np.full(rows, -1)
    following[order[:-1][same]] = order[1:][same]
    return np.where(record.sent, -1, following)


def transitions(record: Record, following: Ints, held: Ints, steps: int, cut_short: Flags) -> Transitions:
    """Follow the byte of each held row for `steps` slots, or to its end.

    A byte that is never sent costs 1, unless the end of its episode has `cut_short` its wait.
    """
    onward = np.where(following < 0, np.arange(len(following)), following)
    later = held
    for _ in range(steps):
        later = onward[later]
    waiting = (following[later] >= 0) | cut_short[later]
    here, there = record.place[held], record.place[later]
    columns = (
        record.cell[here],
        record.row[held],
        record.background[here],
        record.scale[here],
        -1.0 * (~waiting & (record.over[there] | ~record.sent[later])),
        waiting,
        record.cell[there],
        record.row[later],
        record.headroom[there],
        record.can_end[later],
    )
    return Transitions(*(torch.from_numpy(np.asarray(column, np.float32)) for column in columns))


def _as_headroom(level_bps: Floats, centre: Floats, scale: Floats) -> Floats:
    headroom: Floats = (level_bps - centre) / (scale + 1e-9)
    return headroom.clip(-1e3, 1e3)
