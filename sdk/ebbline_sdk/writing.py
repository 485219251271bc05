"""Writing a scenario file: its values, lines, times and paths."""

import json
import os
import re
from pathlib import Path


def toml(value: object) -> str:
    """A value as a scenario writes it."""
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else toml(key) for key in value)
        return "{ " + ", ".join(map("{} = {}".format, keys, map(toml, value.values()))) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # JSON's escapes are TOML's


def toml_line(key: str, value: object, comment: str = "") -> str:
    line = f"{key} = {toml(value)}"
    return f"{line:<24}  # {comment}" if comment else line


def exact_duration(time_s: float) -> str:
    """A time in the largest unit that holds it whole."""
    for unit, unit_s in (("h", 3600), ("min", 60)):
        if time_s % unit_s == 0:
            return f"{time_s / unit_s:.12g} {unit}"
    return f"{time_s:.12g} s"


def path_from(folder: Path, path: Path) -> str:
    """`path` for a scenario in `folder`. One that is given relative stays so, and the two can move together."""
    return (
        path if path.is_absolute() else Path(os.path.relpath(path.resolve(), folder.resolve()))
    ).as_posix()
