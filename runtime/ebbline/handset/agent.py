"""The handset agent: a policy proposes, and the guard decides."""

from collections import OrderedDict
from dataclasses import replace
from threading import Lock
from typing import Any

from ebbline.checks import name, shown
from ebbline.errors import PolicyError, StateError
from ebbline.files import StrPath
from ebbline.handset.core import choose
from ebbline.handset.learning import Learner
from ebbline.handset.memory import Memory
from ebbline.handset.policy import HandsetPolicy, PolicySource, load_policy, save_policy
from ebbline.handset.snapshot import frozen, thawed
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.limits import MAX_REMEMBERED


class HandsetAgent:
    """Chooses between idling, cellular and Wi-Fi, so that transfers finish in time at least cost.

    One agent can serve many devices, from many threads.

    Args:
        policy: A policy file, a loaded policy, or any object with `decide(state)`. By default, the bundled one.
        learn: Improve the table from the links seen in the states. `save` keeps the result.
    """

    def __init__(self, policy: PolicySource = None, *, learn: bool = False) -> None:
        self._memories: OrderedDict[str | int, Memory] = OrderedDict()
        self._lock = Lock()
        self._policy = load_policy(policy)
        self._learner = Learner(_with_table(self._policy)) if learn else None

    @property
    def policy(self) -> HandsetPolicy:
        """The loaded policy in use. `reload` changes it."""
        return self._policy

    def reload(self, policy: PolicySource = None) -> None:
        """Swap in another policy, keeping devices' memory but not what the table has learned.

        If the file is refused, the old policy stays.
        """
        loaded = load_policy(policy)
        with self._lock:
            self._policy, self._learner = loaded, self._learner and Learner(_with_table(loaded))

    def save(self, path: StrPath) -> None:
        """Write the table as it has learned, with devices' routines and needs. A crash leaves the old or the new."""
        with self._lock:
            policy = self._policy = self._learner.finish() if self._learner else _with_table(self._policy)
            devices = {
                device: frozen(memory)
                for device, memory in self._memories.items()
                if memory.routine.spells or memory.needs.daily_bytes
            }
        earlier = [item for item in policy.devices.items() if item[0] not in devices]
        save_policy(path, replace(policy, devices=dict([*earlier, *devices.items()][-MAX_REMEMBERED:])))

    def decide(self, state: HandsetState) -> HandsetChoice:
        """What the device should do now."""
        if not isinstance(state, HandsetState):
            raise StateError(f"state is {shown(state)}; it must be a HandsetState")
        with self._lock:
            policy, device, now_s = self._policy, state.device, state.time_s
            if device is None or now_s is None or (memory := self._recall(device, now_s)) is None:
                cellular_bps, wifi_bps, memory = state.cellular_bps, state.wifi_bps, None
                choice = choose(policy, state, cellular_bps, wifi_bps, None)
            else:
                cellular_bps, wifi_bps = memory.see(now_s, state, policy.margins)
                choice = choose(policy, state, cellular_bps, wifi_bps, memory)
                memory.note(state, choice)
            if self._learner is not None:
                hold_s = max(choice.recheck_s, memory.lag_s if memory else 0.0)
                self._policy = self._learner.see(state, cellular_bps, wifi_bps, hold_s)
            return choice

    def snapshot(self, device: str | int | None) -> Any:
        """All that is remembered of a device, as plain values that msgpack packs, or None if nothing is."""
        with self._lock:
            memory = None if device is None else self._memories.get(device)
            return None if memory is None else frozen(memory)

    def restore(self, device: str | int | None, snapshot: Any) -> None:
        """Remember a device as in `snapshot`, or if that is None, only as the policy file does.

        Raises `StateError`, which is a `ValueError`, if the snapshot cannot be read.
        """
        if device is None:
            return
        device, memory = name("device", device), None if snapshot is None else thawed(snapshot)
        with self._lock:
            self._memories.pop(device, None)
            if memory is not None:
                self._remember(device, memory)

    def _remember(self, device: str | int, memory: Memory) -> Memory:
        self._memories[device] = memory
        if len(self._memories) > MAX_REMEMBERED:
            self._memories.popitem(last=False)
        return memory

    def _recall(self, device: str | int, now_s: float) -> Memory | None:
        """The device's memory, or None for a state that is older than the last."""
        memory = self._memories.get(device)
        if memory is None:
            saved = self._policy.devices.get(device)
            memory = self._remember(device, Memory(now_s) if saved is None else thawed(saved))
        if memory.lapsed(now_s):
            memory = self._remember(device, memory.resumed(now_s))
        elif now_s < memory.time_s:
            memory.behind_s = now_s
            return None
        self._memories.move_to_end(device)
        return memory


def _with_table(policy: HandsetPolicy) -> HandsetPolicy:
    if policy.adviser is not None:
        raise PolicyError(f"{policy.name} is an object, which has no table to improve or save")
    return policy
