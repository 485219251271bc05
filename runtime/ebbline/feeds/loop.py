"""Sends a source's figures to the server once a slot."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ebbline.cell.state import CellState
from ebbline.client.client import Client
from ebbline.errors import EbblineError
from ebbline.feeds.reading import Figures, NoReading, Reading, Source
from ebbline.log import Logger
from ebbline.units import format_rate
from ebbline.wire.errors import NoReplyError


def readings(source: Source, cell: str, slot_s: float) -> Iterator[tuple[float, Figures]]:
    """Each slot's Unix time and figures, for ever. Setting the host's clock does not move the slots.

    What a source says without naming a cell is said of `cell`.
    """
    epoch_s, start_s, slot = time.time(), time.monotonic(), 0
    while True:
        elapsed_s = time.monotonic() - start_s
        slot = max(slot + 1, int(elapsed_s / slot_s) + 1)
        figures: Figures
        try:
            answer = source.read(slot * slot_s - elapsed_s)
            figures = {cell: answer} if isinstance(answer, Reading) else answer
        except NoReading as missing:
            figures = {cell: missing}
        time.sleep(max(0.0, start_s + slot * slot_s - time.monotonic()))  # a source may fail early
        yield epoch_s + slot * slot_s, figures


def first_figures(source: Source, cell: str, slot_s: float, slots: int) -> Figures:
    """The first figures within so many slots that hold a load. If none do, raises the last reason."""
    for _, figures in islice(readings(source, cell, slot_s), slots):
        if any(isinstance(figure, Reading) for figure in figures.values()):
            return figures
    raise NoReading(f"no load to send: {next(iter(figures.values()))}")


def run(source: Source, client: Client, fields: dict[str, Any], log: Logger) -> None:
    """Feed for ever. `fields` are those of a `load` that do not change.

    A cell with no figure is sent nothing, so its plan goes stale and its uploads pace themselves. Only
    changes are logged.
    """
    last: dict[str, str] = {}
    for time_s, figures in readings(source, fields["cell"], fields["slot_s"]):
        news = _send(client, fields | {"time_s": time_s}, figures)
        for cell, (event, detail) in news.items():
            if event != last.get(cell) and event == "feeding":
                log.info(event, cell=cell, load=detail)
            elif event != last.get(cell):
                log.warning(event, cell=cell, cause=detail)
        for cell in last.keys() - news.keys():
            if last[cell] == "feeding":
                log.warning("no_load", cell=cell, cause="the source no longer names it")
        last = {cell: event for cell, (event, _) in news.items()}


def _send(client: Client, fields: dict[str, Any], figures: Figures) -> dict[str, tuple[str, str]]:
    """What became of each cell's figure: an event for the log, and its detail."""
    news, silence = {}, None
    for cell, figure in figures.items():
        if isinstance(figure, NoReading):
            news[cell] = "no_load", str(figure)
        elif silence:  # one timeout in a slot is enough
            news[cell] = "load_not_taken", silence
        else:
            load_bps, window_s, age_s = figure
            load: dict[str, Any] = {**fields, "cell": cell}
            try:
                client.load(CellState(**load, load_bps=load_bps, load_window_s=window_s, load_age_s=age_s))
                news[cell] = "feeding", format_rate(load_bps)
            except EbblineError as error:
                news[cell] = "load_not_taken", str(error)
                silence = str(error) if isinstance(error, NoReplyError) else None
    return news
