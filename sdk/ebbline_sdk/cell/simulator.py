"""The fluid cell: many episodes side by side, slot by slot, with their rows as flat columns."""

import numpy as np

from ebbline.cell.allocator import HOLD
from ebbline.cell.batch import Batch, make_batch
from ebbline.cell.groups import Groups
from ebbline.cell.state import Floats, Ints, Levels
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome

DUST_BYTES = 1e-3
"""What rounding leaves of a content that has been sent."""


class Simulation:
    """Call `step` with a plan for the waiting rows until `done`, then read `outcome`.

    Attributes:
        slot: The slot about to be planned.
        rows: The waiting contents, as indices into the content columns, by episode, UE and deadline.
        cells: Those rows, grouped by episode.
        episode, ue, due_s, remaining_bytes: Content columns. UEs are numbered across all episodes.
    """

    def __init__(self, episodes: Episodes) -> None:
        self.episodes, self.slot = episodes, 0
        loads = [episode.workload for episode in episodes.each]
        count, slots = len(loads), episodes.slots
        self.first_ue = np.cumsum([0, *(len(load.link_bps) for load in loads)])
        episode = np.arange(count).repeat([len(load.ue) for load in loads])
        ue = np.concatenate([load.ue for load in loads]) + self.first_ue[episode]
        arrival = np.concatenate([load.arrival for load in loads])
        due_s = arrival * episodes.slot_s + np.concatenate([load.tolerance_s for load in loads])
        order = np.lexsort((due_s, ue))
        self.episode, self.ue, self.due_s, arrival = episode[order], ue[order], due_s[order], arrival[order]
        self._traffic = np.concatenate([load.traffic for load in loads])[order]
        self._size_bytes = np.concatenate([load.size_bytes for load in loads])[order].astype(float)
        self.remaining_bytes = self._size_bytes.copy()
        self._late_bytes = np.zeros(len(order))
        self._lateness_s = np.zeros(len(order))
        self._by_arrival = arrival.argsort(kind="stable")
        self._arrived = arrival[self._by_arrival].searchsorted(np.arange(slots + 2))

        self.background_bps = np.stack([episode.background_bps for episode in episodes.each])
        self.managed_bps = np.zeros((count, slots + 1))
        """Like `background_bps`, (episodes, slots + 1): column `slot` is the slot that has just ended."""
        self._backlog_bytes = np.zeros((count, slots))
        self._qos_rows = np.zeros((count, slots, HOLD + 1), np.int32)
        fading = any(load.fading.any() for load in loads)
        self._fading = [episode.links_bps() for episode in episodes.each] if fading else None
        self._link_bps = np.concatenate([load.link_bps for load in loads]).astype(float)
        self._next_links()
        self._admit(np.empty(0, np.int64))

    @property
    def done(self) -> bool:
        return self.slot == self.episodes.slots

    def columns(self) -> Floats:
        """(3, rows): what each row has left, its deadline from now, and its UE's link in the last slot."""
        deadline_s = self.due_s[self.rows] - self.slot * self.episodes.slot_s
        return np.array([self.remaining_bytes[self.rows], deadline_s, self._link_bps[self.ue[self.rows]]])

    def batch(self) -> Batch:
        """The waiting rows of every episode, as the runtime's core takes them."""
        e, each = self.episodes, np.ones(self.cells.count)
        time_s = np.array([episode.start_s for episode in e.each]) + self.slot * e.slot_s
        limits = e.slot_s * each, e.capacity_bps * each, e.target_bps * each
        return make_batch(self.cells, time_s, *limits, self.ue[self.rows], self.columns())

    def step(self, rate_bps: Floats, qos: Levels) -> None:
        """Run one slot under a plan, with one entry for each of `rows`."""
        e, cells, rows = self.episodes, self.cells, self.rows
        self._next_links()
        ue, remaining = self.ue[rows], self.remaining_bytes[rows]
        link_bps = self._link_bps[ue]
        by_qos = e.site.enforces == "qos"
        rate_bps = np.minimum((link_bps * (qos != HOLD) if by_qos else rate_bps) * e.site.grant_use, link_bps)
        wish = np.minimum(rate_bps * (e.slot_s / 8), remaining)
        sent = _within_links(ue, wish, link_bps * (e.slot_s / 8))

        free = (e.capacity_bps - self.background_bps[:, self.slot + 1]) * (e.slot_s / 8)
        for level in range(HOLD) if by_qos else (None,):
            part = sent if level is None else sent * (qos == level)
            total = cells.total(part)
            if (total > free).any():
                sent = sent - part * cells.spread(1 - np.minimum(free / np.maximum(total, 1e-9), 1.0))
            free = np.maximum(free - total, 0.0)

        left = remaining - sent
        left[left < DUST_BYTES] = 0.0
        self._count_late(remaining, sent, rate_bps / 8 * sent / np.maximum(wish, 1e-9))
        self.remaining_bytes[rows] = left
        self.managed_bps[:, self.slot + 1] = cells.total(sent) * (8 / e.slot_s)
        self._backlog_bytes[:, self.slot] = cells.total(remaining)
        levels = np.bincount(cells.index * (HOLD + 1) + qos, minlength=cells.count * (HOLD + 1))
        self._qos_rows[:, self.slot] = levels.reshape(-1, HOLD + 1)
        self.slot += 1
        self._admit(rows[left > 0])

    def outcome(self) -> Outcome:
        return Outcome(
            episodes=self.episodes,
            background_bps=self.background_bps[:, 1:],
            managed_bps=self.managed_bps[:, 1:],
            backlog_bytes=self._backlog_bytes,
            qos_rows=self._qos_rows,
            episode=self.episode,
            traffic=self._traffic,
            size_bytes=self._size_bytes,
            late_bytes=self._late_bytes,
            lateness_s=self._lateness_s,
            undelivered_bytes=self.remaining_bytes,
        )

    def _count_late(self, remaining: Floats, sent: Floats, bytes_per_s: Floats) -> None:
        """What a row has left when it falls due is late, once. Its lateness runs until it is sent."""
        slot_s = self.episodes.slot_s
        deadline_s = self.due_s[self.rows] - self.slot * slot_s
        due = np.flatnonzero(deadline_s <= slot_s * (1 + 1e-9))
        rows, deadline_s, remaining, bytes_per_s = (
            self.rows[due],
            deadline_s[due],
            remaining[due],
            bytes_per_s[due],
        )
        late = remaining - np.minimum(sent[due], bytes_per_s * deadline_s.clip(0))
        first = (self._late_bytes[rows] == 0) & (late >= DUST_BYTES)
        self._late_bytes[rows[first]] = late[first]
        takes_s = np.minimum(remaining / np.maximum(bytes_per_s, 1e-9), slot_s)
        self._lateness_s[rows] = (takes_s - deadline_s).clip(0) * (self._late_bytes[rows] > 0)

    def _next_links(self) -> None:
        if self._fading:
            self._link_bps = np.concatenate([next(links) for links in self._fading])

    def _admit(self, waiting: Ints) -> None:
        new = self._by_arrival[self._arrived[self.slot] : self._arrived[self.slot + 1]]
        self.rows = np.sort(np.concatenate([waiting, new]))
        self.cells = Groups(np.bincount(self.episode[self.rows], minlength=len(self.episodes.each)))


def _within_links(ue: Ints, wish: Floats, link: Floats) -> Floats:
    """Each UE's rows share its link, earliest deadline first."""
    over = np.flatnonzero(np.bincount(ue, wish)[ue] > link + DUST_BYTES)
    if not len(over):
        return wish
    before = wish[over].cumsum() - wish[over]
    before -= before[ue[over].searchsorted(ue[over])]
    sent = wish.copy()
    sent[over] = (link[over] - before).clip(0.0, wish[over])
    return sent
