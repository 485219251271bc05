"""The fluid cell: many episodes side by side, slot by slot, with their waiting rows as flat columns."""

from typing import NamedTuple

import numpy as np

from ebbline.cell.allocator import HOLD
from ebbline.cell.batch import Batch, make_batch
from ebbline.cell.groups import Groups
from ebbline.cell.state import Floats, Ints, Levels
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome, excess_bytes

DUST_BYTES = 1e-3
"""What rounding leaves of a content that has been sent."""

_CONTENT_BITS = 40
"""A row's key is its cell and then its content, so sorted keys are in order of cell, UE and deadline."""
_CONTENT = 2**_CONTENT_BITS - 1


class Contents(NamedTuple):
    """The contents of all the episodes, by episode, UE and deadline."""

    episode: Ints
    ue: Ints
    """Numbered within the episode."""
    traffic: Ints
    size_bytes: Floats
    arrival: Ints
    due_s: Floats
    due_slot: Ints

    @classmethod
    def of(cls, episodes: Episodes) -> "Contents":
        loads = [episode.workload for episode in episodes.each]
        episode = np.arange(len(loads)).repeat([len(load.ue) for load in loads])
        ue, traffic, size_bytes, arrival, tolerance_s = (
            np.concatenate([getattr(load, column) for load in loads])
            for column in ("ue", "traffic", "size_bytes", "arrival", "tolerance_s")
        )
        due_s = arrival * episodes.slot_s + tolerance_s
        due_slot = arrival + np.ceil(tolerance_s / episodes.slot_s - 1 - 1e-9).clip(0).astype(np.int64)
        order = np.lexsort((due_s, ue, episode))
        columns = episode, ue, traffic, size_bytes.astype(float), arrival, due_s, due_slot
        return cls._make(column[order] for column in columns)


class Due(NamedTuple):
    """The rows whose deadline came in a slot or before it."""

    cell: Ints
    content: Ints
    late_bytes: Floats
    """What the row had left at its deadline, if that came in this slot."""
    lateness_s: Floats
    """How long after its deadline the row was whole, or the slot ended."""


class Queues:
    """Cells as they stand now. Call `step` with a plan for the waiting rows until `done`.

    Nothing is kept of earlier slots, so a search can run hundreds of cells on a few long episodes.

    Args:
        target_bps: (copies, episodes). Each entry is a cell that runs its column's episode under that target.
            By default each episode runs once, under its own.

    Attributes:
        slot: The slot about to be planned.
        rows: The waiting rows, as indices into `contents`. `cells` groups them.
        remaining_bytes: What each row has left.
        background_bps, managed_bps: Each cell's load in the slot that has just ended.
    """

    def __init__(self, episodes: Episodes, target_bps: Floats | None = None) -> None:
        each, count = episodes.each, len(episodes.each)
        self.episodes, self.contents, self.slot = episodes, Contents.of(episodes), 0
        self.target_bps = np.full(count, episodes.target_bps) if target_bps is None else target_bps.ravel()
        self.managed_bps = np.zeros(len(self.target_bps))
        copies = len(self.target_bps) // count

        self._episode = np.tile(np.arange(count), copies)
        self._start_s = np.array([episode.start_s for episode in each])[self._episode]
        self._limits = np.outer((episodes.slot_s, episodes.capacity_bps), np.ones(copies * count))
        self._backgrounds_bps = np.stack([episode.background_bps for episode in each])

        ues = np.array([len(episode.workload.link_bps) for episode in each])
        self._link = (ues.cumsum() - ues)[self.contents.episode] + self.contents.ue
        self._links_bps = np.concatenate([episode.workload.link_bps for episode in each]).astype(float)
        fading = any(episode.workload.fading.any() for episode in each)
        self._fading = [episode.links_bps() for episode in each] if fading else None
        self._next_links()

        by_arrival = self.contents.arrival.argsort(kind="stable")
        self._arriving = self.contents.episode[by_arrival] << _CONTENT_BITS | by_arrival
        self._arrived = self.contents.arrival[by_arrival].searchsorted(np.arange(episodes.slots + 2))
        self._copies = np.arange(copies)[:, None] * count << _CONTENT_BITS
        self._admit(np.empty(0, np.int64), np.empty(0))

    @property
    def done(self) -> bool:
        return self.slot == self.episodes.slots

    def columns(self) -> Floats:
        """(3, rows): what each row has left, its deadline from now, and its UE's link in the last slot."""
        deadline_s = self.contents.due_s[self.rows] - self.slot * self.episodes.slot_s
        return np.array([self.remaining_bytes, deadline_s, self._links_bps[self._link[self.rows]]])

    def batch(self) -> Batch:
        """The waiting rows of every cell, as the runtime's core takes them."""
        time_s, (slot_s, capacity_bps) = self._start_s + self.slot * self.episodes.slot_s, self._limits
        ue = self.contents.ue[self.rows]
        return make_batch(self.cells, time_s, slot_s, capacity_bps, self.target_bps, ue, self.columns())

    def step(self, rate_bps: Floats, qos: Levels) -> Due:
        """Run one slot under a plan, with one entry for each of `rows`."""
        e, cells, remaining = self.episodes, self.cells, self.remaining_bytes
        self._next_links()
        link = self._link[self.rows]
        link_bps = self._links_bps[link]
        by_qos = e.site.enforces == "qos"
        rate_bps = np.minimum((link_bps * (qos != HOLD) if by_qos else rate_bps) * e.site.grant_use, link_bps)
        wish = np.minimum(rate_bps * (e.slot_s / 8), remaining)
        sent = _within_links(cells.index << _CONTENT_BITS | link, wish, link_bps * (e.slot_s / 8))

        free = (e.capacity_bps - self._backgrounds_bps[:, self.slot + 1][self._episode]) * (e.slot_s / 8)
        for level in range(HOLD) if by_qos else (None,):
            part = sent if level is None else sent * (qos == level)
            total = cells.total(part)
            if np.count_nonzero(total > free):
                sent = sent - part * cells.spread(1 - np.minimum(free / np.maximum(total, 1e-9), 1.0))
            free = np.maximum(free - total, 0.0)

        due = self._due(rate_bps, wish, sent)
        self.managed_bps = cells.total(sent) * (8 / e.slot_s)
        self.slot += 1
        left = remaining - sent
        waiting = (left >= DUST_BYTES).nonzero()[0]
        self._admit(self._keys[waiting], left[waiting])
        return due

    def costs(self, due: Due) -> Floats:
        """(2, cells): the excess and the late bytes of the slot that has just ended, and gave `due`."""
        excess = excess_bytes(self.background_bps, self.managed_bps, self.target_bps, self.episodes.slot_s)
        return np.array([excess, np.bincount(due.cell, due.late_bytes, self.cells.count)])

    def _due(self, rate_bps: Floats, wish: Floats, sent: Floats) -> Due:
        slot_s, contents = self.episodes.slot_s, self.contents
        due = (contents.due_slot[self.rows] <= self.slot).nonzero()[0]
        if not len(due):
            return Due(due, due, sent[:0], sent[:0])
        rows, remaining, sent = self.rows[due], self.remaining_bytes[due], sent[due]
        deadline_s = contents.due_s[rows] - self.slot * slot_s
        bytes_per_s = rate_bps[due] / 8 * sent / np.maximum(wish[due], 1e-9)
        late = remaining - np.minimum(sent, bytes_per_s * np.maximum(deadline_s, 0.0))
        late *= (contents.due_slot[rows] == self.slot) & (late >= DUST_BYTES)
        takes_s = np.minimum(remaining / np.maximum(bytes_per_s, 1e-9), slot_s)
        return Due(self.cells.index[due], rows, late, np.maximum(takes_s - deadline_s, 0.0))

    def _next_links(self) -> None:
        if self._fading:
            self._links_bps = np.concatenate([next(links) for links in self._fading])

    def _admit(self, keys: Ints, remaining_bytes: Floats) -> None:
        """Open the slot with the rows that still wait, and those that arrive."""
        new = self._arriving[self._arrived[self.slot] : self._arrived[self.slot + 1]]
        if len(new):
            new = (self._copies + new).ravel()
            keys = np.concatenate([keys, new])
            order = keys.argsort(kind="stable")  # which merges the two sorted runs in one pass
            sizes = self.contents.size_bytes[new & _CONTENT]
            keys, remaining_bytes = keys[order], np.concatenate([remaining_bytes, sizes])[order]
        self._keys, self.rows, self.remaining_bytes = keys, keys & _CONTENT, remaining_bytes
        self.cells = Groups(np.bincount(keys >> _CONTENT_BITS, minlength=len(self._episode)))
        self.background_bps = self._backgrounds_bps[:, self.slot][self._episode]


class Simulation(Queues):
    """Queues that keep what happened, for `outcome`. Each episode runs once."""

    def __init__(self, episodes: Episodes) -> None:
        super().__init__(episodes)
        count, slots = len(episodes.each), episodes.slots
        self._managed_bps = np.zeros((count, slots + 1))
        self._backlog_bytes = np.zeros((count, slots))
        self._qos_rows = np.zeros((count, slots, HOLD + 1), np.int32)
        self._late_bytes, self._lateness_s = np.zeros((2, len(self.contents.ue)))

    def step(self, rate_bps: Floats, qos: Levels) -> Due:
        cells = self.cells
        self._backlog_bytes[:, self.slot] = cells.total(self.remaining_bytes)
        levels = np.bincount(cells.index * (HOLD + 1) + qos, minlength=cells.count * (HOLD + 1))
        self._qos_rows[:, self.slot] = levels.reshape(-1, HOLD + 1)
        due = super().step(rate_bps, qos)
        self._managed_bps[:, self.slot] = self.managed_bps
        self._late_bytes[due.content] += due.late_bytes
        self._lateness_s[due.content] = due.lateness_s
        return due

    def mean_load_bps(self, slots: int, ago: int) -> Floats:
        """Each cell's load over so many slots, which ended `ago` slots before this one."""
        window = (np.arange(1 - slots, 1) + self.slot - ago).clip(0)
        load_bps: Floats = (self._backgrounds_bps[:, window] + self._managed_bps[:, window]).mean(1)
        return load_bps

    def outcome(self) -> Outcome:
        return Outcome(
            episodes=self.episodes,
            background_bps=self._backgrounds_bps[:, 1:],
            managed_bps=self._managed_bps[:, 1:],
            backlog_bytes=self._backlog_bytes,
            qos_rows=self._qos_rows,
            episode=self.contents.episode,
            traffic=self.contents.traffic,
            size_bytes=self.contents.size_bytes,
            late_bytes=self._late_bytes,
            lateness_s=self._lateness_s * (self._late_bytes > 0),
            undelivered_bytes=np.bincount(self.rows, self.remaining_bytes, len(self._late_bytes)).astype(
                float
            ),
        )


def _within_links(ue: Ints, wish: Floats, link: Floats) -> Floats:
    """Each UE's rows, which lie together, share its link, earliest deadline first."""
    shares = ue[1:] == ue[:-1]
    if not np.count_nonzero(shares):
        return wish
    ue = np.concatenate([[0], (~shares).cumsum()])
    over = (np.bincount(ue, wish)[ue] > link + DUST_BYTES).nonzero()[0]
    if not len(over):
        return wish
    before = wish[over].cumsum() - wish[over]
    before -= before[ue[over].searchsorted(ue[over])]
    sent = wish.copy()
    sent[over] = (link[over] - before).clip(0.0, wish[over])
    return sent
