"""Units as files spell them: in a column's name, after a number, or in a cell of their own."""

import re
from typing import Literal, NamedTuple

from ebbline.units import bps_in, bytes_in, seconds_in

_SHORT_TIMES = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "usec": 1e-6, "millis": 1e-3}
_SHORT_TIMES |= {"nanoseconds": 1e-9, "microseconds": 1e-6, "milliseconds": 1e-3}
_LONG_PREFIX = re.compile(r"(?i)^(?=(?:kilo|mega|giga|tera)b)(.)...")
_AMOUNT = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)?\s*(.*?)\s*", re.DOTALL)
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_NAMES_A_RATE = re.compile(r"(?i)rate(?![a-z])|throughput|(?<![a-z])(?:thp|tput)|speed|bandwidth")
_PERIOD = re.compile(r"(?:/|(?<![a-z])[pP]er|Per|PER)[ _]*((?:\d+[ _]*)?[A-Za-z]+)")
_DIRECTION = re.compile(r"(?<![a-z])(rx|tx|ul|dl)(?=kB)")
_DOUBTFUL = re.compile(  # a scale that the unit leaves out, or a `k` that may be one: `peakBps`, `ratekBps`
    r"(?i:10 ?[\^³⁶⁹]|(?<![a-z])[x×*] ?10+(?!\d)|thousand|[mb]illion|000s)|[a-z]kB(?:ps)?(?![a-z])"
)
_BITS_MOVED = re.compile(r"(?i)(?<![a-z])bits[ _](?:received|sent)")  # Zabbix's name for bits a second


class Unit(NamedTuple):
    """What 1 stands for: `scale` bits per second, bytes or seconds."""

    kind: Literal["rate", "size", "time"]
    scale: float


def parse_unit(text: str) -> Unit | None:
    """The unit that `text` is, with or without an amount: `Mbits/sec`, `50 Mbit/s`, `MB`, `min`."""
    match = _AMOUNT.fullmatch(text)
    assert match, "every part of the pattern is optional"
    unit, amount = _named(match[2]), float(match[1] or 1)
    return Unit(unit.kind, unit.scale * amount) if unit and 0 < unit.scale * amount < 1e30 else None


def unit_in_name(name: str, *kinds: str) -> Unit | None:
    """The unit of one of these kinds that a column's name states: `RATE(MBit/s)`, `rx_bytes`, `time_ms`."""
    name = re.sub(r"\b(?i:[rt]xk) ?B/[sS]", "KiB/s", name)  # sysstat's name, wherever its figures were pasted
    if _DOUBTFUL.search(name := _DIRECTION.sub(r"\1 ", name)):
        return None
    unit = _stated(name, kinds)
    if not unit or unit.kind != "size" or "rate" not in kinds:
        return unit
    # What looks like a volume may be a rate, whose period stands apart (`Bytes Received/sec`) or is left out.
    for period in _PERIOD.findall(name):
        if (time := parse_unit(period.replace("_", " "))) and time.kind == "time":
            return Unit("rate", 8 * unit.scale / time.scale)
    return _stated(name, ("rate",)) if _NAMES_A_RATE.search(name) or _BITS_MOVED.search(name) else unit


def _stated(name: str, kinds: tuple[str, ...]) -> Unit | None:
    for text in reversed(_BRACKETED.findall(name)):
        if (unit := parse_unit(text)) and unit.kind in kinds:
            return unit
    # Runs of words from the longest down, so that `bytes_per_second` is not taken for `bytes`.
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?=Octets)", " ", name[:200])
    words = re.findall(r"[^\W_]+", re.sub(r"(?i)(?<![a-z])per(?![a-z])", " ", spaced))
    for length in (3, 2, 1):
        for start in reversed(range(len(words) - length + 1)):
            first, *period = words[start : start + length]
            unit = _per(first, " ".join(period)) if period else _word(first)
            if unit and unit.kind in kinds:
                return unit
    return None


def _named(text: str) -> Unit | None:
    text = _LONG_PREFIX.sub(r"\1", re.sub(r"(?i)octet", "byte", text))
    text = re.sub(r"(?i)\s+(?:per|a)\s+", "/", text)
    if rate := bps_in(text.replace("BPS", "bps")):  # in capitals it is still bits: bytes are `MBps`
        return Unit("rate", rate)
    if size := bytes_in(text):
        return Unit("size", size)
    if time := seconds_in(text) or _SHORT_TIMES.get(text.lower()):
        return Unit("time", time)
    data, slash, period = text.partition("/")
    return _per(data.strip(), period) if slash and "/" not in period else None


def _word(word: str) -> Unit | None:
    """A lone word of a name. `b`, `m` and `d` mean too many things, and `mb` is as often bytes as bits."""
    if (len(word) == 1 and word not in "sS") or re.fullmatch(r"[kmgt]i?b|bit|byte", word):
        return None
    return _named(word)


def _per(data: str, period: str) -> Unit | None:
    size, time = _word(data) if data not in ("bit", "byte", "B") else _named(data), parse_unit(period)
    if size and time and (size.kind, time.kind) == ("size", "time"):
        return Unit("rate", 8 * size.scale / time.scale)
    return None
