"""What one upload is told, and the pace that it keeps when there is no plan to follow."""

from typing import Any, NamedTuple

from ebbline.checks import number
from ebbline.wire.errors import RefusedError

OVERDUE_S = 0.1
"""An overdue upload is paced as if it had this long, which for all but the smallest is no limit."""


class Grant(NamedTuple):
    """What one upload may do until it reports again.

    Attributes:
        qos: As in a plan: 0 is forced by a deadline, 1 to 3 are served in that order, and 4 holds.
        rate_bps: The rate to send at.
        at_risk: The upload will be late even so.
        valid_s: Report again after this long.
    """

    qos: int
    rate_bps: float
    at_risk: bool
    valid_s: float


def grant_in(reply: dict[str, Any]) -> Grant:
    """The grant in a server's reply to an `upload`."""
    try:
        qos, rate_bps, valid_s = (number(key, reply[key]) for key in ("qos", "rate_bps", "valid_s"))
        return Grant(int(qos), rate_bps, bool(reply["at_risk"]), valid_s)
    except (KeyError, ValueError):
        raise RefusedError("internal", "the reply holds no grant; is that an Ebbline server?") from None


def even_pace(remaining_bytes: float, deadline_s: float) -> float:
    """The steady rate that finishes with a tenth of the time, and half a second, to spare.

    The half second matters: a share alone, worked out afresh at each report, creeps up to the deadline.
    """
    if deadline_s <= 0:
        return 8 * remaining_bytes / OVERDUE_S
    return 8 * remaining_bytes / max(0.9 * deadline_s - 0.5, 0.5 * deadline_s, 1e-6)
