"""Sends a source's figure to the server once a slot."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ebbline.cell.state import CellState
from ebbline.client.client import Client
from ebbline.errors import EbblineError
from ebbline.feeds.reading import NoReading, Reading, Source
from ebbline.log import Logger
from ebbline.units import format_rate


def readings(source: Source, slot_s: float) -> Iterator[tuple[float, Reading | NoReading]]:
    """Each slot's Unix time and figure, for ever. Setting the host's clock does not move the slots."""
    epoch_s, start_s, slot = time.time(), time.monotonic(), 0
    while True:
        elapsed_s = time.monotonic() - start_s
        slot = max(slot + 1, int(elapsed_s / slot_s) + 1)
        figure: Reading | NoReading
        try:
            figure = source.read(slot * slot_s - elapsed_s)
        except NoReading as missing:
            figure = missing
        time.sleep(max(0.0, start_s + slot * slot_s - time.monotonic()))  # a source may fail early
        yield epoch_s + slot * slot_s, figure


def first_reading(source: Source, slot_s: float, slots: int) -> Reading:
    """The first figure within so many slots. If there is none, raises the last reason."""
    for _, figure in islice(readings(source, slot_s), slots):
        if isinstance(figure, Reading):
            return figure
    raise NoReading(f"no load to send: {figure}")


def run(source: Source, client: Client, cell: dict[str, Any], log: Logger) -> None:
    """Feed for ever. `cell` has the fields of a `load` that do not change.

    A slot with no figure sends nothing, so the server's plan goes stale and uploads pace themselves.
    Only changes are logged.
    """
    last = None
    for time_s, figure in readings(source, cell["slot_s"]):
        if isinstance(figure, NoReading):
            trouble, cause = "no_load", str(figure)
        else:
            load_bps, window_s, age_s = figure
            try:
                client.load(
                    CellState(
                        **cell, time_s=time_s, load_bps=load_bps, load_window_s=window_s, load_age_s=age_s
                    )
                )
            except EbblineError as error:
                trouble, cause = "load_not_taken", str(error)
            else:
                if last != "sending":
                    log.info("feeding", cell=cell["cell"], load=format_rate(load_bps))
                last = "sending"
                continue
        if last != trouble:
            log.warning(trouble, cell=cell["cell"], cause=cause)
        last = trouble
