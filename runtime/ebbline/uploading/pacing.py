"""A file that can be read only as fast as the cell allows, for any uploader that streams its body."""

from __future__ import annotations

import errno
import io
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, BinaryIO

from ebbline import checks
from ebbline.coordination.grants import Grant
from ebbline.log import Logger, default_logger
from ebbline.uploading.bucket import Bucket
from ebbline.uploading.reports import FORCED, PacingError, Reporter, content_for, margin_s

if TYPE_CHECKING:
    from ebbline.client.client import Client
    from ebbline.coordination.coordinator import Coordinator

MAX_READ_BYTES = 2**20 - 1
"""Uploaders stream in blocks of 8 to 256 KiB. One that asks for more is hashing or buffering."""


class PacedReader(io.RawIOBase):
    """Wraps an open file. Each read reports progress when that is due, and waits for the granted rate.

    While no grant comes, the reader paces itself to finish before the deadline. Seeking back, as an
    uploader does to retry, is reported as bytes to send again. Closing the reader leaves `file` open.

    Args:
        file: A binary file or stream.
        coordinator: A `Client` of the site's server, or a `Coordinator` in this process.
        cell: The cell that the device is in. Assign to `.cell` when it moves.
        deadline_s: When the upload is due, from now. The reader aims 5% and a second earlier, for the bytes
            in flight and the server's answer.
        size_bytes: How many bytes to take from `file`. A stream that cannot seek needs it.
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
        size_bytes: int | None = None,
        ue: str | int | None = None,
        link_bps: float | None = None,
        logger: Logger | None = None,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._listed = False  # whether the coordinator may hold a row for this upload
        self._seekable = _can_seek(file)
        self._position = file.tell() if self._seekable else 0
        if size_bytes is not None:
            self._size = self._position + int(checks.number("size_bytes", size_bytes))
        elif self._seekable:
            self._size = file.seek(0, os.SEEK_END)
        else:
            raise PacingError("file cannot seek, so its length is not known; give it as size_bytes")
        self._reporter = Reporter(
            coordinator, cell=cell, ue=ue, link_bps=link_bps, logger=logger or default_logger(), clock=clock
        )
        self.cell = self._reporter.cell
        self.grant = Grant(FORCED, 0.0, False, 0.0)
        name = getattr(file, "name", None)
        self._content = content_for(PurePath(name).name if isinstance(name, str) else "stream")
        self._file, self._clock, self._sleep = file, clock, sleep
        self._read_to = self._position
        deadline_s = checks.number("deadline_s", deadline_s, -math.inf)
        self._report_s = self._yielded_s = clock()
        self._margin_s = margin_s(deadline_s)
        self._due_s = clock() + deadline_s - self._margin_s
        self._bucket = Bucket(clock())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Only the next read moves the file, since uploaders seek just to find a body's length.

        That would use up a stream, even one that says that it can seek, as gzip does over a pipe.
        """
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "that is before the start of the file")
        if not self._seekable and position not in (self._read_to, self._size):
            raise OSError(errno.ESPIPE, "the stream cannot seek, so it cannot be sent again")
        self._position, self._report_s = position, -math.inf
        return position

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
        if self._seekable:
            self._file.seek(self._position)
        if not (block := self._file.read(allowed)):
            raise PacingError(f"the file was to have {self._size:,} bytes, but has been cut short")
        self._bucket.give_back(allowed - len(block))  # a pipe gives what it has
        self._read_to = self._position = self._position + len(block)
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
        if self._listed:
            self._listed = False
            left_s = self._due_s + self._margin_s - self._clock()
            self._reporter.end(self._content, left_s, abandoned=self._read_to < self._size)
        super().close()

    def __del__(self) -> None:
        """Unlike `close`, send nothing: a collector may run in any thread, and silence does as well."""

    def _wait(self, size: int) -> int:
        """Sleep until some of `size` bytes may go, and say how many."""
        left_bytes = self._size - self._position
        while True:
            if self._clock() >= self._report_s:
                self._report(left_bytes)
            now_s = self._clock()
            quiet_s = now_s - self._yielded_s
            allowed, wait_s = self._bucket.take(now_s, size, left_bytes=left_bytes, quiet_s=quiet_s)
            if allowed:
                self._yielded_s = now_s
                return allowed
            self._sleep(max(0.0, min(wait_s, self._report_s - now_s)))

    def _report(self, left_bytes: int) -> None:
        self._listed, self._reporter.cell = True, self.cell
        self.grant = self._reporter.grant(self._content, left_bytes, self._due_s - self._clock())
        self._bucket.set_rate(self._clock(), self.grant.rate_bps)
        self._report_s = self._clock() + self.grant.valid_s


def _can_seek(file: BinaryIO) -> bool:
    """Whether `file` can seek. Raises `PacingError` if it cannot even be read."""
    with suppress(AttributeError, OSError, ValueError):  # a path; a file that is open for writing, or closed
        if isinstance(file.read(0), bytes):
            with suppress(AttributeError):  # from the stream, or from one that it wraps
                return file.seekable()
            return False
    raise PacingError(
        f'file is {checks.shown(file)}; it must be open for reading and binary, as open(path, "rb") gives'
    )
