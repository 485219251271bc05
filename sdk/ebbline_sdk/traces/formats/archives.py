"""gzip and zip, unpacked piece by piece into a temporary folder, within one budget."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from ebbline.checks import shown
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import File
from ebbline_sdk.traces.table import listed

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_RATIO, ANY_RATIO_BYTES = 300, 16 * 2**20
"""Measurements pack to between a third and a fiftieth. A file made to fill the machine packs to a thousandth."""
MAX_MEMBERS = 100_000
"""Nearly three years of 15-minute files."""

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
_PIECE_BYTES = 4 * 2**20


class Unpacker(ExitStack):
    """Unpacks one file of `size_bytes`, with all that is in it."""

    def __init__(self, size_bytes: int) -> None:
        super().__init__()
        self._size_bytes = size_bytes
        self._unpacked_bytes = self._files = 0

    def unpack(self, file: File) -> list[File]:
        """The files in `file`, or itself if it is no archive. A zip's members may be gzipped in turn."""
        file = self._gunzipped(file)
        if not file.start.startswith(ZIP):
            return [file]
        with unpacking(), zipfile.ZipFile(file.path) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return [file]
            if {"xl/workbook.bin", "META-INF/manifest.xml"} & {*archive.namelist()}:
                raise TraceError("it is a workbook of a kind that is not read; save it as .xlsx or CSV")
            members = _wanted(archive, file.options.member)
            self.check_room(members)
            return [self._gunzipped(self._saved(file, archive.open(one), one.filename)) for one in members]

    def check_room(self, members: list[zipfile.ZipInfo]) -> None:
        """Refuse at once what declares more than the limits. `zipfile` holds a member to what it declares."""
        if len(members) > MAX_MEMBERS:
            raise TraceError(f"it has {len(members):,} members; the limit is {MAX_MEMBERS:,}")
        if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in members):
            raise TraceError("it is packed by a method other than deflate; unpack it first")
        _check(self._unpacked_bytes + sum(one.file_size for one in members), self._size_bytes)

    def pieces(self, stream: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
        with stream:
            while piece := stream.read(_PIECE_BYTES):
                self._unpacked_bytes += len(piece)
                _check(self._unpacked_bytes, self._size_bytes)
                yield piece

    def new_path(self) -> Path:
        """A place for one more file. No name from an archive is ever part of a path."""
        self._files += 1
        return self._folder / str(self._files)

    @cached_property
    def _folder(self) -> Path:
        return Path(self.enter_context(TemporaryDirectory(prefix="ebbline-")))

    def _gunzipped(self, file: File) -> File:
        if not replace(file).start.startswith(GZIP):  # of a copy, or each of many members would keep a MiB
            return file
        with unpacking(), file.path.open("rb") as packed, (path := self.new_path()).open("wb") as copy:
            for piece in self.pieces(gzip.GzipFile(fileobj=packed)):
                copy.write(piece)
                _check(copy.tell(), packed.tell())  # gzip declares no size, but shows its ratio early
        return replace(file, path=path)

    def _saved(self, file: File, stream: IO[bytes], name: str) -> File:
        with (path := self.new_path()).open("wb") as copy:
            copy.writelines(self.pieces(stream))
        return replace(file, path=path, name=name)


def _check(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > min(MAX_UNPACKED_BYTES, max(ANY_RATIO_BYTES, MAX_RATIO * packed_bytes)):
        raise TraceError(
            f"it unpacks to {unpacked_bytes:,} bytes or more; "
            f"the limit is 2 GiB and, past 16 MiB, {MAX_RATIO} times its own size"
        )


@contextmanager
def unpacking() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise TraceError(f"it cannot be unpacked: {shown(str(error))}") from None


def _wanted(archive: zipfile.ZipFile, pattern: str | None) -> list[zipfile.ZipInfo]:
    """The members that match, less folders and the hidden files that macOS adds."""
    members = [
        one for one in archive.infolist() if not one.is_dir() and not Path(one.filename).name.startswith(".")
    ]
    if pattern is None:
        return members
    exact = [one for one in members if one.filename == pattern]
    if wanted := exact or [one for one in members if fnmatchcase(f"/{one.filename}", f"*/{pattern}")]:
        return wanted
    raise TraceError(
        f"there is no member {shown(pattern)}; it has {listed([one.filename for one in members], 12)}"
    )
