"""Uploads as an operator sees them: those that wait, and those that have ended.

The coordinator and the shaper both describe their uploads in these terms, for status, metrics and the record.
"""

from typing import Literal, NamedTuple

Name = str | int

JITTER = 0.01
"""An enforcer that yields holds the load at the target, and so wavers round it. This much is not yet over."""

Outcome = Literal["in_time", "late", "abandoned"]


class WaitingUpload(NamedTuple):
    """An upload that has bytes left.

    Attributes:
        size_bytes: The most that it has had left.
        deadline_s: When it is due, from now. Zero or less is overdue.
        qos: Its level: 0 is forced by a deadline, 1 to 3 are served in that order, and 4 holds.
        rate_bps: The rate that it was last allowed.
        at_risk: It will be late even so.
        waited_s: How long ago it was first heard of.
    """

    cell: Name
    device: Name
    content: Name
    size_bytes: float
    remaining_bytes: float
    deadline_s: float
    qos: int
    rate_bps: float
    at_risk: bool
    waited_s: float = 0.0


class EndedUpload(NamedTuple):
    """An upload that finished, or was given up.

    Its times are on the clock of its last cell's loads, or are epoch times if that cell has had none.

    Attributes:
        start_s: When it was first heard of.
        due_s: Its deadline.
        end_s: When it finished or, if it was abandoned, was last heard of.
        late_bytes: What was not sent by the deadline. For an abandoned upload, that includes all it had left.
        link_bps: The link that its device reported or was seen to reach, if either is known.
    """

    cell: Name
    device: Name
    content: Name
    start_s: float
    size_bytes: float
    due_s: float
    end_s: float
    late_bytes: float
    outcome: Outcome
    link_bps: float | None = None
