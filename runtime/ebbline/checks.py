"""Checks on the single values of a state, shared by the cell and the handset."""

import math
import re
import reprlib
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from ebbline.errors import EbblineError, StateError
from ebbline.limits import MAX_NAME_CHARS


def shown(value: object) -> str:
    """A value for a message, cut short: it may be a peer's megabyte."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return reprlib.repr(value)


def many(states: object) -> list[Any]:
    """What `decide_many` was given, as a list."""
    if not isinstance(states, Iterable):
        raise StateError(f"states is {shown(states)}; it must be a list. `decide` takes one state")
    return list(states)


def number(field: str, value: object, least: float = 0.0) -> float:
    """`value` as a finite float of at least `least`."""
    if type(value) is not float:
        if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Real)):
            raise StateError(f"{field} is {shown(value)}; it must be a number")
        try:
            value = float(value)
        except OverflowError:
            raise StateError(f"{field} is {shown(value)}; it must be finite") from None
    if not math.isfinite(value):
        raise StateError(f"{field} is {value}; it must be finite")
    if value < least:
        raise StateError(f"{field} is {value}; it must be at least {least:g}")
    return value


def flag(field: str, value: object) -> bool:
    """`value` as true or false. None is false, as a missing key would be."""
    if value is not None and (hasattr(value, "__len__") or value not in (0, 1)):
        raise StateError(f"{field} is {shown(value)}; it must be true or false")
    return bool(value)


def name(field: str, value: object) -> str | int:
    """`value` as the name of a cell, device or UE: text or a 64-bit integer."""
    if isinstance(value, str):
        if len(value) > MAX_NAME_CHARS:
            raise StateError(f"{field} has {len(value):,} characters; the limit is {MAX_NAME_CHARS}")
        return str.__str__(value)  # plain text, of NumPy's string or an enum's
    if isinstance(value, (int, Integral)) and not isinstance(value, bool) and -(2**63) <= int(value) < 2**64:
        return int(value)
    raise StateError(f"{field} is {shown(value)}; it must be text or a 64-bit integer")


def headers(lines: Iterable[str]) -> dict[str, str]:
    """HTTP headers, from lines of `Name: value`. One may hold a token, so no message repeats it."""
    named = {}
    for line in lines:
        if not (match := re.fullmatch(r"([\w!#$%&'*+.^`|~-]+):([ -~]*)", line, re.ASCII)):
            raise EbblineError("a header must be 'Name: value', on one line of ASCII")
        named[match[1].title()] = match[2].strip()
    return named
