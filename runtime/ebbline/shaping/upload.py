"""One upload behind the shaper, and what its count of bytes says about it."""

import math
from dataclasses import dataclass

from ebbline.progress import EndedUpload, Outcome
from ebbline.shaping.packets import Address
from ebbline.shaping.tap import Source

WHOLE = 0.97
"""An upload is whole if its connection ends with this share counted. Headers are only known to about 2%."""

TAIL_SHARE, TAIL_BYTES = 0.5, 100e3
"""An upload keeps its deadline until this much more than its size has been counted.

The count includes TLS, the protocol's own messages, and packets that were sent twice though neither was lost.
"""

OPENING_BYTES = 8_000
"""A connection that has carried less has only shaken hands."""


@dataclass(slots=True, eq=False)
class Upload:
    """Times are epoch times."""

    id: str
    address: Address
    size_bytes: float
    start_s: float
    due_s: float
    link_bps: float | None = None
    banked_bytes: float = 0.0
    """What connections carried of it before they ended."""
    counted_bytes: float = 0.0
    """That, and what its live connection has carried. It may pass the size."""
    unsure_bytes: float = 0.0
    """What the device has sent beside it, which is its own if it uses several connections at once."""
    in_time_bytes: float = 0.0
    moved_s: float = 0.0
    """When its remaining bytes last fell."""
    reported_s: float | None = None
    """When its sender last said what it has left. Such a sender also says when it is done."""
    assumed_for: Source | None = None
    """The connection that it was made up for, from its range's usual size."""
    silent_on: Source | None = None
    """The connection that carried it, if that fell silent without closing."""
    qos: int = 1
    floor_bps: float = 0.0
    ceiling_bps: float = math.inf
    at_risk: bool = False

    @property
    def remaining_bytes(self) -> float:
        return max(self.size_bytes - self.counted_bytes, 0.0)

    @property
    def most_bytes(self) -> float:
        return (1 + TAIL_SHARE) * self.size_bytes + TAIL_BYTES

    @property
    def outgrown(self) -> bool:
        return self.counted_bytes > self.most_bytes

    @property
    def whole(self) -> bool:
        return self.counted_bytes + self.unsure_bytes >= WHOLE * self.size_bytes

    @property
    def interrupted(self) -> bool:
        """Whether its device may have lost coverage. However little is left, it still has a deadline."""
        return self.silent_on is not None and self.counted_bytes + self.unsure_bytes < self.size_bytes

    @property
    def just_sent(self) -> bool:
        """Whether the count has reached its size, and passed it by no more than a protocol's own bytes."""
        return self.size_bytes <= self.counted_bytes <= self.size_bytes / WHOLE + OPENING_BYTES

    @property
    def banked_whole(self) -> bool:
        """Whether connections that have ended carried all of it."""
        return self.banked_bytes >= WHOLE * self.size_bytes

    def ending(self, cell: str, link_bps: float | None) -> EndedUpload:
        """What became of it, if it ends now. One that was only assumed is as large as it turned out."""
        size_bytes = self.counted_bytes if self.assumed_for else self.size_bytes
        outcome: Outcome = "in_time" if self.moved_s <= self.due_s else "late"
        if not (self.whole or self.assumed_for):
            outcome = "abandoned"
        late_bytes = 0.0 if outcome == "in_time" else max(size_bytes - self.in_time_bytes, 0.0)
        times = self.start_s, size_bytes, self.due_s, self.moved_s
        return EndedUpload(cell, str(self.address), self.id, *times, late_bytes, outcome, link_bps)
