"""The record's files: writing them within a bound, and reading whatever a kill has left.

A file is the line `ebbline record 2`, and then entries. An entry is the four bytes EB B1 1E 0A, its payload's
length and CRC-32 as little-endian uint32, and the payload: a msgpack map. A reader skips a torn entry by
looking for the next four bytes of that kind, so a restarted server simply appends. Format 1 had fewer kinds of entry.
"""

import fcntl
import mmap
import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import msgpack

from ebbline.errors import EbblineError
from ebbline.files import StrPath
from ebbline.wire.codec import Message

FORMAT = 2

_HEADER = b"ebbline record %d\n" % FORMAT
_ANY_HEADER = re.compile(rb"ebbline record (\d{1,9})\n")
_MARK = b"\xeb\xb1\x1e\x0a"
_PREFIX = struct.Struct("<4sII")


class RecordError(EbblineError):
    """A record cannot be written or read."""


def foreign_entry(path: StrPath) -> RecordError:
    return RecordError(f"{path} holds an entry that no server wrote")


class RecordWriter:
    """Appends to FILE. When that has taken its share of the limit, it becomes FILE.1, in place of the last one.

    Attributes:
        limit_bytes: The most that the two may take. It may be changed.
        begun: How many files it has begun.
    """

    def __init__(self, path: StrPath, limit_bytes: float) -> None:
        self._path, self.limit_bytes, self.begun = Path(path).resolve(), limit_bytes, 0
        for existing in (self._path, _older(self._path)):
            if existing.exists() and not (existing.is_file() and existing.stat().st_size == 0):
                _check_format(existing)
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._open()
        except BlockingIOError:
            raise RecordError(f"another server is recording to {path}") from None
        except OSError as error:
            raise RecordError(f"cannot write {path}: {error.strerror}") from None

    def size_bytes(self) -> int:
        return self._file.tell() + self._older_bytes

    def make_room(self) -> None:
        """Begin a new file if this one is nearly full, or was removed. Raises `OSError`."""
        status = os.fstat(self._file.fileno())
        if status.st_size >= 0.95 * self._share_bytes() or not (status.st_nlink and status.st_size):
            self._rotate()

    def write(self, payloads: Sequence[bytes]) -> None:
        """Append entries in one call to the kernel. Raises `OSError`."""
        data = b"".join(map(_framed, payloads))
        if len(_HEADER) + len(data) > self.limit_bytes / 2:
            raise OSError(0, "one batch of entries is too large for the record's limit")
        while self._file.tell() + len(data) > self._share_bytes():
            self._rotate()
        if self._file.write(data) != len(data):
            raise OSError(0, "the disk took only part of an entry")

    def close(self) -> None:
        self._file.close()

    def _share_bytes(self) -> float:
        return min(self.limit_bytes / 2, self.limit_bytes - self._older_bytes)

    def _open(self) -> BinaryIO:
        """The file, locked. An older format's entries are this one's too, so only its header has to change."""
        with ExitStack() as opening:
            flags = os.O_WRONLY | os.O_CREAT
            file = opening.enter_context(os.fdopen(os.open(self._path, flags, 0o600), "wb", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.write(_HEADER)
            file.seek(0, os.SEEK_END)
            self._older_bytes = _older(self._path).stat().st_size if _older(self._path).exists() else 0
            opening.pop_all()
        return file

    def _rotate(self) -> None:
        if self._path.exists() and self._path.stat().st_size:
            self._path.replace(_older(self._path))
        self._file, full = self._open(), self._file
        self.begun += 1
        full.close()


def history_path(path: StrPath) -> Path:
    resolved = Path(path).resolve()
    return resolved.with_name(f"{resolved.name}.history")


def is_record(path: StrPath) -> bool:
    """Whether `path` is a record, of any format."""
    return _format(Path(path)) is not None


def record_bytes(path: StrPath) -> int:
    """How much `read_entries` will read."""
    return sum(part.stat().st_size for part in _parts(path))


def read_entries(path: StrPath, after: Message | None = None) -> Iterator[tuple[Message | None, int]]:
    """Each entry of FILE.1 and then of FILE, with its size. A stretch that is torn or damaged gives None.

    Args:
        after: If there is such an entry, start after the last one.
    """
    with ExitStack() as opened:
        # Both are opened now, before a server can rotate them.
        files = [opened.enter_context(part.open("rb")) for part in _parts(path)]
        parts: list[tuple[mmap.mmap, int]] = []
        for file in reversed(files):
            data = opened.enter_context(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            if after and (found := data.rfind(mark := _framed(msgpack.packb(after)))) >= 0:
                parts.append((data, found + len(mark)))
                break
            parts.append((data, len(_HEADER)))
        for data, start in reversed(parts):
            yield from parse_entries(data, start)


def parse_entries(data: bytes | mmap.mmap, start: int) -> Iterator[tuple[Message | None, int]]:
    while start < len(data):
        entry, end = _entry(data, start)
        if entry is None and (end := data.find(_MARK, start + 1)) < 0:
            end = len(data)
        yield entry, end - start
        start = end


def _framed(payload: bytes) -> bytes:
    return _PREFIX.pack(_MARK, len(payload), crc32(payload)) + payload


def _entry(data: bytes | mmap.mmap, start: int) -> tuple[Message | None, int]:
    if start + _PREFIX.size > len(data):
        return None, 0
    mark, size, crc = _PREFIX.unpack_from(data, start)
    end = start + _PREFIX.size + size
    if mark != _MARK or end > len(data) or size > 2**26 or crc32(payload := data[end - size : end]) != crc:
        return None, 0
    try:
        entry = msgpack.unpackb(payload)
    except (ValueError, TypeError, msgpack.UnpackException):
        return None, 0
    return (entry, end) if type(entry) is dict else (None, 0)


def _older(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")


def _parts(path: StrPath) -> list[Path]:
    newer, older = Path(path), _older(Path(path).resolve())
    parts = [part for part in (older, newer) if part.is_file() and part.stat().st_size] or [newer]
    for part in parts:
        _check_format(part)
    return parts


def _format(path: Path) -> int | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            header = _ANY_HEADER.match(file.read(32))
    except OSError:
        return None
    return int(header[1]) if header else None


def _check_format(path: Path) -> None:
    if (found := _format(path)) is None:
        fault = "is not a record" if os.access(path, os.R_OK) else "is missing, or cannot be read"
        raise RecordError(f"{path} {fault}; `ebbline serve --record FILE` makes one, at a new path")
    if not 1 <= found <= FORMAT:
        raise RecordError(f"{path} is a record of format {found}; this version reads up to {FORMAT}")
