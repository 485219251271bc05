"""Policies that Ebbline did not load itself: a user's own object, and a running server."""

import re
import sys
import sysconfig
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import ebbline
from ebbline import Client
from ebbline_sdk.comparison import EvaluationError

IMPORTABLE = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")
_LIBRARIES = (
    "<frozen",
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    *ebbline.__path__,
    str(Path(__file__).parent),
)
"""Where code lies that is not the user's."""


def imported(module: str, name: str) -> Any:
    """`name` in `module`, which may be in the current folder. A class or function is called to make it."""
    failure = f"cannot load {module}:{name}"
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        found = blaming(failure, lambda: getattr(import_module(module), name))
        if not isinstance(found, type) and (hasattr(found, "decide") or not callable(found)):
            return found
        return blaming(f"{failure} by calling it, to make an object with decide(state)", found)
    finally:
        sys.path.remove(folder)


def blaming(failure: str, call: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's code, which may raise anything. An error says what failed, and where in that code."""
    try:
        return call(*arguments)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise EvaluationError(f"{failure}: {type(error).__name__}: {error}{where}") from error


class Foreign:
    """A user's object, whose failures are reported as its own. It has `decide_many` if the object does."""

    def __init__(self, name: str, policy: Any) -> None:
        self._name, self._policy = name, policy
        self.decide = partial(self._ask, "decide")
        if hasattr(policy, "decide_many"):
            self.decide_many = partial(self._ask, "decide_many")

    def __str__(self) -> str:
        return self._name

    def _ask(self, method: str, asked: Any) -> Any:
        return blaming(f"{self._name} failed in {method}", getattr(self._policy, method), asked)


class Served(Foreign):
    """A server. Only its own policy's answers count: a fallback at either end is an error."""

    def __init__(self, name: str, client: Client, kind: str) -> None:
        super().__init__(name, client)
        self._kind = kind
        self._sha256 = client.ping()["policies"].get(kind)

    def check_unchanged(self) -> None:
        if self._policy.ping()["policies"].get(self._kind) != self._sha256:
            raise EvaluationError(
                f"{self._policy.endpoint} changed its {self._kind} policy while it was judged"
            )

    def _ask(self, method: str, asked: Any) -> Any:
        answer = getattr(self._policy, method)(asked)
        if self._policy.away:
            raise EvaluationError(f"{self._policy.endpoint} stopped answering while it was judged")
        answers = answer if isinstance(answer, list) else [answer]
        if any(getattr(one, "source", None) == "fallback" for one in answers):
            raise EvaluationError(f"the model at {self._policy.endpoint} failed, and a rule answered for it")
        return answer
