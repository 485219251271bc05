"""Policies that Ebbline did not load itself: a user's own object, and a running server."""

from functools import partial
from typing import Any

from ebbline import Client
from ebbline.importing import blaming
from ebbline_sdk.comparison import EvaluationError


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
        return blaming(
            EvaluationError, f"{self._name} failed in {method}", getattr(self._policy, method), asked
        )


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
