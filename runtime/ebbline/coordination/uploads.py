"""One upload as a coordinator knows it: its last report, its last grant, and its row of the plan."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.cell.allocator import HOLD
from ebbline.coordination.grants import even_pace
from ebbline.coordination.links import LinkEstimate

Name = str | int

Key = tuple[Name, Name]
"""An upload's UE and content."""

TRUSTED = 0.7
"""The share of an estimated link that a deadline may depend on."""

PROBE = 2.0
"""An unmeasured device starts at this many times its even pace: only one that has beaten it can be held."""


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
        tardy: It keeps to times of its own, and not to those of its grants.
        granted_bps: What it was last told, for `valid_s`. It is taken to send that until `until_s`.
        planned_bps: Its row of the newest plan, which it may not have asked for yet. None: it joined since.
        finishing: That row covers all that it was thought to have left.
        counted_bps: Its `pace_bps` when that plan was made.
        charged_bps: Its part of the slot's budget.
        slots: How many slots have begun since `report`.
        planned_bytes: What the plans of the slots that have ended since `report` allowed.
        booked_bytes: What it is assumed to have sent in those slots.
    """

    report: Report
    at_s: float
    link: LinkEstimate = field(default_factory=LinkEstimate)
    period_s: float = 0.0
    tardy: bool = False
    granted_bps: float = 0.0
    valid_s: float = 0.0
    until_s: float = 0.0
    planned_bps: float | None = None
    qos: int = HOLD
    at_risk: bool = False
    finishing: bool = False
    counted_bps: float = 0.0
    charged_bps: float = 0.0
    slots: int = 0
    planned_bytes: float = 0.0
    booked_bytes: float = 0.0

    @property
    def left_bytes(self) -> float:
        """What it is thought to have had left when this slot began."""
        return self.report.remaining_bytes - self.booked_bytes

    def slow(self, slot_s: float) -> bool:
        """Whether it will not hear of each plan: it keeps to times of its own, or its grants outlast a slot."""
        return self.tardy or self.period_s > 1.5 * slot_s

    def pace_bps(self, link_bps: float, slot_s: float) -> float:
        """The steady rate that it would need if held until it next asks. 0 if it will be late anyway."""
        remaining_bytes, deadline_s, _ = self.report
        if self.at_risk or deadline_s <= 0:
            return 0.0
        held_s = 1.5 * self.period_s * self.slow(slot_s)
        return min(link_bps, 8 * remaining_bytes / max(deadline_s - held_s, 1e-6))

    def granted_bytes(self, time_s: float) -> float:
        """What its grant has let it send between its report and `time_s`."""
        return self.granted_bps * max(0.0, min(time_s, self.until_s) - self.at_s) / 8

    def deadline_s(self, time_s: float, slot_s: float) -> float:
        """The deadline to plan with at `time_s`: sooner, for a device that may be slow to hear of the plan.

        That takes at most half of its slack, so that it never looks lost when it is not.
        """
        deadline_s = self.report.deadline_s - (time_s - self.at_s)
        if self.period_s < 1.5 * slot_s or not (link_bps := self.report.link_bps or self.link.proven_bps):
            return deadline_s
        slack_s = deadline_s - 8 * self.left_bytes / link_bps
        return deadline_s - max(0.0, min(self.period_s - slot_s, slack_s / 2))

    def link_bps(self, target_bps: float) -> float:
        remaining_bytes, deadline_s, link_bps = self.report
        if link_bps is not None:
            return link_bps
        probe_bps = PROBE * even_pace(remaining_bytes, deadline_s) if deadline_s > 0 else 0.0
        return self.link.offer_bps(target_bps, probe_bps)

    def needed_bps(self, hold_s: float, others_bps: float) -> float:
        """The least that it can send for `hold_s` and still be in time.

        An estimated link errs low here, and leaves `others_bps` for the device's other uploads.
        """
        remaining_bytes, deadline_s, link_bps = self.report
        if deadline_s <= 0 or (self.at_risk and link_bps is not None):
            return 0.0  # the plan decides among those that will be late
        if link_bps is not None:
            hold_s = min(hold_s, deadline_s)
            return (8 * remaining_bytes - link_bps * (deadline_s - hold_s)) / hold_s
        pace_bps, proven_bps = even_pace(remaining_bytes, deadline_s), self.link.proven_bps
        if not proven_bps:
            return PROBE * pace_bps
        if 8 * remaining_bytes <= max(0.0, TRUSTED * proven_bps - others_bps) * (deadline_s - hold_s):
            return 0.0
        # It has to send, so let it try for more than it has proved: that earns it a longer hold.
        return pace_bps if self.link.limited or others_bps else max(pace_bps, self.link.stretch * proven_bps)

    def hopeless(self) -> bool:
        """Whether it would be late even with its link to itself."""
        remaining_bytes, deadline_s, link_bps = self.report
        if link_bps is None and not self.link.limited:
            return deadline_s <= 0
        return 8 * remaining_bytes > (self.link.proven_bps if link_bps is None else link_bps) * deadline_s
