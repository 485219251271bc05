"""An open file whose reads fail once it has changed, so that no store is given a mix of two versions."""

import hashlib
import os
import stat
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple, Self

from ebbline.uploading.failures import ChangedError, SendError

HASHED_BYTES = 2**20


class Stamp(NamedTuple):
    """One version of a file. A writer can put `mtime_ns` back, but not `ctime_ns`."""

    size_bytes: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Source:
    """Owns `descriptor`, which was opened at `path`."""

    def __init__(self, descriptor: int, path: str) -> None:
        self._status, self._path, self._moved = os.fstat(descriptor), path, False
        if not stat.S_ISREG(self._status.st_mode):
            os.close(descriptor)
            raise SendError("it is not a regular file, so its size is not known")
        self._descriptor, self.stamp = descriptor, Stamp.of(self._status)
        self.size_bytes = self.stamp.size_bytes

    def read(self, offset: int, size: int) -> bytes:
        """The check follows the read, so every block that is returned belongs to the first version."""
        try:
            block = os.pread(self._descriptor, size, offset)
            self.check()
        except OSError as error:
            raise SendError(f"it cannot be read: {error.strerror}") from None
        if not block:
            raise SendError("it is shorter than its size says")
        return block

    def md5(self, start: int, end: int) -> str:
        """The `Content-MD5` of a range."""
        digest = hashlib.md5(usedforsecurity=False)
        while start < end:
            digest.update(block := self.read(start, min(HASHED_BYTES, end - start)))
            start += len(block)
        return b64encode(digest.digest()).decode()

    def check(self) -> None:
        old, new = self._status, os.fstat(self._descriptor)
        written = (new.st_size, new.st_mtime_ns) != (old.st_size, old.st_mtime_ns)
        if written or (new.st_ctime_ns != old.st_ctime_ns and not self._relabelled(old, new)):
            raise ChangedError("it changed while it was being sent")
        self._status = new

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1  # a thread may still be hashing
        os.close(descriptor)

    def _relabelled(self, old: os.stat_result, new: os.stat_result) -> bool:
        """Whether a new name, link, mode or owner accounts for a new `ctime`."""
        was_moved = self._moved
        try:
            self._moved = not os.path.samestat(Path(self._path).stat(), new)
        except OSError:
            self._moved = True
        labels = ("st_nlink", "st_mode", "st_uid", "st_gid")
        return self._moved != was_moved or any(getattr(old, key) != getattr(new, key) for key in labels)
