"""A policy file that may be replaced while it is in use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, Protocol, TypeGuard, TypeVar

from ebbline.cell.rules import RULES
from ebbline.errors import PolicyError
from ebbline.files import StrPath
from ebbline.importing import imported_policy, is_importable
from ebbline.log import Logger

Stamp = tuple[int, int, int, int] | None


class Policy(Protocol):
    @property
    def sha256(self) -> str: ...


P = TypeVar("P", bound=Policy)


def stamp(path: StrPath) -> Stamp:
    """What changes when a file is rewritten, renamed over or relinked. None if it is not there."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a long list of clients is looked at often)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_path(source: object) -> TypeGuard[StrPath]:
    """Whether a policy is given as a file or a folder, and not as a rule's name, a `module:name` or an object."""
    return isinstance(source, str | os.PathLike) and not (
        source in (*RULES, "bundled") or is_importable(source)
    )


class WatchedPolicy(Generic[P]):
    """The policy that a setting names or, if that is a path, the newest good policy that it has held.

    `load` checks and warms a file, or raises `PolicyError`. Each version of the file is tried once, so a bad
    one is reported once.
    """

    def __init__(self, source: Any, load: Callable[[Any], P], logger: Logger) -> None:
        self._load, self._logger = load, logger
        self._path = Path(source).absolute() if is_path(source) else None
        self._tried = self._seen = self._path and stamp(
            self._path
        )  # before the read, so a change during it is seen
        self.policy = imported_policy(source, load) if is_importable(source) else load(source)

    def refresh(self) -> None:
        """Take up the file if it has changed."""
        before, self._seen = self._seen, self._path and stamp(self._path)
        if self._seen == self._tried:
            return
        try:
            policy = self._load(self._path)
        except PolicyError as error:
            if self._seen == before:  # otherwise it may still be being written
                self._tried = self._seen
                self._logger.error("policy_refused", reason=str(error), keeping=self.policy.sha256)
            return
        self._tried = self._seen
        if policy.sha256 != self.policy.sha256:
            self.policy = policy
            self._logger.info("policy_loaded", path=str(self._path), sha256=policy.sha256)
