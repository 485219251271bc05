"""A device's memory as plain values that msgpack packs, and back."""

import math
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from ebbline.errors import StateError
from ebbline.handset.memory import Memory

FORMAT = 2


def frozen(memory: Memory) -> dict[str, Any]:
    return {"format": FORMAT, "memory": _plain(memory)}


def thawed(snapshot: Any) -> Memory:
    """The memory in a snapshot of this format or the first, with the type of every value checked."""
    try:
        if snapshot.get("is") == "device":
            snapshot = _from_format_1(snapshot["of"])
        if snapshot["format"] == FORMAT:
            memory: Memory = _typed(Memory, snapshot["memory"])
            if _is_consistent(memory):
                return memory
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        pass
    raise StateError("that is not a snapshot of a device, or it is a later version's")


def _is_consistent(memory: Memory) -> bool:
    """Wi-Fi that is up has its spell, and a sleep has a time for each of its transfers."""
    routine, sleep = memory.routine, memory.sleep
    if routine.wifi_bps != 0.0 and not routine.spells:
        return False
    return sleep is None or len(sleep.dues_s) == len(sleep.terms[1])


def _plain(value: Any) -> Any:
    """A record becomes the list of its fields, and a map the list of its items."""
    if value is None or isinstance(value, float | int | str):
        return value
    if is_dataclass(value):
        value = [getattr(value, each.name) for each in fields(value)]
    return [_plain(item) for item in (value.items() if isinstance(value, dict) else value)]


def _typed(kind: Any, value: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None and NoneType in parts else _typed(parts[0], value)
    if origin is list:
        return [_typed(parts[0], item) for item in value]
    if origin is dict:
        return {_typed(parts[0], key): _typed(parts[1], item) for key, item in value}
    if origin is tuple:
        return tuple(_typed(part, item) for part, item in zip(parts, value, strict=True))
    if kind in (float, int, str):
        if isinstance(value, str) != (kind is str) or (kind is float and math.isnan(value)):
            raise TypeError(kind)
        return kind(value)
    # A field may be added at a record's end, with a default for the snapshots that lack it.
    return kind(*(_typed(part, item) for part, item in zip(_kinds(kind).values(), value, strict=False)))


@cache
def _kinds(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)


def _from_format_1(old: Any) -> dict[str, Any]:
    memory = Memory(old["time_s"], old["behind_s"], old["lag_s"], old["_elapsed_s"], watched=old["_transfer"])
    memory.action, _, memory.recheck_s = old["_choice"]
    for link, values in ((memory.cellular, old["cellular"]["of"]), (memory.wifi, old["wifi"]["of"])):
        for name, value in values.items():
            setattr(link, "share" if name == "trust" else name, value)
    return frozen(memory)
