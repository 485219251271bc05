"""One file as an adapter sees it: its first bytes, its text, its JSON and its XML."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

import polars as pl
import webencodings

from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.options import Column, TableOptions
from ebbline_sdk.traces.table import Table

HEAD_BYTES = 2**20
"""The most that a file's format and layout are told from."""

MAX_PARSED_BYTES = 256 * 2**20
"""JSON, XML and a tool's own text become Python objects, at about ten times their size."""

JSON = r"(?s)\A\s*(?:\[\s*)?\{"
XML = r"(?s)\A\s*<"
"""How a mark begins if its format is JSON, or XML."""

_MARK_CHARS = 2**16
_MAX_XML_DEPTH = 64
_XML_PIECE_BYTES = 4 * 2**20  # some element ends in each, which bounds the size of a tag or a text
_NOT_BLANK = re.compile(r"\S")


Element = tuple[str, dict[str, str], str]
"""Its tag, without a namespace's prefix; its attributes; and its text."""


@dataclass(frozen=True)
class File:
    path: Path
    options: TableOptions
    column: Column | None = None
    """The column of values that is wanted, for a format that holds many tables."""
    name: str = ""
    """Its name in the archive or workbook that it came from."""

    @cached_property
    def start(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def head(self) -> str:
        """The text of `start`."""
        return self.decode(self.start)[0]

    def decode(self, data: bytes) -> tuple[str, str]:
        """The text, and the name of its encoding."""
        text, encoding = webencodings.decode(data, self.options.encoding)
        return text, encoding.name

    def text(self) -> str:
        self._check_size()
        return self.decode(self.path.read_bytes())[0]

    def lines(self) -> pl.Series:
        return pl.Series(self.text().splitlines(), dtype=pl.String)

    def json(self) -> Iterator[Any]:
        """Each value of a file that holds one or many. A log's last one may have been cut short."""
        text, decoder, end = self.text().strip(), json.JSONDecoder(), 0
        while end < len(text):
            try:
                value, end = decoder.raw_decode(text, end)
            except json.JSONDecodeError as error:
                if end and (error.pos == len(text) or not re.search(r"\n|\}\{|\}$", text[error.pos :])):
                    return
                raise TraceError(f"its JSON is damaged at line {error.lineno}: {error.msg}") from None
            yield from value if isinstance(value, list) else [value]
            end = following.start() if (following := _NOT_BLANK.search(text, end)) else len(text)

    def xml(self) -> Iterator[Element]:
        """Each element as it ends. No tree is built, nothing is fetched, and no entity may be declared."""
        self._check_size()
        opened: list[dict[str, str]] = []
        ended: list[Element] = []
        texts: list[str] = []

        def start(_: str, attributes: dict[str, str]) -> None:
            if len(opened) == _MAX_XML_DEPTH:
                raise TraceError(f"its XML is nested over {_MAX_XML_DEPTH} deep, which is the limit")
            opened.append(attributes)
            texts.clear()

        def end(tag: str) -> None:
            ended.append((tag.rpartition(":")[2], opened.pop(), "".join(texts).strip()))
            texts.clear()

        def refuse(*_: object) -> None:
            raise TraceError("its XML declares an entity or an attribute, which could expand without limit")

        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = texts.append
        parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
        with self.path.open("rb") as file:
            try:
                while piece := file.read(_XML_PIECE_BYTES):
                    parser.Parse(piece)
                    if not ended and len(piece) == _XML_PIECE_BYTES:
                        raise TraceError("its XML has a tag or a text of over 4 MiB, which is the limit")
                    yield from ended
                    ended.clear()
                parser.Parse(b"", True)
            except expat.ExpatError as error:
                raise TraceError(f"its XML is damaged: {error}") from None
        yield from ended

    def _check_size(self) -> None:
        if (size := self.path.stat().st_size) > MAX_PARSED_BYTES:
            raise TraceError(f"it has {size:,} bytes; the limit for this format is 256 MiB")


class Format(NamedTuple):
    """A kind of file. `read` need not check its structure: a missing key or a wrong type is reported for it."""

    what: str
    """As it follows "it is" in a message."""
    recognises: Callable[[File], object]
    read: Callable[[File], Table]


def marked(pattern: str) -> Callable[[File], object]:
    """Recognises a file by a pattern near the start of its text."""
    opening = next((start for start in (JSON, XML) if pattern.startswith(start)), "")  # spares compiling most
    return lambda file: re.match(opening, file.head) and re.search(pattern, file.head[:_MARK_CHARS])


def refused(what: str, recognises: Callable[[File], object], remedy: str) -> Format:
    """A kind of file that is not read, and what to do about it."""

    def read(_: File) -> Table:
        raise TraceError(f"it is {what}; {remedy}")

    return Format(what, recognises, read)
