"""A folder with a policy for each cell that has earned its own."""

import os
import re
from collections import OrderedDict
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from ebbline.cell.policy import CellPolicy, load_policy
from ebbline.errors import PolicyError
from ebbline.files import StrPath
from ebbline.log import Logger
from ebbline.server.watch import Stamp, WatchedPolicy, stamp

MAX_LOADED_BYTES = 640 * 2**20
"""What loaded policies may take: about 1,400 of the usual size. Past it, the longest unused is dropped."""

_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_CAPITALS = re.compile(r"(?!(?:CON|PRN|AUX|NUL|COM\d|LPT\d)\Z)[A-Z0-9][A-Z0-9_-]{0,99}")


def policy_file_name(cell: str | int) -> str:
    """The name of the file that holds `cell`'s policy. No two cells share one, even ignoring case.

    A name in capitals, digits, `_` and `-` is kept: `B_0.onnx`. Any other keeps what is safe of it, and gains
    a digest after a `~`, which no kept name holds.
    """
    if isinstance(cell, str) and _CAPITALS.fullmatch(cell):
        return f"{cell}.onnx"
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", str(cell)))[:60] or "cell"
    return f"{readable}~{sha256(ascii(cell).encode()).hexdigest()[:24]}.onnx"


def loaded_bytes(file_bytes: int) -> int:
    """About what onnxruntime takes to hold a file of this size."""
    return 320 * 2**10 + 3 * file_bytes


@lru_cache(maxsize=2**14)
def policy_file_names(cell: str | int) -> tuple[str, ...]:
    """Where a cell's policy may be. A person would call it `enb-1.onnx`, so that is found too."""
    by_hand = (f"{cell}.onnx",) if _PLAIN.fullmatch(str(cell)) else ()
    return (*by_hand, policy_file_name(cell))


def policy_files(folder: StrPath) -> frozenset[str]:
    try:
        with os.scandir(folder) as entries:
            return frozenset(entry.name for entry in entries if entry.name.endswith(".onnx"))
    except OSError as error:
        raise PolicyError(f"cannot read {folder}: {error.strerror}") from None


class PolicyFolder:
    """Finds each cell's policy by name, loads it on first use, and follows changes to the folder.

    A cell's name is only ever looked up in the folder's listing, so it cannot lead anywhere else.
    `policy_for` runs on the serving thread, and `refresh` may run on another.
    """

    def __init__(self, path: StrPath, logger: Logger, max_loaded_bytes: int = MAX_LOADED_BYTES) -> None:
        self._path, self._logger, self._max_bytes = Path(path).absolute(), logger, max_loaded_bytes
        self._loaded: OrderedDict[str, tuple[WatchedPolicy[CellPolicy], int]] = OrderedDict()
        self._loaded_bytes = 0
        self._refused: dict[str, Stamp] = {}
        self._names = policy_files(path)

    def __len__(self) -> int:
        return len(self._names)

    def policy_for(self, cell: str | int) -> CellPolicy | None:
        """The cell's own policy, or None if it has no good one."""
        for name in policy_file_names(cell):
            if name in self._names and name not in self._refused:
                if name not in self._loaded and not self._load(name):
                    continue
                self._loaded.move_to_end(name)
                return self._loaded[name][0].policy
        return None

    def refresh(self) -> None:
        try:
            self._names = policy_files(self._path)
        except PolicyError:
            return  # a folder that is being swapped for another is away for a moment
        for name, (watched, _) in list(dict.items(self._loaded)):  # one step, to other threads
            if name in self._names:
                watched.refresh()
        for name, refused in self._refused.copy().items():
            if stamp(self._path / name) != refused:
                del self._refused[name]

    def _load(self, name: str) -> bool:
        found = stamp(self._path / name)
        try:
            watched = WatchedPolicy(self._path / name, load_policy, self._logger)
        except PolicyError as error:
            self._refused[name] = found
            self._logger.error("policy_refused", reason=str(error), keeping="bundled")
            return False
        size = loaded_bytes(found[1] if found else 0)
        while self._loaded and self._loaded_bytes + size > self._max_bytes:
            self._loaded_bytes -= self._loaded.popitem(last=False)[1][1]
        self._loaded[name] = watched, size
        self._loaded_bytes += size
        return True
