"""The library's logger. It wraps the standard one, so the host decides what is shown, and where."""

import logging

import structlog

Logger = structlog.typing.FilteringBoundLogger


def default_logger() -> Logger:
    logger: Logger = structlog.wrap_logger(
        logging.getLogger("ebbline"),
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.processors.KeyValueRenderer(key_order=["event"]),
        ],
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    return logger
