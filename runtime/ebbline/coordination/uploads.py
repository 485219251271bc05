"""One upload as a coordinator knows it: its last report, its last grant, and its habits."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.cell.allocator import HOLD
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


class Device(NamedTuple):
    """Those who share a link. One name under two owners is two devices."""

    owner: str | None
    ue: Name


class Key(NamedTuple):
    device: Device
    content: Name


class Report(NamedTuple):
    """The figures of one `upload` message."""

    remaining_bytes: float
    deadline_s: float
    link_bps: float | None


@dataclass(slots=True, eq=False)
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
        replan_s: When it should be back at the latest, to hear of the next plan.
        booked_bytes: What it is assumed to have sent between `report` and the running slot.
    """

    key: Key
    report: Report
    at_s: float
    heard_s: float
    start_s: float
    size_bytes: float
    late_bytes: float = 0.0
    link: LinkEstimate = field(default_factory=LinkEstimate)
    changed: bool = False
    period_s: float = 0.0
    tardy: bool = False
    eager: bool = False
    grant: Grant = NO_GRANT
    promised_bps: float = 0.0
    replan_s: float = 0.0
    booked_bytes: float = 0.0

    @property
    def due_s(self) -> float:
        return self.at_s + self.report.deadline_s

    @property
    def back_s(self) -> float:
        """When its grant runs out."""
        return self.at_s + self.grant.valid_s

    @property
    def until_s(self) -> float:
        """It is taken to keep to its grant until then."""
        return max(self.replan_s, self.at_s + self.period_s) if self.tardy else self.replan_s

    @property
    def hold_s(self) -> float:
        """The longest that it may keep to its grant."""
        return max(self.replan_s - self.at_s, 1.5 * self.period_s if self.tardy else 0.0)

    def update(self, report: Report, at_s: float, slot_s: float) -> None:
        """Take in its next report."""
        elapsed_s, sent_bytes = at_s - self.at_s, self.report.remaining_bytes - report.remaining_bytes
        if elapsed_s > 0 and sent_bytes >= 0:
            allowed_bytes, promised_bytes = (
                min(self._bytes_at(rate_bps, at_s), self.report.remaining_bytes)
                for rate_bps in (self.grant.rate_bps, self.promised_bps)
            )
            self.link.learn(sent_bytes, allowed_bytes, promised_bytes, elapsed_s)
        if self.report.deadline_s > 0 or report.remaining_bytes > self.late_bytes:
            self.late_bytes = max(report.remaining_bytes, self.left_when_due(report.remaining_bytes, at_s))
        moved = abs(at_s + report.deadline_s - self.due_s) > max(1.0, slot_s / 4)
        faded = (report.link_bps or 0.0) < 0.5 * (self.report.link_bps or 0.0)
        self.changed = sent_bytes < 0 or faded or moved
        self.period_s = max(0.0, min(elapsed_s, LAPSE_S[1]))
        self.eager = elapsed_s < 0.9 * self.grant.valid_s
        outstayed = (at_s - self.replan_s) / slot_s
        self.tardy = outstayed > 0.25 or (self.tardy and not self._punctual(elapsed_s, slot_s))
        self.report, self.at_s, self.booked_bytes = report, at_s, 0.0
        self.size_bytes = max(self.size_bytes, report.remaining_bytes)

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

    def sent_bytes(self, at_s: float) -> float:
        """What it should have sent between its report and `at_s`."""
        return min(self._bytes_at(self.link.uptake * self.grant.rate_bps, at_s), self.report.remaining_bytes)

    def left_bytes(self, at_s: float) -> float:
        """What it should have left at `at_s`, counting on no more than it was promised."""
        return self.report.remaining_bytes - min(
            self.sent_bytes(at_s), self._bytes_at(self.promised_bps, at_s)
        )

    def slow(self, slot_s: float) -> bool:
        """Whether it will not hear of each plan: it keeps to times of its own, or its grants outlast a slot."""
        return self.tardy or self.hold_s > 1.5 * slot_s

    def silent(self, now_s: float, slot_s: float) -> bool:
        return now_s - self.heard_s > max(
            SILENT_S, SILENT_REPORTS * max(slot_s, self.period_s, self.grant.valid_s)
        )

    def lapsed(self, now_s: float, slot_s: float) -> bool:
        waited_s = max(LAPSE_S[0], min(self.report.deadline_s, LAPSE_S[1]))
        return now_s - self.heard_s > waited_s and self.silent(now_s, slot_s)

    def missed(self, at_s: float) -> bool:
        """Whether it should have reported again well before `at_s`."""
        gap_s = max(self.grant.valid_s, self.period_s or self.hold_s)
        return at_s - self.at_s > 2 * gap_s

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

    def _bytes_at(self, rate_bps: float, at_s: float) -> float:
        return rate_bps * max(0.0, min(at_s, self.until_s) - self.at_s) / 8

    def _punctual(self, elapsed_s: float, slot_s: float) -> bool:
        return abs(elapsed_s - self.grant.valid_s) <= 0.02 * slot_s
