"""Policies in a form that travels: a worker shares no disk with the command that started it."""

import pickle
import sys
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import cloudpickle

from ebbline.cell.policy import parse_policy
from ebbline.cell.rules import RULES
from ebbline.files import BUNDLED, read_policy
from ebbline.importing import imported, is_importable
from ebbline.server.folder import policy_file_names, policy_files
from ebbline_sdk.fleet.cells import FleetError

_parsed = lru_cache(maxsize=4)(parse_policy)


@dataclass(frozen=True)
class Packed:
    """A rule's name, a policy file's bytes, or a pickled object."""

    form: Literal["rule", "file", "object"]
    data: bytes
    name: str

    @property
    def digest(self) -> str:
        return sha256(self.data).hexdigest()

    def unpack(self) -> Any:
        """What `evaluate` takes. An object is made anew, so that no cell sees what another left in it."""
        if self.form == "file":
            return _parsed(self.data, self.name)
        return self.data.decode() if self.form == "rule" else pickle.loads(self.data)


class Choice:
    """One `--policy`. A folder gives each cell its own file, or else the bundled policy, as a server does."""

    def __init__(self, policy: Any) -> None:
        is_path = isinstance(policy, str | PathLike) and policy not in RULES
        self._folder = Path(policy) if is_path and Path(policy).is_dir() else None
        self._names = policy_files(self._folder) if self._folder else frozenset()
        self._usual = _packed(None if self._folder else policy)

    def of(self, cell: str) -> Packed:
        for name in policy_file_names(cell):
            if self._folder and name in self._names:
                return Packed("file", read_policy(self._folder / name), str(self._folder / name))
        return self._usual


def _packed(policy: Any) -> Packed:
    if isinstance(policy, str) and policy in RULES:
        return Packed("rule", policy.encode(), policy)
    if is_importable(policy, FleetError):
        return _pickled(imported(policy, FleetError), policy, policy.partition(":")[0])
    if policy is not None and not isinstance(policy, str | PathLike):
        return _pickled(policy, type(policy).__name__)
    name = "bundled" if policy is None else str(policy)
    packed = Packed("file", read_policy(BUNDLED / "cell.onnx" if name == "bundled" else name), name)
    packed.unpack()  # a bad file is refused once, and not for each cell
    return packed


def _pickled(policy: Any, name: str, *named_in: str) -> Packed:
    """The object with the code of its class's module and of that which names it. The workers may have neither."""
    if not callable(getattr(policy, "decide", None)):
        raise FleetError(f"{name} has no decide(state)")
    modules = {sys.modules[module] for module in (type(policy).__module__, *named_in)}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return Packed("object", cloudpickle.dumps(policy), name)
    except Exception as error:  # a user's object may raise anything
        raise FleetError(f"{name} cannot be sent to a worker: {error}") from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
