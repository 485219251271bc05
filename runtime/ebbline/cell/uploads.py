"""One upload as a coordinator knows it: its last report, and what its progress says of its link."""

from dataclasses import dataclass
from typing import NamedTuple

from ebbline.cell.allocator import HOLD
from ebbline.cell.grants import even_pace

Name = str | int

KEPT_UP = 0.9
"""A device that sent this share of its grant was limited by the grant, and not by its link."""

FIRST_GUESS = 0.25
"""A link that has not yet held its device back is taken to carry at least this share of the cell's target."""

TRUSTED = 0.7
"""The share of an estimated link that a deadline may depend on."""

TELLING_BYTES = 4096
"""Devices send in packets, so a grant that allowed less than this says nothing of the link."""


class Report(NamedTuple):
    """The figures of one `upload` message."""

    remaining_bytes: float
    deadline_s: float
    link_bps: float | None


@dataclass(slots=True)
class Upload:
    """Times are on the cell's clock.

    Attributes:
        at_s: When `report` was made.
        period_s: How long the device takes between reports.
        granted_bps: What it was last told. It is taken to send that until `until_s`.
        planned_bps: Its row of the newest plan, which it may not have asked for yet. None: it joined since.
        finishing: That row covers all that it was thought to have left.
        charged_bps: Its part of the slot's budget.
        plans: How many slots have begun since `report`.
        planned_bytes: What the plans since `report` have allowed.
        booked_bytes: What it is assumed to have sent since `report`, in slots that have ended.
        uptake: The share of its last grant that it used.
        proven_bps: A rate that it has been seen to send at.
        limited: It fell short of its last grant, so `proven_bps` is its link, not just a floor under it.
    """

    report: Report
    at_s: float
    period_s: float = 0.0
    granted_bps: float = 0.0
    until_s: float = 0.0
    planned_bps: float | None = None
    qos: int = HOLD
    at_risk: bool = False
    finishing: bool = False
    charged_bps: float = 0.0
    plans: int = 0
    planned_bytes: float = 0.0
    booked_bytes: float = 0.0
    uptake: float = 1.0
    proven_bps: float = 0.0
    limited: bool = False

    def granted_bytes(self, time_s: float) -> float:
        """What its grant has let it send between its report and `time_s`."""
        return self.granted_bps * max(0.0, min(time_s, self.until_s) - self.at_s) / 8

    def learn(self, sent_bytes: float, allowed_bytes: float, elapsed_s: float) -> None:
        """Take in its progress. A device that was held, and so sent nothing, keeps its estimate."""
        allowed_bytes = min(allowed_bytes, self.report.remaining_bytes)
        if allowed_bytes < TELLING_BYTES:
            return
        self.uptake = min(1.0, sent_bytes / allowed_bytes)
        self.limited = self.uptake < KEPT_UP
        speed_bps = 8 * sent_bytes / elapsed_s
        self.proven_bps = speed_bps if self.limited else max(self.proven_bps, speed_bps)

    def link_bps(self, target_bps: float) -> float:
        """The most to offer it. An estimate errs high, or the device could never show that it can do more."""
        remaining_bytes, deadline_s, link_bps = self.report
        if link_bps is not None:
            return link_bps
        pace_bps = even_pace(remaining_bytes, deadline_s if deadline_s > 0 else 60.0)
        if self.limited:
            return max(self.proven_bps * 1.25, pace_bps)
        return max(2 * self.proven_bps, 2 * pace_bps, FIRST_GUESS * target_bps)

    def needed_bps(self, hold_s: float) -> float:
        """The least that it can send for `hold_s` and still be in time. An estimated link errs low here."""
        remaining_bytes, deadline_s, link_bps = self.report
        if link_bps is not None:
            if deadline_s <= 0:
                return 0.0  # what an overdue upload gets is the plan's to decide
            hold_s = min(hold_s, deadline_s)
            return min(link_bps, (8 * remaining_bytes - link_bps * (deadline_s - hold_s)) / hold_s)
        if deadline_s <= 0:
            return 0.0
        pace_bps = even_pace(remaining_bytes, deadline_s)
        if not self.proven_bps and not self.limited:
            return 2 * pace_bps  # a probe: only a device that has beaten its pace can be held
        return pace_bps if 8 * remaining_bytes > TRUSTED * self.proven_bps * (deadline_s - hold_s) else 0.0

    def hopeless(self) -> bool:
        """Whether it would be late even with its link to itself."""
        remaining_bytes, deadline_s, link_bps = self.report
        if link_bps is None:
            return deadline_s <= 0 or (self.limited and 8 * remaining_bytes > self.proven_bps * deadline_s)
        return 8 * remaining_bytes > link_bps * deadline_s
