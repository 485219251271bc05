"""The compact part of a record: each slot's load, and each upload's outcome.

Both are first written in full to FILE. Now and then they are also packed into one entry of FILE.history, as
compressed columns, and FILE gains a `KEPT` entry. So a record's past is its history, and then what FILE holds
after the last such entry. A kill between the two writes repeats some rows, which a reader drops.
"""

import math
import zlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.files import StrPath
from ebbline.progress import EndedUpload, Name, Outcome, WaitingUpload
from ebbline.record.files import foreign_entry, history_path, read_entries
from ebbline.wire.codec import Message

KEPT: Message = {"type": "kept"}
OUTCOMES = get_args(Outcome)

_MAX_UNPACKED_BYTES = 2**26
_LISTING_SLOP_S = 300.0  # an upload that fell silent ends at its last report, which may be before the listing


class Slots(NamedTuple):
    """A row for each state of a cell, in order of time.

    Attributes:
        yields: 1 where the enforcer yielded, and otherwise NaN.
        load_bps: What the cell carried up to `time_s`.
        background_bps: The part of it that no plan asked for, or NaN where that could not be told.
    """

    time_s: Floats
    slot_s: Floats
    capacity_bps: Floats
    target_bps: Floats
    yields: Floats
    load_bps: Floats
    background_bps: Floats


class Uploads(NamedTuple):
    """A row for each upload that has ended, in order of `start_s`. The fields are those of `EndedUpload`.

    Attributes:
        link_bps: NaN where it was not known.
        outcome: An index into `OUTCOMES`.
        device, content: Indices into the history's `names`.
    """

    start_s: Floats
    due_s: Floats
    end_s: Floats
    size_bytes: Floats
    late_bytes: Floats
    link_bps: Floats
    outcome: Ints
    device: Ints
    content: Ints


_WIDTHS: dict[type, int] = {kind: 1 + len(kind._fields) for kind in (Slots, Uploads)}


@dataclass(frozen=True)
class CellHistory:
    """`waiting` are the uploads that had not ended when they were last listed, as if they were abandoned then."""

    slots: Slots
    uploads: Uploads
    waiting: Uploads
    names: list[Name]


class Rows:
    """Slots and uploads, gathered as flat numbers. A row begins with its cell, and names are indices."""

    def __init__(self, names: dict[Name, int] | None = None) -> None:
        self.names = {} if names is None else names
        self.slots, self.uploads = array("d"), array("d")
        self.size_bytes = 0
        """More than `packed` will take."""

    def add(self, entry: Message) -> None:
        """Take what the history keeps of one of FILE's entries."""
        if entry["type"] == "cell":
            figures = [entry.get(key) for key in Slots._fields]
            self._extend(self.slots, [self._index(entry["cell"]), *figures])
        elif entry["type"] == "ended":
            figures = [entry.get(key) for key in Uploads._fields[:6]]
            names = [self._index(entry[key]) for key in ("cell", "device", "content")]
            self._extend(self.uploads, [names[0], *figures, OUTCOMES.index(entry["outcome"]), *names[1:]])

    def packed(self) -> Message:
        """An entry of FILE.history. Each byte of each column lies with its like, which halves the size."""
        slots, uploads = (
            zlib.compress(np.frombuffer(rows, np.uint8).reshape(-1, 8 * _WIDTHS[kind]).T.tobytes(), 1)
            for rows, kind in ((self.slots, Slots), (self.uploads, Uploads))
        )
        return {"type": "history", "names": list(self.names), "slots": slots, "uploads": uploads}

    def add_packed(self, entry: Message) -> None:
        indices = np.array([self._index(name) for name in entry["names"]], float)
        for rows, kind, names_at in ((self.slots, Slots, [0]), (self.uploads, Uploads, [0, -2, -1])):
            data = zlib.decompressobj().decompress(entry[kind.__name__.lower()], _MAX_UNPACKED_BYTES)
            table = np.frombuffer(data, np.uint8).reshape(8 * _WIDTHS[kind], -1).T.copy().view("<f8")
            table[:, names_at] = indices[table[:, names_at].astype(np.int64)]
            rows.frombytes(table.tobytes())

    def _index(self, name: Name) -> int:
        if name not in self.names:
            self.names[name] = len(self.names)
            self.size_bytes += 4 + 4 * len(str(name))
        return self.names[name]

    def _extend(self, rows: "array[float]", figures: list[Any]) -> None:
        rows.fromlist([math.nan if figure is None else figure for figure in figures])
        self.size_bytes += 8 * len(figures)


def waiting_entry(waiting: list[tuple[float, WaitingUpload]]) -> Message:
    """Each is given as the fields of an `EndedUpload`."""
    uploads = []
    for now_s, upload in waiting:
        start_s, due_s = now_s - upload.waited_s, now_s + upload.deadline_s
        uploads.append((*upload[:3], start_s, upload.size_bytes, due_s, now_s, upload.remaining_bytes))
    return {"type": "waiting", "uploads": uploads}


def listed_in(entry: Message) -> list[EndedUpload]:
    """The uploads of a `waiting_entry`, as if they were abandoned then."""
    return [EndedUpload._make((*fields, "abandoned", None)) for fields in entry["uploads"]]


def unkept_entries(path: StrPath) -> Iterator[tuple[Message | None, int]]:
    """The entries of FILE that its history lacks. If the history was left behind, that is all of them."""
    return read_entries(path, after=KEPT if history_path(path).exists() else None)


def read_history(path: StrPath) -> dict[Name, CellHistory]:
    """All that a record knows of each cell's past."""
    rows, older = Rows(), history_path(path)
    listing: Message = waiting_entry([])
    try:
        for entry, _ in unkept_entries(path):  # first, or a running server could keep some in between
            if entry:
                rows.add(entry)
                listing = entry if entry["type"] == "waiting" else listing
        waiting = Rows(rows.names)
        for upload in listed_in(listing):
            waiting.add({"type": "ended", **upload._asdict()})
        recent = len(rows.slots) // _WIDTHS[Slots]
        for entry, _ in read_entries(older) if older.exists() else ():
            if entry:
                rows.add_packed(entry)
    except (KeyError, TypeError, ValueError, IndexError, zlib.error):
        raise foreign_entry(path) from None
    names = list(rows.names)
    slots = _by_cell(np.roll(_table(rows.slots, Slots), -recent, axis=0), same=[1])
    uploads = _by_cell(_table(rows.uploads, Uploads), same=[1, 2, 3, 4, -2, -1])
    unended = _by_cell(_table(waiting.uploads, Uploads), same=[1, -2, -1])
    cells = {}
    for cell in slots | uploads:
        ended = _uploads(uploads.get(cell))
        own_slots = Slots(*slots.get(cell, np.empty((len(Slots._fields), 0))))
        cells[names[cell]] = CellHistory(
            own_slots, ended, _without(_uploads(unended.get(cell)), ended), names
        )
    return cells


def read_backgrounds(path: StrPath) -> dict[Name, tuple[Floats, Floats]]:
    """For each cell, the rising times of its states, and the background in bit/s that each one showed."""
    backgrounds = {}
    for name, cell in read_history(path).items():
        if (known := ~np.isnan(cell.slots.background_bps)).any():
            backgrounds[name] = cell.slots.time_s[known], cell.slots.background_bps[known]
    return backgrounds


def _uploads(columns: Floats | None) -> Uploads:
    own = np.empty((len(Uploads._fields), 0)) if columns is None else columns
    return Uploads(*own[:6], *own[6:].astype(np.int64))


def _without(waiting: Uploads, ended: Uploads) -> Uploads:
    """Those that have not ended since they were listed."""
    recent = ended.end_s >= waiting.end_s.min(initial=np.inf) - _LISTING_SLOP_S
    gone = set(zip(ended.device[recent].tolist(), ended.content[recent].tolist(), strict=True))
    left = [key not in gone for key in zip(waiting.device.tolist(), waiting.content.tolist(), strict=True)]
    return Uploads._make(column[np.array(left, bool)] for column in waiting)


def _table(rows: "array[float]", kind: type) -> Floats:
    return np.frombuffer(rows).reshape(-1, _WIDTHS[kind])


def _by_cell(table: Floats, same: list[int]) -> dict[int, Floats]:
    """Each cell's columns, sorted by those in `same`. Of rows that agree in those, the last counts.

    A row whose last column is NaN gives way, though: a straggler must not hide a slot's background.
    """
    keys = [table[:, column] for column in (0, *same)]
    order = np.lexsort([~np.isnan(table[:, -1]), *reversed(keys)])
    last = np.ones(len(order), bool)
    last[:-1] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    table = table[order[last]]
    cells, starts = np.unique(table[:, 0], return_index=True)
    return {int(cell): part[:, 1:].T for cell, part in zip(cells, np.split(table, starts)[1:], strict=True)}
