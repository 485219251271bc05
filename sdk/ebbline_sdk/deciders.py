"""Policies that Ebbline did not load itself: a user's own object, and a running server."""

import re
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ebbline import Client
from ebbline.errors import EbblineError
from ebbline_sdk.comparison import EvaluationError

IMPORTABLE = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")


def imported(module: str, name: str) -> Any:
    """`name` in `module`, which may be in the current folder. A class or function is called to make it."""
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        found = getattr(import_module(module), name)
        makes = isinstance(found, type) or (callable(found) and not hasattr(found, "decide"))
        return found() if makes else found
    except Exception as error:  # a user's module may raise anything
        raise EvaluationError(f"cannot load {module}:{name}: {_described(error)}") from error
    finally:
        sys.path.remove(folder)


class Foreign:
    """A user's object, whose failures are reported as its own. All else about it shows through."""

    def __init__(self, name: str, policy: Any) -> None:
        self._name, self._policy = name, policy

    def __getattr__(self, attribute: str) -> Any:
        found = getattr(self._policy, attribute)
        if attribute in ("decide", "decide_many"):
            return lambda asked: self._ask(found, asked)
        return found

    def _ask(self, decide: Callable[[Any], Any], asked: Any) -> Any:
        try:
            return decide(asked)
        except EbblineError:
            raise
        except Exception as error:
            raise EvaluationError(f"{self._name} failed in decide: {_described(error)}") from error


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

    def _ask(self, decide: Callable[[Any], Any], asked: Any) -> Any:
        answer = decide(asked)
        if self._policy.away:
            raise EvaluationError(f"{self._policy.endpoint} stopped answering while it was judged")
        answers = answer if isinstance(answer, list) else [answer]
        if any(getattr(one, "source", None) == "fallback" for one in answers):
            raise EvaluationError(f"the model at {self._policy.endpoint} failed, and a rule answered for it")
        return answer


def _described(error: Exception) -> str:
    """The error, and the last place on its way that is the user's code."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if not re.search(r"importlib|site-packages", frame.filename)]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"
