"""Whether the cell's step runs compiled. It gives the same plans either way."""

from pathlib import Path
from typing import TYPE_CHECKING

from ebbline.cell import slot

if TYPE_CHECKING:
    from ebbline.log import Logger

COMPILED = not str(slot.__file__).endswith(".py")

_REASON = Path(__file__).with_name("uncompiled.txt")
"""An install that could not compile leaves its reason here."""

_warned = False


def warn_if_uncompiled(logger: "Logger | None" = None) -> None:
    """Say once in a process that it is slower than it could be, and why."""
    global _warned
    if COMPILED or _warned:
        return
    from ebbline.log import default_logger

    _warned = True
    (logger or default_logger()).warning(
        "the cell's step is not compiled, and runs many times slower",
        reason=_REASON.read_text() if _REASON.exists() else "this copy of the source was not built",
        remedy="install a C compiler and Python's headers, and then install Ebbline again",
    )
