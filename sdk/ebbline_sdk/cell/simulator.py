"""The fluid cell: one episode's waiting uploads, and what a slot's plan sends of them."""

import numpy as np

from ebbline.cell.allocator import HOLD, equally
from ebbline.cell.history import NO_HISTORY, observe
from ebbline.cell.profile import Profile
from ebbline.cell.profiles import frozen_profile, thawed_profile
from ebbline.cell.slot import Row, arrange, new_link, new_row, new_slot
from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.figures import Outcome

DUST_BYTES = 1e-3
"""What rounding leaves of a content that has been sent."""


class Queue:
    """One cell as it stands now. Plan `slot`, or set its rows' rates and levels, and then call `step`.

    Attributes:
        now: The number of the slot about to be planned.
        slot: That slot, with the history that a controller would have from exact load reports. A row's `given`
            is its content's place in the workload.
        left_bytes: What each content has left.
        background_bps, managed_bps: The load in each slot, after an entry for the slot before the episode.
        late_bytes: For each content, what it had left when it fell due. `last_late_bytes` is the last slot's total.
    """

    def __init__(self, episodes: Episodes, episode: Episode) -> None:
        load, site = episode.workload, episodes.site
        self.episodes, self.now = episodes.only(episode), 0
        self._by_level, self._grant_use = site.enforces == "qos", site.grant_use

        self._start_s = episode.start_s
        self._ue, self._arrival = load.ue.astype(np.int64), load.arrival.astype(np.int64)
        self._due_s = load.arrival * episodes.slot_s + load.tolerance_s
        self._due_slot = load.due_slot(episodes.slot_s).astype(float)
        self._arriving, self._arrived = load.arrival.argsort(kind="stable").astype(np.int64), 0
        self._links = [new_link(ue, 0.0) for ue in range(len(load.link_bps))]
        self._changing_links = None if load.steady else episode.links_bps()
        self._links_bps = load.link_bps.astype(float)
        self._next_links()

        self.left_bytes = load.size_bytes.astype(float)
        self.late_bytes, self._lateness_s, self._sent_bytes = np.zeros((3, len(load.ue)))
        self.background_bps = episode.background_bps.astype(float)
        self.managed_bps, self._backlog_bytes = np.zeros((2, episodes.slots + 1))
        self._qos_rows = np.zeros((episodes.slots, HOLD + 1), np.int32)
        self.last_late_bytes = 0.0

        self.slot = new_slot(episode.start_s, episodes.slot_s, episodes.capacity_bps, episodes.target_bps, [])
        self.slot.history, self.slot.yields = NO_HISTORY, site.enforces == "yield"
        self.slot.profile = self._profile = thawed_profile(frozen_profile(episode.profile or Profile()))
        self._open([])

    def step(self) -> None:
        """Run the slot as its rows say, and open the next."""
        slot = self.slot
        self._next_links()
        self._fit_links()
        if slot.yields:
            self._yield()
            self._fit_links()
        free_bytes = (slot.capacity_bps - float(self.background_bps[self.now + 1])) * (slot.slot_s / 8)
        if self._by_level:
            for level in range(HOLD):
                free_bytes = self._fit_cell([row for row in slot.rows if row.qos == level], free_bytes)
        else:
            self._fit_cell(slot.rows, free_bytes)

        waiting = []
        total_bytes = self.last_late_bytes = 0.0
        for row in slot.rows:
            content = row.given
            self._backlog_bytes[self.now] += self.left_bytes[content]
            self._qos_rows[self.now, row.qos] += 1
            if self._due_slot[content] <= self.now:
                self._judge(row)
            total_bytes += float(self._sent_bytes[content])
            self.left_bytes[content] -= self._sent_bytes[content]
            if self.left_bytes[content] >= DUST_BYTES:
                waiting.append(row)
            else:
                self.left_bytes[content] = 0.0
        self.now += 1
        self.managed_bps[self.now] = total_bytes * (8 / slot.slot_s)
        self._open(waiting)

    def reported_bps(self) -> tuple[float, float]:
        """The load in the slot that has just ended, and the managed part of it."""
        managed_bps = min(float(self.managed_bps[self.now]), self.slot.capacity_bps)
        return min(float(self.background_bps[self.now]) + managed_bps, self.slot.capacity_bps), managed_bps

    def outcome(self) -> Outcome:
        load, late_bytes = self.episodes.each[0].workload, np.asarray(self.late_bytes)
        return Outcome(
            episodes=self.episodes,
            background_bps=np.asarray(self.background_bps)[None, 1:],
            managed_bps=np.asarray(self.managed_bps)[None, 1:],
            backlog_bytes=np.asarray(self._backlog_bytes)[None, :-1],
            qos_rows=np.asarray(self._qos_rows)[None],
            episode=np.zeros(len(load.ue), np.int64),
            traffic=load.traffic,
            size_bytes=load.size_bytes.astype(float),
            late_bytes=late_bytes,
            lateness_s=np.asarray(self._lateness_s) * (late_bytes > 0),
            undelivered_bytes=np.asarray(self.left_bytes) * (load.arrival <= self.now),
        )

    def _next_links(self) -> None:
        if self._changing_links is not None:
            self._links_bps = next(self._changing_links)

    def _pace_bps(self, row: Row) -> float:
        """The rate at which a device tries to send a row."""
        link_bps = float(self._links_bps[self._ue[row.given]])
        if self._by_level:
            return 0.0 if row.qos == HOLD else link_bps * self._grant_use
        return min(row.rate_bps * self._grant_use, link_bps)

    def _wish_bytes(self, row: Row) -> float:
        return min(self._pace_bps(row) * (self.slot.slot_s / 8), float(self.left_bytes[row.given]))

    def _fit_links(self) -> None:
        """Each UE's rows share its link, earliest deadline first."""
        link, room_bytes = None, 0.0
        for row in self.slot.rows:
            if row.link is not link:
                link, room_bytes = (
                    row.link,
                    float(self._links_bps[self._ue[row.given]]) * (self.slot.slot_s / 8),
                )
            sent_bytes = self._wish_bytes(row)
            if sent_bytes > room_bytes + DUST_BYTES:
                sent_bytes = max(room_bytes, 0.0)
            self._sent_bytes[row.given] = sent_bytes
            room_bytes -= sent_bytes

    def _yield(self) -> None:
        """Set each row's rate to its floor, and its part of the room that the background leaves in this slot."""
        slot = self.slot
        room_bps = slot.target_bps - float(self.background_bps[self.now + 1])
        for row in slot.rows:
            most_bps = float(self._sent_bytes[row.given]) * (8 / slot.slot_s) / self._grant_use
            row.rate_bps = min(row.floor_bps, row.rate_bps)
            row.wish_bps = max(most_bps - row.rate_bps, 0.0)
            room_bps -= min(row.rate_bps, most_bps) * self._grant_use
        for level in range(HOLD):
            if room_bps >= 1:
                rows = [row for row in slot.rows if row.qos == level]
                room_bps -= equally(rows, room_bps / self._grant_use) * self._grant_use

    def _fit_cell(self, rows: list[Row], free_bytes: float) -> float:
        """Shrink what the rows send in proportion, if the cell cannot carry it. Returns what they leave of it."""
        total_bytes = 0.0
        for row in rows:
            total_bytes += float(self._sent_bytes[row.given])
        if total_bytes > free_bytes:
            for row in rows:
                self._sent_bytes[row.given] *= free_bytes / total_bytes
        return max(free_bytes - total_bytes, 0.0)

    def _judge(self, row: Row) -> None:
        """Find how late a row is, whose deadline came in this slot or before it."""
        content = row.given
        left_bytes, sent_bytes = float(self.left_bytes[content]), float(self._sent_bytes[content])
        bytes_per_s = self._pace_bps(row) / 8 * sent_bytes / max(self._wish_bytes(row), 1e-9)
        late_bytes = left_bytes - min(sent_bytes, bytes_per_s * max(row.deadline_s, 0.0))
        if self._due_slot[content] == self.now and late_bytes >= DUST_BYTES:
            self.late_bytes[content] = late_bytes
            self.last_late_bytes += late_bytes
        takes_s = min(left_bytes / max(bytes_per_s, 1e-9), self.slot.slot_s)
        self._lateness_s[content] = max(takes_s - row.deadline_s, 0.0)

    def _open(self, rows: list[Row]) -> None:
        """Open a slot with the rows that still wait, and those that arrive."""
        slot = self.slot
        now_s = self.now * slot.slot_s
        while (
            self._arrived < len(self._arriving) and self._arrival[self._arriving[self._arrived]] <= self.now
        ):
            content = self._arriving[self._arrived]
            link, tolerance_s = self._links[self._ue[content]], float(self._due_s[content]) - now_s
            rows.append(new_row(content, link, float(self.left_bytes[content]), tolerance_s))
            self._arrived += 1
        for row in rows:
            row.update(float(self.left_bytes[row.given]), float(self._due_s[row.given]) - now_s)
            row.link.update(float(self._links_bps[self._ue[row.given]]))
        arrange(rows)
        slot.time_s, slot.rows = self._start_s + now_s, rows
        load_bps, managed_bps = self.reported_bps()
        slot.history = observe(slot.history, slot, load_bps - managed_bps, slot.granted_bps, managed_bps)
        self._profile.see(slot)
