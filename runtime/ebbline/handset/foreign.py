"""A user's own policy: any object with `decide(state)`, which may raise or answer nonsense."""

from contextlib import suppress
from dataclasses import replace
from math import inf
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

from ebbline.checks import shown
from ebbline.errors import PolicyError, policy_failure
from ebbline.handset.state import ACTIONS, HandsetState
from ebbline.throttle import Throttle

if TYPE_CHECKING:
    from ebbline.log import Logger


class Advice(NamedTuple):
    """A sound answer. With no `transfer` the first due is sent, and a `recheck_s` of 0 is one slot."""

    action: str
    transfer: int | None
    recheck_s: float


class Adviser:
    """Asks the object, and complains now and then if it fails."""

    def __init__(self, policy: Any, logger: "Logger | None" = None) -> None:
        self._policy, self._complaints = policy, Throttle(logger)

    def advice(self, state: HandsetState) -> Advice | None:
        """The object's answer, or None if it has no sound one."""
        try:
            answer = self._policy.decide(replace(state))  # a copy, which it may change
            return Advice(*read_choice(state, answer), _hold_s(answer))
        except Exception as error:
            with suppress(ImportError):  # a device with msgpack alone has no logger, and sees the reason
                self._complaints.error("handset_policy_failed", error=policy_failure(error))
            return None


def read_choice(state: HandsetState, answer: Any) -> tuple[str, int | None]:
    """The action and the transfer of a choice, or of a bare action."""
    action = getattr(answer, "action", answer)
    if not isinstance(action, str) or action not in ACTIONS:
        raise PolicyError(f"it chose {shown(action)}; an action is one of {', '.join(ACTIONS)}")
    row = None if action == "idle" else getattr(answer, "transfer", None)
    if row is not None and not (isinstance(row, (int, Integral)) and 0 <= int(row) < len(state.sizes_bytes)):
        raise PolicyError(f"it chose transfer {shown(row)}, but {len(state.sizes_bytes)} are waiting")
    return ACTIONS[ACTIONS.index(action)], None if row is None else int(row)  # plain, if they were NumPy's


def _hold_s(answer: Any) -> float:
    recheck_s = getattr(answer, "recheck_s", None)
    return float(recheck_s) if isinstance(recheck_s, Real) and 0.0 < float(recheck_s) < inf else 0.0
