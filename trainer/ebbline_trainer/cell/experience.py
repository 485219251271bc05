"""Running the network through episodes, and keeping what happened as transitions to learn from.

The agent is one more byte in a row. Its task ends when it goes out, at a cost of 1 if that slot is over the target.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ebbline.arrays import Flags, Floats, Ints
from ebbline.cell.core import plan
from ebbline.cell.features import centre_bps, scale_bps
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome, joined
from ebbline_sdk.cell.simulator import Queue
from ebbline_trainer.cell.actor import Explorer

KEPT = 40_000
"""A round keeps about this many transitions at most."""


class Transitions(NamedTuple):
    """Rows that were held, and where their byte was some slots later."""

    cell: Tensor
    row: Tensor
    background: Tensor
    """The slot's true background, as a headroom. It gives the reward of every send action at once."""
    next_cell: Tensor
    next_row: Tensor
    next_headroom: Tensor
    """The headroom that the cell's plan kept there: the one send action open to the byte."""
    next_can_send: Tensor
    """Whether the row's link could carry all that it had left."""
    next_must_send: Tensor
    """Whether the byte went out there. Its cost is then the value of sending, which varies less than the outcome."""


class Record(NamedTuple):
    """What happened: three columns with a line for each slot of each episode, then five for the rows in them."""

    cell: NDArray[np.float32]
    background: Floats
    headroom: Floats
    row: NDArray[np.float32]
    place: Ints
    """The row's line in the first three columns."""
    content: Ints
    can_end: Flags
    sent: Flags
    """Whether one more byte would have gone out: the row ended, or the guard was forcing out just enough."""


def collect(
    policy: Explorer, episodes: Episodes, steps: int, rng: np.random.Generator
) -> tuple[Transitions, Outcome]:
    queues = [Queue(episodes, episode) for episode in episodes.each]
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
        left_bps = episodes.target_bps - np.array([sent[now] for sent in sents_bps])
        cell = policy.inputs["index"]
        content = policy.given + firsts[cell]
        records.append(
            Record(
                cell=policy.inputs["cell"],
                background=_as_headroom(backgrounds_bps[:, now], *frame),
                headroom=_as_headroom(left_bps, *frame),
                row=policy.inputs["row"],
                place=cell + len(records) * len(slots),
                content=content,
                can_end=policy.can_end,
                sent=(np.concatenate(lefts)[content] == 0) | policy.on_the_edge,
            )
        )
    record = Record(*map(np.concatenate, zip(*records, strict=True)))
    following = np.where(record.sent, -1, successors(record.content))
    held = np.flatnonzero(following >= 0)
    held = held[rng.random(len(held)) * len(held) < KEPT]
    return transitions(record, following, held, steps), joined(episodes, [q.outcome() for q in queues])


def successors(owner: Ints) -> Ints:
    """For each line of a record that runs in time, the next line of the same owner, or −1."""
    order = owner.argsort(kind="stable")
    same = owner[order[1:]] == owner[order[:-1]]
    following = np.full(len(order), -1)
    following[order[:-1][same]] = order[1:][same]
    return following


def transitions(record: Record, following: Ints, held: Ints, steps: int) -> Transitions:
    """Follow the byte of each held row for `steps` slots, or until it goes out or its episode ends."""
    onward = np.where(following < 0, np.arange(len(following)), following)
    later = held
    for _ in range(steps):
        later = onward[later]
    here, there = record.place[held], record.place[later]
    columns = (
        record.cell[here],
        record.row[held],
        record.background[here],
        record.cell[there],
        record.row[later],
        record.headroom[there],
        record.can_end[later],
        record.sent[later],
    )
    return Transitions(*(torch.from_numpy(np.asarray(column, np.float32)) for column in columns))


def _as_headroom(level_bps: Floats, centre: Floats, scale: Floats) -> Floats:
    headroom: Floats = (level_bps - centre) / (scale + 1e-9)
    return headroom.clip(-1e3, 1e3)
