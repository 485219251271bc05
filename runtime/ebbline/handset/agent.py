"""The handset agent: the table proposes, and the guard decides."""

from collections import OrderedDict
from threading import Lock
from typing import Any

from ebbline.checks import shown
from ebbline.errors import StateError
from ebbline.files import StrPath
from ebbline.handset import snapshots
from ebbline.handset.core import choose
from ebbline.handset.learning import Learner
from ebbline.handset.memory import Memory
from ebbline.handset.policy import HandsetPolicy, load_policy, save_policy
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.limits import MAX_REMEMBERED


class HandsetAgent:
    """Chooses between idling, cellular and Wi-Fi, so that transfers finish in time at least cost.

    One agent can serve many devices, from many threads.

    Args:
        policy: A policy file or a loaded policy. By default, the bundled one.
        learn: Improve the table from the links seen in the states. `save` keeps the result.
    """

    _guarded = True

    def __init__(self, policy: StrPath | HandsetPolicy | None = None, *, learn: bool = False) -> None:
        self._memories: OrderedDict[str | int, Memory] = OrderedDict()
        self._lock = Lock()
        self._policy = load_policy(policy)
        self._learner = Learner(self._policy) if learn else None

    @property
    def policy(self) -> HandsetPolicy:
        """The loaded policy in use. `reload` changes it."""
        return self._policy

    def reload(self, policy: StrPath | HandsetPolicy | None = None) -> None:
        """Swap in another policy, keeping devices' memory but not what was learned.

        If the file is refused, the old policy stays.
        """
        loaded = load_policy(policy)
        with self._lock:
            self._policy, self._learner = loaded, self._learner and Learner(loaded)

    def save(self, path: StrPath) -> None:
        """Write the policy, with all that was learned. A crash leaves the old file or the new."""
        with self._lock:
            policy = self._policy = self._learner.finish() if self._learner else self._policy
        save_policy(path, policy)

    def decide(self, state: HandsetState) -> HandsetChoice:
        """What the device should do now."""
        if not isinstance(state, HandsetState):
            raise StateError(f"state is {shown(state)}; it must be a HandsetState")
        with self._lock:
            device, now_s = state.device, state.time_s
            if device is None or now_s is None or (memory := self._recall(device, now_s)) is None:
                cellular, wifi, memory = state.cellular_bps, state.wifi_bps, None
            else:
                cellular, wifi = memory.see(now_s, state)
            choice = choose(self._policy, state, cellular, wifi, memory, self._guarded)
            if memory is not None:
                memory.note(state, choice)
            if self._learner is not None:
                self._policy = self._learner.see(state, cellular, wifi, memory, choice.recheck_s)
            return choice

    def snapshot(self, device: str | int | None) -> Any:
        """All that is remembered of a device, as plain values that msgpack packs, or None if nothing is."""
        with self._lock:
            memory = None if device is None else self._memories.get(device)
            return None if memory is None else snapshots.take(memory)

    def restore(self, device: str | int | None, snapshot: Any) -> None:
        """Remember a device as in `snapshot`, or forget it if that is None.

        Raises `StateError`, which is a `ValueError`, if the snapshot cannot be read.
        """
        if device is None:
            return
        memory = None if snapshot is None else snapshots.read(snapshot)
        with self._lock:
            self._memories.pop(device, None)
            if memory is not None:
                self._remember(device, memory)

    def _remember(self, device: str | int, memory: Memory) -> None:
        self._memories[device] = memory
        if len(self._memories) > MAX_REMEMBERED:
            self._memories.popitem(last=False)

    def _recall(self, device: str | int, now_s: float) -> Memory | None:
        """The device's memory, or None for a state that is older than the last."""
        memories = self._memories
        memory = memories.get(device)
        if memory is None or memory.lapsed(now_s):
            self._remember(device, memory := Memory(now_s))
        elif now_s < memory.time_s:
            memory.behind_s = now_s
            return None
        memories.move_to_end(device)
        return memory
