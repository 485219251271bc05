"""A spool's config file: deadlines and priorities by pattern, and what becomes of stored files."""

import tomllib
import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ebbline.checks import shown
from ebbline.errors import EbblineError
from ebbline.units import parse_duration

USUAL_PRIORITY, LAST_PRIORITY = 5, 1000

SETTLE_S = 5.0
"""How long a file must stand unchanged, or a fifth of the shortest deadline if that is less."""

_KEYS = {"within": str, "settle": str, "delete": bool, "ignore": list, "headers": dict, "files": list}
_RULE_KEYS = {"match": str, "within": str, "priority": int}
_KINDS = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "a table",
}


class Rule(NamedTuple):
    pattern: str
    within_s: float
    priority: int


@dataclass(frozen=True)
class Settings:
    """The last of `rules` matches every file."""

    rules: list[Rule]
    settle_s: float
    delete: bool
    ignore: list[str]
    headers: list[str]

    def rule(self, name: str) -> Rule:
        return next(rule for rule in self.rules if _matches(name, rule.pattern))

    def ignores(self, name: str) -> bool:
        return any(_matches(name, pattern) for pattern in self.ignore)


def read_settings(path: Path | None, *, within_s: float | None, delete: bool = False) -> Settings:
    """The file's settings, under those of the command line."""
    try:
        return _settings(tomllib.loads(path.read_text("utf-8-sig")) if path else {}, within_s, delete)
    except OSError as error:
        raise EbblineError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise EbblineError(f"{path}: {error}" if path else str(error)) from None


def _settings(table: dict[str, Any], within_s: float | None, delete: bool) -> Settings:
    _check(table, _KEYS, "")
    if within_s is None:
        if "within" not in table:
            raise ValueError("say when files are due, with --within or with `within` in a config file")
        within_s = _duration(table, "within", "")
    rules = []
    for number, entry in enumerate(table.get("files", []), 1):
        where = f"[[files]] {number}: "
        if not isinstance(entry, dict) or "match" not in entry:
            raise ValueError(f'{where}it needs a pattern, such as match = "*.mp4"')
        _check(entry, _RULE_KEYS, where)
        if not 0 <= (priority := entry.get("priority", USUAL_PRIORITY)) <= LAST_PRIORITY:
            raise ValueError(f"{where}priority is {priority}; it must be from 0 to {LAST_PRIORITY}")
        own_s = _duration(entry, "within", where) if "within" in entry else within_s
        rules.append(Rule(entry["match"], own_s, priority))
    rules.append(Rule("*", within_s, USUAL_PRIORITY))
    ignore, headers = table.get("ignore", []), table.get("headers", {})
    if not all(isinstance(text, str) for text in (*ignore, *headers.values())):
        raise ValueError("each value in ignore and in headers must be text in quotes")
    usual_s = min(SETTLE_S, min(rule.within_s for rule in rules) / 5)
    return Settings(
        rules=rules,
        settle_s=_duration(table, "settle", "") if "settle" in table else usual_s,
        delete=delete or table.get("delete", False),
        ignore=ignore,
        headers=[f"{name}: {value}" for name, value in headers.items()],
    )


def _check(table: dict[str, Any], kinds: dict[str, type], where: str) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise ValueError(f"{where}{shown(key)} is not a setting; there are {', '.join(kinds)}")
        if type(value) is not kinds[key]:
            raise ValueError(f"{where}{key} must be {_KINDS[kinds[key]]}")


def _duration(table: dict[str, Any], key: str, where: str) -> float:
    try:
        return parse_duration(table[key])
    except ValueError as error:
        raise ValueError(f"{where}{key}: {error}") from None


def _matches(name: str, pattern: str) -> bool:
    """A pattern with a slash is for the whole path, and any other for the last part. Case is ignored."""
    subject = _folded(name if "/" in pattern else name.rpartition("/")[2])
    return any(fnmatchcase(subject, form) for form in _forms(pattern))


@cache
def _forms(pattern: str) -> list[str]:
    """The plain patterns that it stands for: `**/` is any number of whole folders, or none."""
    pattern = _folded(pattern).removeprefix("./").lstrip("/")
    first, *rest = (f"{pattern}*" if pattern.endswith("/") else pattern).split("**/")
    forms = [first]
    for part in rest:
        forms = [form + folders + part for form in forms for folders in ("", "*/")]
    return forms


def _folded(text: str) -> str:
    """Some systems write an accent apart from its letter."""
    return unicodedata.normalize("NFC", text.lower())
