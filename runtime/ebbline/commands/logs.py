"""A command's log: one JSON object a line, on standard error."""

import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ebbline.log import Logger


class _Lines:
    """Writes each line as it is. A closed or full stream stops nothing."""

    def write(self, line: str) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.write(f"{line}\n")

    debug = info = warning = error = critical = write


def json_logger(level: str = "info") -> "Logger":
    """A logger for as long as the command runs. Call it before anything else imports structlog."""
    import logging

    if "rich" not in sys.modules:  # structlog would import it for a console: 50 ms and 5 MB, never used
        sys.modules["rich"] = None  # type: ignore[assignment]
        import_module("structlog")
        del sys.modules["rich"]
    import structlog

    # For the library's own logger, which a part that is given no other uses.
    standard, handler = logging.getLogger("ebbline"), logging.StreamHandler()
    standard.addHandler(handler)
    standard.setLevel(level.upper())
    click.get_current_context().call_on_close(lambda: standard.removeHandler(handler))
    logger: Logger = structlog.wrap_logger(
        _Lines(),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(standard.level),
    )
    return logger.bind()
