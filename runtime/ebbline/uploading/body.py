"""A range of a file as a request's body, written at its gate's rate."""

import time
from enum import Enum, auto
from typing import Self

from ebbline.uploading.connection import Connection, Progress
from ebbline.uploading.failures import PausedError
from ebbline.uploading.gate import Gate
from ebbline.uploading.upload import Upload

LONG_HOLD_S = 5.0
"""A hold that has lasted this long is worth closing a connection for."""

BLOCK_BYTES, BLOCK_S = (2**15, 2**20), 0.02
"""A block is what the link takes in about this time, and the kernel may queue one. With more, a slow link
would hide from the reports and outlast a hold."""

SLOW_NETWORK = 3.0
"""How many times as patient to be while packets are in flight. A shaper may pass only one in five seconds."""

WORTH_FINISHING = 0.1
"""The share of a part that is not thrown away for a hold. Short grants might else never complete one."""


class OnHold(Enum):
    """What a long hold does to a body, which depends on what the store keeps of one that is cut."""

    TRICKLE = auto()  # nothing, and the whole file would have to go again
    FINISH = auto()  # nothing, but it is only one part
    CUT = auto()  # all that came


class Body:
    """The bytes from `start` up to `end`."""

    def __init__(self, upload: Upload, start: int, end: int, on_hold: OnHold) -> None:
        self.upload, self.start, self.end, self._on_hold = upload, start, end, on_hold

    def __len__(self) -> int:
        return self.end - self.start

    def begun(self, connection: Connection) -> Self:
        """Start from the first byte, for a request on this connection."""
        self._connection, self._position, self._progress = connection, self.start, Progress()
        self._started_s = self._moved_s = time.monotonic()
        self._answer_s: float | None = None
        self._writing = False
        return self

    @property
    def whole(self) -> bool:
        """Whether its last byte was handed to the connection."""
        return self._position == self.end

    def arrived(self) -> bool:
        """Whether the peer has acknowledged its last byte, as it does with any answer that comes after it."""
        return self.whole and not (self._connection.is_open and self._connection.progress().queued_bytes)

    def stalled(self) -> bool:
        """Whether the request has stood still for too long. It is to be asked a few times a second."""
        upload, now_s = self.upload, time.monotonic()
        patience_s = upload.stall_s()
        if self._writing and self._connection.is_open:
            before, self._progress = self._progress, self._connection.progress()
            self._count()
            if self._progress.mark != before.mark or not (self._progress.queued_bytes or self.whole):
                self._moved_s = now_s
            if self._progress.queued_bytes:
                patience_s *= SLOW_NETWORK if self._progress.in_flight else 1
            elif self.whole:
                self._answer_s = patience_s = self._answer_s or upload.answer_s(now_s - self._started_s)
        stalled = now_s - self._moved_s > patience_s
        upload.unanswered |= stalled and self._answer_s is not None
        return stalled

    def cut(self) -> None:
        """Take back the progress that went with a request that failed."""
        if self._on_hold is not OnHold.CUT:
            self.upload.sent_bytes = self.start

    async def write(self, head: bytes) -> None:
        """The request's `head` goes with the first block, so that a small file is one write."""
        upload, connection, self._writing = self.upload, self._connection, True
        gate, block_bytes, limited_bytes = upload.gate, BLOCK_BYTES[0], 0
        if self.whole:
            connection.write(head)
        while left_bytes := self.end - self._position:
            if gate.held_s > LONG_HOLD_S and self._on_hold is not OnHold.TRICKLE:
                if self._on_hold is OnHold.CUT or 1 - left_bytes / len(self) < WORTH_FINISHING:
                    raise PausedError
                gate = Gate(gate.last_bps)
            size = await gate.take(min(block_bytes, left_bytes), left_bytes)
            if block_bytes != limited_bytes and left_bytes > BLOCK_BYTES[0]:
                connection.limit_unsent(limited_bytes := block_bytes)
            block, before_s = upload.source.read(self._position, size), time.monotonic()
            connection.write(head + block)
            head = b""
            self._position += len(block)
            upload.gate.passed_bytes += len(block)
            self._count()
            if not self.whole:
                await connection.drain()
                block_bytes = _next_block(block_bytes, len(block), time.monotonic() - before_s)

    def _count(self) -> None:
        self.upload.sent_bytes = max(self.start, self._position - self._progress.queued_bytes)


def _next_block(block_bytes: int, written_bytes: int, took_s: float) -> int:
    if written_bytes == block_bytes and took_s < BLOCK_S / 2:
        return min(2 * block_bytes, BLOCK_BYTES[1])
    return max(block_bytes // 2, BLOCK_BYTES[0]) if took_s > 2 * BLOCK_S else block_bytes
