"""A device's memory as plain values, and back."""

from typing import Any

from ebbline.errors import StateError
from ebbline.handset.memory import Link, Memory

_KINDS: dict[str, Any] = {"device": Memory, "link": Link}


def take(value: Any) -> Any:
    for tag, kind in _KINDS.items():
        if type(value) is kind:
            return {"is": tag, "of": {name: take(getattr(value, name)) for name in kind.__slots__}}
    return list(value) if isinstance(value, tuple) else value


def read(snapshot: Any) -> Memory:
    try:
        memory = _read(snapshot)
    except (KeyError, TypeError):
        memory = None
    if not isinstance(memory, Memory):
        raise StateError("that is not a snapshot of a device, or it is a later version's")
    return memory


def _read(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(value) if isinstance(value, list) else value
    made = object.__new__(_KINDS[value["is"]])
    for name in made.__slots__:
        setattr(made, name, _read(value["of"][name]))
    return made
