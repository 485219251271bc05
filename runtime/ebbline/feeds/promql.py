"""Which series a PromQL query reads, and over what range."""

import re
from typing import NamedTuple

from ebbline.feeds.reading import FeedError

_UNIT_S = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`)"""
_LABELS = rf"""\{{(?:{_STRING}|[^}}"'`])*\}}"""
_TOKEN = re.compile(
    rf"""{_STRING} | \#.* | \[[^]]*\] | \d[\w.]*
    | (?i:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)
    | (?P<shift>@|(?i:offset)\b)
    | (?i:and|or|unless|bool|group_left|group_right|inf|nan)(?![\w:])
    | (?P<function>\w+)(?=\s*\(|\s+(?i:by|without)\b)
    | (?P<selector>[A-Za-z_:][\w:]*(?:\s*{_LABELS})?|{_LABELS})(?:\s*\[(?P<range>[\w\s]+)\])?""",
    re.VERBOSE,
)


class Selector(NamedTuple):
    """`range_s` is 0 for one that takes the newest sample. `function` is the one around it."""

    text: str
    range_s: float
    function: str


def selectors(query: str) -> list[Selector]:
    found, function = [], ""
    for token in _TOKEN.finditer(query):
        if token["shift"]:
            raise FeedError("the query has `offset` or `@`, so it does not give the present load")
        function = token["function"] or function
        if token["selector"]:
            spans = re.findall(r"(\d+)(ms|[smhdwy]?)", token["range"] or "")
            range_s = sum(int(count) * _UNIT_S[unit or "s"] for count, unit in spans)
            found.append(Selector(token["selector"], range_s, function))
    return found
