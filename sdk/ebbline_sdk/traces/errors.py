"""The reader's error, and how its messages name the option that would settle a doubt."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ebbline.errors import EbblineError
from ebbline_sdk.writing import toml


class TraceError(EbblineError):
    """A file of measurements cannot be read as asked."""


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except TraceError as error:
        raise TraceError(f"{path}: {error}") from None


def setting(key: str, example: str) -> str:
    """How a message names what would settle a doubt: the option, and the scenario's key."""
    quoted = shlex.quote(example if example.isprintable() else "NAME")
    return f"--{key.replace('_', '-')} {quoted} (in a scenario, {key} = {toml(example)})"


def switch(key: str) -> str:
    """How a message asks for a yes or a no."""
    return f"say which with --{key} or --no-{key} (in a scenario, {key} = true or false)"
