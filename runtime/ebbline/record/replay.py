"""Makes a record's decisions again, to check that they come out the same."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ebbline import __version__
from ebbline.cell import policy as cell_policies
from ebbline.cell.controller import CellController
from ebbline.cell.rules import RULES
from ebbline.cell.state import CellPlan, CellState
from ebbline.errors import EbblineError
from ebbline.events import Subject, subject_of
from ebbline.files import BUNDLED, StrPath, read_policy
from ebbline.handset import policy as handset_policies
from ebbline.handset.agent import HandsetAgent
from ebbline.importing import digest_of, imported_policy, is_importable
from ebbline.record.files import foreign_entry, read_entries
from ebbline.wire import messages
from ebbline.wire.codec import Message
from ebbline.wire.messages import Decision, State

FIRST_VERSION = "0.1.0"
"""It alone did not name itself in its records."""


@dataclass
class Replay:
    """How a record's entries came out.

    Attributes:
        same: Decisions that were made again, bit for bit.
        different: Those that were not.
        first_difference: The cell or device, and the time, of the first of those.
        missing_policies: For each policy that was not given, its SHA-256 and its number of decisions.
        without_history: Decisions whose past the record no longer holds.
        torn: Stretches of the file that a kill or damage made unreadable.
        other_versions: For each other version of Ebbline that wrote the record, its number of decisions.
    """

    same: int = 0
    different: int = 0
    first_difference: dict[str, Any] | None = None
    missing_policies: dict[str, int] = field(default_factory=dict)
    without_history: int = 0
    torn: int = 0
    other_versions: dict[str, int] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        """Something was checked, nothing differed, and neither a missing policy nor damage hid a decision."""
        hidden = self.missing_policies or (self.torn and self.without_history)
        return bool(self.same) and not self.different and not hidden


def replay(
    path: StrPath, policies: Iterable[StrPath] = (), advance: Callable[[int], object] = lambda size: None
) -> Replay:
    """Decide each recorded state under the policy that decided it: a rule, a bundled one, or in `policies`.

    `policies` are files, folders and `module:name`s. `advance` is told the size of each entry that is done.
    """
    result, sources = Replay(), _sources(policies)
    deciders: dict[Subject, Any] = {}
    other_version: str | None = None

    @lru_cache(maxsize=1024)
    def load(kind: str, digest: str) -> Any:
        source, half = sources[digest], cell_policies if kind == "cell" else handset_policies
        if is_importable(source):
            return imported_policy(str(source), half.load_policy)
        return half.load_policy(source)

    for entry, size in read_entries(path):
        advance(size)
        if entry is None:
            result.torn += 1
            deciders.clear()  # there is no telling whose entry it was
            continue
        if entry.get("type") in ("ended", "waiting", "kept"):
            continue
        state, recorded, digest = _read(entry, path)
        kind, name = subject = subject_of(state)
        if "memory" in entry:
            version = entry.get("version")
            other_version = None if version == __version__ else str(version or FIRST_VERSION)
        if other_version:
            result.other_versions[other_version] = result.other_versions.get(other_version, 0) + 1
        if digest not in sources:
            result.missing_policies[digest] = result.missing_policies.get(digest, 0) + 1
            continue
        if "memory" in entry:
            deciders[subject] = (CellController if kind == "cell" else HandsetAgent)(load(kind, digest))
            try:
                deciders[subject].restore(name, entry["memory"])
            except ValueError:
                del deciders[subject]
        if subject not in deciders:
            result.without_history += 1
        elif _same(deciders[subject].decide(state), recorded):
            result.same += 1
        else:
            result.different += 1
            where = {"cell" if isinstance(state, CellState) else "device": name, "time_s": state.time_s}
            result.first_difference = result.first_difference or where
    return result


def _sources(policies: Iterable[StrPath]) -> dict[str, StrPath]:
    """Where the policy with each SHA-256 can be loaded from."""
    files = [BUNDLED / "cell.onnx", BUNDLED / "handset.msgpack"]
    sources: dict[str, StrPath] = {rule().sha256: name for name, rule in RULES.items()}
    for given in map(Path, policies):
        if is_importable(str(given)):
            sources[digest_of(str(given))] = str(given)
        else:
            files += [*given.glob("*.onnx"), *given.glob("*.msgpack")] if given.is_dir() else [given]
    return sources | {sha256(read_policy(file)).hexdigest(): file for file in files}


def _read(entry: Message, path: StrPath) -> tuple[State, Decision, str]:
    try:
        state = messages.cell_state(entry) if entry["type"] == "cell" else messages.handset_state(entry)
        return state, messages.decision_in(entry, state), str(entry["policy"])
    except (EbblineError, KeyError, TypeError, ValueError):
        raise foreign_entry(path) from None


def _same(made: Decision, recorded: Decision) -> bool:
    if not (isinstance(made, CellPlan) and isinstance(recorded, CellPlan)):
        return made == recorded
    columns = ("qos", "rate_bps", "at_risk", "source")
    return all(np.array_equal(getattr(made, column), getattr(recorded, column)) for column in columns)
