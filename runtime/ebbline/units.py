"""Quantities as people write them, to and from bytes, seconds and bits per second."""

import math
import re

from ebbline.errors import UnitError

DAY_S = 86_400.0
WEEK_S = 7 * DAY_S

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_PREFIXES |= {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_SECONDS = {
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), DAY_S),
    **dict.fromkeys(("week", "weeks"), WEEK_S),
}
_QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([A-Za-z][A-Za-z/ ]*?)\s*")
_DATA = re.compile(r"((?i:[kmgt]i?)?)((?i:bits?|bytes?)|b|B)")
_RATE = re.compile(r"(\w+?)\s*(?:/\s*(\w+)|(?i:ps))")


def bytes_in(unit: str) -> float | None:
    """How many bytes one `unit` is, or None if it is no unit of data. `B` is a byte and `b` a bit."""
    if not (match := _DATA.fullmatch(unit)):
        return None
    prefix, base = match.groups()
    return _PREFIXES[prefix.lower()] / (1 if base == "B" or base.lower().startswith("byte") else 8)


def seconds_in(unit: str) -> float | None:
    """How many seconds one `unit` is, or None if it is no unit of time."""
    return _SECONDS.get(unit.lower())


def bps_in(unit: str) -> float | None:
    """How many bits per second one `unit` is, or None if it is no unit of rate."""
    if not (match := _RATE.fullmatch(unit)):
        return None
    size, time = bytes_in(match[1]), seconds_in(match[2] or "s")
    return 8 * size / time if size and time else None


def parse_size(text: object) -> float:
    """Bytes in text such as `7.1 MB`, `512 KiB` or `200 Mbit`."""
    amount, unit = _split(text)
    return _scaled(text, amount, bytes_in(unit), "a size with its unit, such as '7.1 MB' or '512 KiB'")


def parse_duration(text: object) -> float:
    """Seconds in text such as `30 s`, `2 min` or `24 h`."""
    amount, unit = _split(text)
    return _scaled(text, amount, seconds_in(unit), "a time with its unit, such as '30 s' or '2 min'")


def parse_rate(text: object) -> float:
    """Bits per second in text such as `32 Mbit/s`, `32 Mbps` or `500 kB/s`."""
    amount, unit = _split(text)
    return _scaled(text, amount, bps_in(unit), "a rate with its unit, such as '32 Mbit/s' or '500 kB/s'")


def format_size(size_bytes: float) -> str:
    return _prefixed(size_bytes, "B")


def format_rate(rate_bps: float) -> str:
    return _prefixed(rate_bps, "bit/s")


def format_duration(time_s: float) -> str:
    unit = next((unit for unit in ("d", "h", "min") if abs(time_s) >= 2 * _SECONDS[unit]), "s")
    return f"{time_s / _SECONDS[unit]:.4g} {unit}"


def _split(text: object) -> tuple[float, str]:
    match = _QUANTITY.fullmatch(text) if isinstance(text, str) else None
    return (float(match[1]), match[2]) if match else (math.nan, "")


def _scaled(text: object, amount: float, scale: float | None, expected: str) -> float:
    if scale is None or not math.isfinite(amount * scale):
        raise UnitError(f"expected {expected}, not {text!r}")
    return amount * scale


def _prefixed(amount: float, unit: str) -> str:
    prefix = next((prefix for prefix in "TGMk" if abs(amount) >= _PREFIXES[prefix.lower()]), "")
    return f"{amount / _PREFIXES[prefix.lower()]:.4g} {prefix}{unit}"
