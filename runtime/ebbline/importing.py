"""A user's own policy, named as `module:name`."""

import re
import sys
import sysconfig
import traceback
from collections.abc import Callable
from copy import copy
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from ebbline.errors import EbblineError, PolicyError

_Policy = TypeVar("_Policy")
_IMPORTABLE = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")
_LIBRARIES = ("<frozen", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def is_importable(source: object, error: type[EbblineError] = PolicyError) -> bool:
    """Whether `source` is a `module:name`, and no file's path."""
    if not isinstance(source, str):
        return False
    if match := re.search(r"(\w+)\.py(:\w+)?$", source):
        raise error(f"{source} names a Python file; from its folder, write {match[1]}{match[2] or ':NAME'}")
    return bool(_IMPORTABLE.fullmatch(source)) and not Path(source).exists()


def imported(source: str, error: type[EbblineError] = PolicyError) -> Any:
    """`name` in `module`, which may be in the current folder. A class or function is called to make it."""
    failure, (module, name) = f"cannot load {source}", source.split(":")
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        found = blaming(error, failure, lambda: getattr(import_module(module), name))
        if not isinstance(found, type) and (hasattr(found, "decide") or not callable(found)):
            return found
        return blaming(error, f"{failure} by calling it, to make an object with decide(state)", found)
    finally:
        sys.path.remove(folder)


def imported_policy(source: str, load: Callable[[Any], _Policy]) -> _Policy:
    """The object as a loaded policy. Like a rule, it is known by the digest of its name."""
    found = imported(source)
    if not callable(getattr(found, "decide", None)):
        raise PolicyError(f"{source} has no decide(state)")
    policy = copy(load(found))
    for key, value in (("name", source), ("sha256", digest_of(source))):
        object.__setattr__(policy, key, value)  # a handset's is frozen
    return policy


def digest_of(source: str) -> str:
    return sha256(source.encode()).hexdigest()


def blaming(error: type[EbblineError], failure: str, call: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's code, which may raise anything. An error says what failed, and where in that code."""
    try:
        return call(*arguments)
    except Exception as cause:
        own = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(cause.__traceback__)
            if not frame.f_code.co_filename.startswith(_LIBRARIES)
            and not frame.f_globals.get("__name__", "").startswith(("ebbline.", "ebbline_sdk."))
        ]
        where = f" ({Path(own[-1][0]).name}, line {own[-1][1]})" if own else ""
        raise error(f"{failure}: {type(cause).__name__}: {cause}{where}") from cause
