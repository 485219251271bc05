"""The record's files: writing them within a bound, and reading whatever a kill has left.

A file is the line `ebbline record 1`, and then entries. An entry is the four bytes EB B1 1E 0A, its payload's
length and CRC-32 as little-endian uint32, and the payload: a msgpack map. A reader skips a torn entry by
looking for the next four bytes of that kind, so a restarted server simply appends.
"""

import fcntl
import mmap
import os
import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import msgpack
import numpy as np

from ebbline import checks
from ebbline.cell.state import Floats
from ebbline.errors import EbblineError
from ebbline.files import StrPath
from ebbline.wire.codec import Message

FORMAT = 1
DEFAULT_LIMIT_BYTES = 1e9
MIN_LIMIT_BYTES = 1e4

_HEADER = b"ebbline record %d\n" % FORMAT
_ANY_HEADER = re.compile(rb"ebbline record (\d{1,9})\n")
_MARK = b"\xeb\xb1\x1e\x0a"
_PREFIX = struct.Struct("<4sII")


class RecordError(EbblineError):
    """A record cannot be written or read."""


class RecordWriter:
    """Appends to FILE. When that reaches half of the limit, it becomes FILE.1, in place of the last one."""

    def __init__(self, path: StrPath, limit_bytes: float) -> None:
        if checks.number("record_limit_bytes", limit_bytes) < MIN_LIMIT_BYTES:
            raise RecordError(f"the record's limit is {limit_bytes:g} bytes; it must be at least 10 kB")
        self._path, self._half_bytes = Path(path).resolve(), limit_bytes / 2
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

    def make_room(self) -> bool:
        """Begin a new file if this one is nearly full, or was removed, and say so. Raises `OSError`."""
        status = os.fstat(self._file.fileno())
        if status.st_size < 0.95 * self._half_bytes and status.st_nlink and status.st_size:
            return False
        self._rotate()
        return True

    def write(self, payloads: Sequence[bytes]) -> bool:
        """Append entries in one call to the kernel, and say if they began a new file. Raises `OSError`."""
        data = b"".join(_PREFIX.pack(_MARK, len(payload), crc32(payload)) + payload for payload in payloads)
        if len(_HEADER) + len(data) > self._half_bytes:
            raise OSError(0, "one batch of states is over half of the record's limit")
        if rotated := self._file.tell() + len(data) > self._half_bytes:
            self._rotate()
        if self._file.write(data) != len(data):
            raise OSError(0, "the disk took only part of an entry")
        return rotated

    def close(self) -> None:
        self._file.close()

    def _open(self) -> BinaryIO:
        with ExitStack() as opening:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            file = opening.enter_context(os.fdopen(os.open(self._path, flags, 0o600), "ab", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not file.tell():
                file.write(_HEADER)
            opening.pop_all()
        return file

    def _rotate(self) -> None:
        if self._path.exists() and self._path.stat().st_size > len(_HEADER):
            self._path.replace(_older(self._path))
        else:
            self._path.unlink(missing_ok=True)
        self._file, full = self._open(), self._file
        full.close()


def is_record(path: StrPath) -> bool:
    """Whether `path` is a record, of any format."""
    return _format(Path(path)) is not None


def record_bytes(path: StrPath) -> int:
    """How much `read_entries` will read."""
    return sum(part.stat().st_size for part in _parts(path))


def read_entries(path: StrPath) -> Iterator[tuple[Message | None, int]]:
    """Each entry of FILE.1 and then of FILE, with its size. A stretch that is torn or damaged gives None."""
    with ExitStack() as opened:
        # Both are opened now, before a server can rotate them.
        files = [opened.enter_context(part.open("rb")) for part in _parts(path)]
        for file in files:
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                yield from parse_entries(data, len(_HEADER))


def parse_entries(data: bytes | mmap.mmap, start: int) -> Iterator[tuple[Message | None, int]]:
    while start < len(data):
        entry, end = _entry(data, start)
        if entry is None and (end := data.find(_MARK, start + 1)) < 0:
            end = len(data)
        yield entry, end - start
        start = end


def read_backgrounds(path: StrPath) -> dict[str | int, tuple[Floats, Floats]]:
    """For each cell, the rising times of its states, and the background in bit/s that each one showed.

    A cell's first state is left out if it had rows and no `managed_bps`: its load cannot be split.
    """
    series: defaultdict[str | int, array[float]] = defaultdict(lambda: array("d"))
    for entry, _ in read_entries(path):
        if entry and entry.get("background_bps") is not None:
            try:
                series[entry["cell"]].extend((float(entry["time_s"]), float(entry["background_bps"])))
            except (KeyError, TypeError, ValueError):
                raise RecordError(f"{path} holds an entry that no server wrote") from None
    backgrounds = {}
    for cell, values in series.items():
        # Newest first, so that of a repeated time the last counts.
        times_s, background_bps = np.array(values).reshape(-1, 2)[::-1].T
        times_s, first = np.unique(times_s, return_index=True)
        backgrounds[cell] = times_s, background_bps[first]
    return backgrounds


def _entry(data: bytes | mmap.mmap, start: int) -> tuple[Message | None, int]:
    if start + _PREFIX.size > len(data):
        return None, 0
    mark, size, checksum = _PREFIX.unpack_from(data, start)
    end = start + _PREFIX.size + size
    if (
        mark != _MARK
        or end > len(data)
        or size > 2**26
        or crc32(payload := data[end - size : end]) != checksum
    ):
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
    if found != FORMAT:
        raise RecordError(f"{path} is a record of format {found}; this version reads {FORMAT}")
