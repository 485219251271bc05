"""One upload as a coordinator knows it: its last report, its last grant, and its habits."""

import math
from typing import NamedTuple

from ebbline.cell.allocator import HOLD
from ebbline.cell.state import LARGEST
from ebbline.checks import number
from ebbline.coordination.grants import Grant, even_pace
from ebbline.coordination.links import LinkEstimate
from ebbline.progress import Name

TRUSTED = 0.7
"""The share of an estimated link that a deadline may depend on."""

PROBE = 2.0
"""An unmeasured device starts at this many times its even pace: only one that has beaten it can be held."""

SILENT_S, SILENT_REPORTS = 15.0, 3
"""An upload is left out of plans after this long, or this many missed reports, whichever is longer."""

LAPSE_S = 120.0, 3600.0
"""A silent upload may only be out of coverage. It is waited for until it is due, but within these bounds."""

NO_GRANT = Grant(HOLD, 0.0, False, 1.0)

Device = tuple[str | None, Name]
"""An owner and a UE, whose uploads share a link. One name under two owners is two devices."""

Key = tuple[Device, Name]


class Report(NamedTuple):
    """The figures of one `upload` message."""

    remaining_bytes: float
    deadline_s: float
    link_bps: float | None


def checked_report(remaining_bytes: object, deadline_s: object, link_bps: object) -> Report:
    return Report(
        min(number("remaining_bytes", remaining_bytes), LARGEST),
        max(-LARGEST, min(number("deadline_s", deadline_s, -math.inf), LARGEST)),
        None if link_bps is None else min(number("link_bps", link_bps), LARGEST),
    )


class Upload:
    """Times are readings of the cell's clock.

    Attributes:
        at_s: When `report` was made.
        heard_s: When it came. Silence counts from this, which no device can choose.
        start_s: When the first report was made.
        late_bytes: What it had left at its deadline or, until then, has left.
        changed: `report` has more bytes, much less link, or another deadline than the one before.
        period_s: The time between its last two reports.
        tardy: It keeps to times of its own, and not to those of its grants.
        eager: It came back before its last grant had run out, and is taken to do so again.
        promised_bps: The part of `grant` that it can count on: all of it, unless the enforcer yields.
        likely_bps: The part that it is expected to use.
        replan_s: When it should be back at the latest, to hear of the next plan.
        until_s: It is taken to keep to its grant until then.
        hold_s: The longest that it may do so.
        booked_bytes: What it is assumed to have sent between `report` and the running slot.
    """

    def __init__(self, cell: Name, key: Key, report: Report, at_s: float) -> None:
        self.cell, self.key, self.report = cell, key, report
        self.device, self.content = key
        self.owner, self.ue = self.device
        self.at_s = self.heard_s = self.start_s = at_s
        self.due_s = at_s + report.deadline_s
        self.size_bytes = self.late_bytes = report.remaining_bytes
        self.link, self.grant = LinkEstimate(), NO_GRANT
        self.changed = self.tardy = self.eager = False
        self.period_s = self.replan_s = self.until_s = self.hold_s = 0.0
        self.promised_bps = self.likely_bps = self.booked_bytes = 0.0

    def update(self, report: Report, at_s: float, slot_s: float) -> None:
        """Take in its next report."""
        elapsed_s, sent_bytes = at_s - self.at_s, self.report.remaining_bytes - report.remaining_bytes
        if (
            elapsed_s > 0
            and sent_bytes >= 0
            and (allowed_bytes := self.sent_bytes(self.grant.rate_bps, at_s))
        ):
            self.link.learn(sent_bytes, allowed_bytes, self.sent_bytes(self.promised_bps, at_s), elapsed_s)
        if self.report.deadline_s > 0 or report.remaining_bytes > self.late_bytes:
            self.late_bytes = max(report.remaining_bytes, self.left_when_due(report.remaining_bytes, at_s))
        moved = abs(at_s + report.deadline_s - self.due_s) > max(1.0, slot_s / 4)
        faded = (report.link_bps or 0.0) < 0.5 * (self.report.link_bps or 0.0)
        self.changed = sent_bytes < 0 or faded or moved
        self.period_s = max(0.0, min(elapsed_s, LAPSE_S[1]))
        self.eager = elapsed_s < 0.9 * self.grant.valid_s
        punctual = abs(elapsed_s - self.grant.valid_s) <= 0.02 * slot_s
        self.tardy = at_s - self.replan_s > slot_s / 4 or (self.tardy and not punctual)
        self.report, self.at_s, self.due_s, self.booked_bytes = report, at_s, at_s + report.deadline_s, 0.0
        self.size_bytes = max(self.size_bytes, report.remaining_bytes)

    def expect(self, within_s: float) -> None:
        """Note how soon it should be back, to hear of the next plan."""
        self.replan_s = self.until_s = self.at_s + within_s
        self.hold_s = within_s
        if self.tardy:
            self.until_s = max(self.replan_s, self.at_s + self.period_s)
            self.hold_s = max(within_s, 1.5 * self.period_s)

    def take(self, grant: Grant, promised_bps: float) -> Grant:
        self.grant, self.promised_bps, self.likely_bps = (
            grant,
            promised_bps,
            self.link.uptake * grant.rate_bps,
        )
        return grant

    def left_when_due(self, remaining_bytes: float, at_s: float) -> float:
        """What it had left at its deadline, given that it has `remaining_bytes` at `at_s`."""
        had_bytes, deadline_s, _ = self.report
        if deadline_s <= 0:
            return self.late_bytes
        if at_s <= self.due_s:
            return remaining_bytes
        mean_bps = 8 * (had_bytes - remaining_bytes) / (at_s - self.at_s)
        granted_bps = self.promised_bps if at_s <= self.until_s else 0.0  # it may have finished early
        return max(remaining_bytes, had_bytes - max(mean_bps, granted_bps) * deadline_s / 8)

    def sent_bytes(self, rate_bps: float, at_s: float) -> float:
        """What it would have sent at that rate, between its report and `at_s`."""
        if at_s <= self.at_s:
            return 0.0
        return min(rate_bps * (min(at_s, self.until_s) - self.at_s) / 8, self.report.remaining_bytes)

    def left_bytes(self, at_s: float) -> float:
        """What it should have left at `at_s`, counting on no more than it was promised."""
        if not self.likely_bps:
            return self.report.remaining_bytes
        return self.report.remaining_bytes - self.sent_bytes(min(self.likely_bps, self.promised_bps), at_s)

    def rechecks(self, slot_s: float) -> bool:
        """Whether it reports several times in a slot, as far as is known."""
        return self.period_s <= slot_s / 4

    def slow(self, slot_s: float) -> bool:
        """Whether it will not hear of each plan: it keeps to times of its own, or its grants outlast a slot."""
        return self.tardy or self.hold_s > 1.5 * slot_s

    def silent(self, now_s: float, slot_s: float) -> bool:
        quiet_s = now_s - self.heard_s
        return quiet_s > SILENT_S and quiet_s > SILENT_REPORTS * max(
            slot_s, self.period_s, self.grant.valid_s
        )

    def lapsed(self, now_s: float, slot_s: float) -> bool:
        if not self.silent(now_s, slot_s):
            return False
        return now_s - self.heard_s > max(LAPSE_S[0], min(self.report.deadline_s, LAPSE_S[1]))

    def missed(self, at_s: float) -> bool:
        """Whether it should have reported again well before `at_s`."""
        return at_s > self.at_s and at_s - self.at_s > 2 * max(
            self.grant.valid_s, self.period_s or self.hold_s
        )

    def link_bps(self, target_bps: float) -> float:
        remaining_bytes, deadline_s, link_bps = self.report
        if link_bps is not None:
            return link_bps
        return self.link.offer_bps(target_bps, PROBE * even_pace(remaining_bytes, deadline_s))

    def needed_bps(self, others_bps: float) -> float:
        """The least that it can send for `hold_s` and still be in time, if it is not yet due.

        An estimated link errs low here, and leaves `others_bps` for the device's other uploads.
        """
        remaining_bytes, deadline_s, link_bps = self.report
        hold_s = min(self.hold_s, deadline_s)
        if hold_s <= 0:
            return 0.0
        if link_bps is not None:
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
        link_bps = self.link.proven_bps if link_bps is None else link_bps
        return remaining_bytes - link_bps * deadline_s / 8 >= 1 or deadline_s <= 0
