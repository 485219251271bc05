"""What pydantic finds wrong with a file, in words for whoever wrote the file."""

from typing import TYPE_CHECKING

from ebbline.checks import shown

if TYPE_CHECKING:
    from pydantic_core import ValidationError


def faults(error: "ValidationError") -> list[tuple[str, str]]:
    """Each fault's key, as in `uploads[2].size`, and its reason. A fault of the whole file has no key."""
    found = []
    for fault in error.errors():
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        reason = {
            "missing": "this key is needed",
            "extra_forbidden": "no such key",
            "value_error": fault["msg"].removeprefix("Value error, "),
        }.get(fault["type"], f"{fault['msg']}, not {shown(fault['input'])}")
        found.append((key.lstrip("."), reason))
    return found


def fault_lines(source: object, error: "ValidationError") -> list[str]:
    """Each fault as `SOURCE: KEY: REASON`."""
    return [": ".join(filter(None, (str(source), key, reason))) for key, reason in faults(error)]
