"""One cell behind the shaper: its devices become a state, and its plan is handed to their uploads."""

import math

from ebbline.cell.state import CellPlan, CellState
from ebbline.shaping.layout import Cell
from ebbline.shaping.member import Member, Row
from ebbline.shaping.rules import PACKET_BYTES
from ebbline.shaping.tree import TICK_S
from ebbline.shaping.tuning import Tuning
from ebbline.shaping.upload import Upload

NEARLY = 1.5
"""An upload joins a better level if it can wait at most this many times as long as that level's last one.

Uploads that are about as urgent would otherwise take turns, slot by slot, and TCP overshoots at each change.
"""

TRIAL_SLOTS = 3
_EXPECTED_S = 10.0
"""A device with no connection is planned for this long after a declaration. After that its floor would be wasted."""


class Sector:
    def __init__(self, number: int, cell: Cell, slot_s: float) -> None:
        self.number, self.cell, self._slot_s = number, cell, slot_s
        self.members: dict[Member, None] = {}  # a set that keeps its order
        self.tuning = Tuning(number, cell)
        self._planned: list[tuple[Member, list[Row], float]] = []
        self._background_bps: float | None = None  # its moving mean
        self._seen = 0.0, 0  # when the background's counter was last read, and its bytes
        self._spare_bps, self._trials_bps = cell.capacity_bps, 0.0

    def see(self, background_bytes: int, now_s: float) -> bool:
        """Take in the background's counter within a slot. Returns whether the queues have to be set again."""
        then_s, then_bytes = self._seen
        if now_s < then_s + TICK_S / 2:
            return False
        self._seen = now_s, background_bytes
        return self.tuning.see(8 * (background_bytes - then_bytes) / (now_s - then_s))

    def state(self, now_s: float, load_bps: float, background_bps: float) -> CellState:
        """The cell as a slot ends, with a row for each upload of a device that is sending, or soon will."""
        cell, mean_bps = self.cell, self._background_bps
        self._background_bps = background_bps if mean_bps is None else 0.8 * mean_bps + 0.2 * background_bps
        self._spare_bps = cell.capacity_bps - background_bps
        self._trials_bps = sum(member.trial_bps for member in self.members if now_s < member.trial_until_s)
        self.tuning.resize(sum(len(member.flows) for member in self.members))
        self._planned = []
        for member in self.members:
            if member.flows or any(now_s < each.start_s + _EXPECTED_S for each in member.device.uploads):
                if rows := self._rows(member, now_s):
                    self._planned.append((member, rows, self._link_bps(member, member.hoped_bps(rows))))
            else:
                for upload in member.device.uploads:
                    upload.at_risk = not self._fits(member, upload, upload.remaining_bytes, now_s)
        return CellState(
            cell=cell.name,
            time_s=now_s,
            slot_s=self._slot_s,
            capacity_bps=cell.capacity_bps,
            target_bps=cell.target_bps,
            load_bps=load_bps,
            managed_bps=max(load_bps - background_bps, 0.0),
            yields=True,
            ue=[member.name for member, rows, _ in self._planned for _ in rows],
            remaining_bytes=[row.remaining_bytes for _, rows, _ in self._planned for row in rows],
            deadline_s=[row.deadline_s for _, rows, _ in self._planned for row in rows],
            link_bps=[link_bps for _, rows, link_bps in self._planned for _ in rows],
        )

    def follow(self, plan: CellPlan, now_s: float) -> None:
        """Give each upload its row of the plan for the last `state`."""
        self._spare_bps -= float(plan.floor_bps.sum())
        columns = plan.qos, plan.floor_bps, plan.rate_bps, plan.at_risk
        answers = zip(*(column.tolist() for column in columns), strict=True)
        slacks = []
        for member, rows, link_bps in self._planned:
            if member.trial_owed and member.flows:
                self.try_link(member, now_s)
            granted_bps = finish_bps = 0.0
            for upload, remaining_bytes, deadline_s in rows:
                upload.qos, upload.floor_bps, rate_bps, at_risk = next(answers)
                upload.at_risk = at_risk and upload.remaining_bytes > 0
                # Never below an even pace, so that the upload ends even if nothing changes its queue again.
                upload.ceiling_bps = max(rate_bps, 8 * remaining_bytes / max(deadline_s, self._slot_s))
                granted_bps += rate_bps
                finish_bps += 8 * remaining_bytes / self._slot_s
            if granted_bps >= 0.99 * min(link_bps, finish_bps):  # only our own guesses limited the plan
                for upload, remaining_bytes, deadline_s in rows:
                    upload.ceiling_bps = math.inf
                    slacks.append((upload, max(deadline_s - 8 * remaining_bytes / link_bps, 0.0)))
        self._share_levels([(upload, slack_s) for upload, slack_s in slacks if upload.qos])

    def admit(self, member: Member, upload: Upload, now_s: float) -> None:
        """Judge an upload that no plan has seen."""
        ahead_bytes = sum(
            each.remaining_bytes
            for other in self.members
            for lane in other.device.lanes
            for each in lane.uploads
            if each.due_s <= upload.due_s and not each.at_risk
        )
        upload.at_risk = not self._fits(member, upload, ahead_bytes, now_s)

    def try_link(self, member: Member, now_s: float) -> None:
        """Give a device that has begun to send a floor for a few slots, if its link is untried or time is short."""
        if now_s < member.trial_until_s:
            return
        member.trial_owed = False
        if not (rows := self._rows(member, now_s)):
            return
        hoped_bps, cell = member.hoped_bps(rows), self.cell
        most_bps = 0.9 * self._spare_bps
        if rows[0].deadline_s > TRIAL_SLOTS * self._slot_s:
            if member.stated_bps or member.uplink.tried(hoped_bps):
                return
            # Only what could come on top of a background at the target, and still leave room.
            most_bps = min(most_bps, 1.05 * cell.capacity_bps - cell.target_bps) / 2
        member.trial_bps = min(hoped_bps, max(most_bps - self._trials_bps, 0.0))
        member.trial_owed = most_bps <= 0 or member.trial_bps < min(hoped_bps, most_bps)
        member.trial_until_s = now_s + TRIAL_SLOTS * self._slot_s
        self._trials_bps += member.trial_bps

    def _share_levels(self, slacks: list[tuple[Upload, float]]) -> None:
        """`slacks` has how long each upload can still wait."""
        last_s: dict[int, float] = {}
        for upload, slack_s in slacks:
            last_s[upload.qos] = max(slack_s, last_s.get(upload.qos, 0.0))
        for level, edge_s in sorted(last_s.items()):
            for upload, slack_s in slacks:
                if level < upload.qos and slack_s <= NEARLY * edge_s + 2 * self._slot_s:
                    upload.qos = level

    def _rows(self, member: Member, now_s: float) -> list[Row]:
        """A held connection may not notice a new floor until its next packet is due."""
        delay_s = self._slot_s + 8 * PACKET_BYTES / self.tuning.trickle_bps
        return member.rows(now_s, delay_s, self.cell.capacity_bps * self._slot_s / 8)

    def _link_bps(self, member: Member, hoped_bps: float) -> float:
        link_bps = member.uplink.guess_bps(member.stated_bps, hoped_bps)
        return min(max(link_bps, self.tuning.trickle_bps), self.cell.capacity_bps)

    def _fits(self, member: Member, upload: Upload, cell_bytes: float, now_s: float) -> bool:
        """Whether its link can carry an upload by its deadline, and the cell `cell_bytes`."""
        bytes_per_bps = max(upload.due_s - now_s, 0.0) / 8 / member.gross
        free_bps = max(self.cell.capacity_bps - (self._background_bps or 0.0), 0.0)
        link_bps = self._link_bps(member, self.cell.capacity_bps)
        return upload.remaining_bytes <= link_bps * bytes_per_bps and cell_bytes <= free_bps * bytes_per_bps
