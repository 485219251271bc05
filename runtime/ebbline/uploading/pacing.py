"""A file that can be read only as fast as the cell allows, for any uploader that streams its body."""

from __future__ import annotations

import io
import math
import os
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from ebbline import checks
from ebbline.coordination.grants import Grant, even_pace
from ebbline.errors import EbblineError
from ebbline.log import Logger, default_logger

if TYPE_CHECKING:
    from ebbline.client.client import Client
    from ebbline.coordination.coordinator import Coordinator

FORCED = 0
"""The QoS of an upload that its deadline drives."""

MAX_READ_BYTES = 2**20 - 1
"""Uploaders stream in blocks of 8 to 256 KiB. One that asks for more is hashing or buffering."""

KEEP_ALIVE_S = 1.0
"""A held upload still yields a byte this often, so that no server or NAT takes its connection for idle."""

REPORT_S = 0.02, 5.0
"""The least and the most time between reports, whatever a grant says."""

PACKET_BYTES, BLOCK_S = 1400, 0.02
"""A read waits until it can return a full packet, or this much time's worth if that is more."""

BURST_S = 0.25
"""How much of a grant may be saved up while the uploader is busy."""


class PacingError(EbblineError):
    """The file, or the way that it is being read, cannot be paced."""


class PacedReader(io.RawIOBase):
    """Wraps an open file. Each read reports progress when that is due, and waits for the granted rate.

    While no grant comes, the reader paces itself to finish before the deadline. Seeking back, as an
    uploader does to retry, is reported as bytes to send again. Closing the reader leaves `file` open.

    Args:
        file: A seekable binary file.
        coordinator: A `Client` of the site's server, or a `Coordinator` in this process.
        cell: The cell that the device is in. Assign to `.cell` when it moves.
        deadline_s: When the upload is due, from now. The reader aims 5% and a second earlier, for the bytes
            in flight and the server's answer.
        ue: The device's name. By default, the host's.
        link_bps: What the device could send. By default, it is estimated from progress.

    Attributes:
        grant: What the reader is following.
    """

    def __init__(
        self,
        file: BinaryIO,
        coordinator: Client | Coordinator,
        *,
        cell: str | int,
        deadline_s: float,
        ue: str | int | None = None,
        link_bps: float | None = None,
        logger: Logger | None = None,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._listed = False  # whether the coordinator may hold a row for this upload
        _check_file(file)
        if not hasattr(coordinator, "upload"):
            raise PacingError(
                f"coordinator is {checks.shown(coordinator)}; it must be a Client or a Coordinator"
            )
        self.cell = checks.name("cell", cell)
        self.grant = Grant(FORCED, 0.0, False, 0.0)
        self._ue = checks.name("ue", socket.gethostname() if ue is None else ue)
        self._content = os.urandom(8).hex()
        self._link_bps = None if link_bps is None else checks.number("link_bps", link_bps)
        if self._link_bps == 0:
            raise PacingError("nothing can be sent over a link with a rate of 0")
        self._file, self._coordinator = file, coordinator
        self._log, self._clock, self._sleep = logger or default_logger(), clock, sleep
        self._position = file.tell()
        self._size = file.seek(0, os.SEEK_END)
        deadline_s = checks.number("deadline_s", deadline_s, -math.inf)
        self._report_s = self._credited_s = self._yielded_s = clock()
        self._due_s = clock() + max(0.95 * deadline_s - 1, 0.85 * deadline_s)
        self._credit_bytes = 0.0
        self._answered = True

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = self._file.seek(origin + offset)
        self._report_s = -math.inf
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        """Up to `size` bytes, and at least one unless the file is at its end."""
        if size is None or not 0 <= size <= MAX_READ_BYTES:
            raise PacingError(
                "the uploader asked for 1 MiB or more at once, so it is hashing or buffering the file, and "
                "its sending would not be paced. Pass the reader as a streamed body. With boto3, call "
                "put_object on a client made with Config(request_checksum_calculation='when_required', "
                "s3={'payload_signing_enabled': False})"
            )
        if self.closed:
            raise ValueError("read of a closed PacedReader")
        size = min(size, self._size - self._position)
        if size <= 0:
            return b""
        allowed = self._wait(size)
        self._file.seek(self._position)
        if not (block := self._file.read(allowed)):
            raise PacingError(f"the file had {self._size:,} bytes, but has been cut short since")
        self._position += len(block)
        self._credit_bytes -= len(block)
        return block

    def readinto(self, buffer: object) -> int:
        view = memoryview(buffer).cast("B")  # type: ignore[arg-type]
        block = self.read(len(view))
        view[: len(block)] = block
        return len(block)

    def __next__(self) -> bytes:
        """The next block. A binary body has no lines to look for."""
        if block := self.read(2**16):
            return block
        raise StopIteration

    def close(self) -> None:
        """Give the upload's share back to the cell."""
        if self._listed and self._answered:
            self._listed = False
            self._ask(0)
        super().close()

    def __del__(self) -> None:
        """Unlike `close`, send nothing: a collector may run in any thread, and silence does as well."""

    def _wait(self, size: int) -> int:
        """Sleep until some of `size` bytes may go, and say how many."""
        while True:
            if self._clock() >= self._report_s:
                self._report()
            now_s = self._credit()
            speed = self.grant.rate_bps / 8
            block = min(size, max(PACKET_BYTES, speed * BLOCK_S))
            last_packet = speed and self._size - self._position <= PACKET_BYTES
            if last_packet or self._credit_bytes >= block - 0.5 or now_s >= self._yielded_s + KEEP_ALIVE_S:
                self._yielded_s = now_s
                return size if last_packet else max(1, min(size, round(self._credit_bytes)))
            ready_s = now_s + (block - self._credit_bytes) / speed if speed else math.inf
            self._sleep(max(0.0, min(ready_s, self._report_s, self._yielded_s + KEEP_ALIVE_S) - now_s))

    def _credit(self) -> float:
        """Earn what the grant has allowed up to now, and return the time."""
        now_s, speed = self._clock(), self.grant.rate_bps / 8
        earned_bytes = self._credit_bytes + speed * (now_s - self._credited_s)
        self._credit_bytes = min(earned_bytes, speed * BURST_S + PACKET_BYTES)
        self._credited_s = now_s
        return now_s

    def _report(self) -> None:
        remaining_bytes = self._size - self._position
        # Close to the deadline, there is no time to spend on waiting for a server that has been silent.
        worth_asking = self._answered or self._due_s - self._clock() > REPORT_S[1]
        grant = self._ask(remaining_bytes) if worth_asking else None
        self._listed = True
        now_s = self._credit()
        if grant is None:
            left_s = self._due_s - now_s
            grant = Grant(FORCED, even_pace(remaining_bytes, left_s), left_s <= 0, REPORT_S[1])
        self.grant = grant
        self._report_s = now_s + min(max(grant.valid_s, REPORT_S[0]), REPORT_S[1])

    def _ask(self, remaining_bytes: int) -> Grant | None:
        try:
            grant = self._coordinator.upload(
                cell=self.cell,
                ue=self._ue,
                content=self._content,
                remaining_bytes=remaining_bytes,
                deadline_s=self._due_s - self._clock(),
                link_bps=self._link_bps,
            )
        except EbblineError as error:
            if self._answered and remaining_bytes:
                self._log.warning("no_grant", effect="pacing to the deadline", cause=str(error))
            self._answered = False
            return None
        if not self._answered:
            self._log.info("grants_resumed")
        self._answered = True
        return grant


def _check_file(file: BinaryIO) -> None:
    try:
        fit = file.seekable() and isinstance(file.read(0), bytes)
    except (AttributeError, OSError, ValueError):  # a path; a file that is open for writing, or closed
        fit = False
    if not fit:
        raise PacingError(
            f"file is {checks.shown(file)}; it must be open for reading, binary and seekable, "
            'as open(path, "rb") gives'
        )
