"""One file on its way to a store."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ebbline.uploading.gate import Gate
from ebbline.uploading.source import Source

Note = dict[str, Any]
"""What a store needs to carry on with an upload, or to give it up, as JSON. It is empty at the start."""

STALL_S = 3.0, 60.0
"""A connection may make no progress for a quarter of the time that is left, within these bounds."""

ANSWER_S = 120.0, 300.0
"""How long a store may take over its answer, when no deadline calls for another try."""


@dataclass(slots=True)
class Upload:
    """A file, and how far it has got.

    Attributes:
        name: What the store is to call it.
        due_s: Its deadline, on the monotonic clock.
        save: Puts `note` where a power cut will not lose it.
        sent_bytes: How far it has got. It falls when bytes have to be sent again.
        unanswered: A store has had a whole body of it, and said nothing.
    """

    source: Source
    name: str
    gate: Gate
    due_s: float
    note: Note
    save: Callable[["Upload"], Awaitable[None]]
    sent_bytes: int = 0
    unanswered: bool = False

    @property
    def left_s(self) -> float:
        return self.due_s - time.monotonic()

    async def remember(self, **note: object) -> None:
        self.note = note and {"stamp": list(self.source.stamp), **note}
        await self.save(self)

    def stall_s(self) -> float:
        return STALL_S[1] if self.left_s <= 0 else min(max(self.left_s / 4, STALL_S[0]), STALL_S[1])

    def answer_s(self, took_s: float) -> float:
        """How long to wait for the answer to a body that took `took_s`.

        A slow store looks like a stalled one, so wait until only the time for one more try is left. If that
        try goes unanswered too, the store is slow.
        """
        left_s = self.left_s
        spare_s = 0.9 * left_s - min(1.5 * took_s + 2, left_s / 2)
        if self.unanswered or spare_s < 0.5:
            spare_s = max(spare_s, ANSWER_S[0])
        return min(spare_s, ANSWER_S[1])


def expires_in_s(note: Note) -> float:
    """How long the store will keep what it has of an upload. Past that, it has nothing left to lose."""
    left_s: float = note.get("expires_s", math.inf) - time.time()
    return left_s if left_s > 0 else math.inf
