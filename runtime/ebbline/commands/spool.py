"""`ebbline spool`: each file that appears in a folder, to a store."""

from __future__ import annotations

import signal
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ebbline.commands.logs import json_logger
from ebbline.commands.options import DURATION, SIZE
from ebbline.commands.uploads import reporting, upload_options
from ebbline.errors import EbblineError
from ebbline.terminal import plain
from ebbline.units import format_duration, format_size

if TYPE_CHECKING:
    from ebbline.uploading.spool.journal import Journal
    from ebbline.uploading.spool.spooler import Spooler

MAX_NAMED = 10


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("url")
@click.option("--within", type=DURATION, help="When a file is due, from when it was last seen to change.")
@click.option("--once", is_flag=True, help="End when no file is left, with 0 if all were stored.")
@click.option("--delete", is_flag=True, help="Delete each file once the store has confirmed it whole.")
@click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file that gives deadlines and priorities by pattern.",
)
@click.option(
    "--cellular", metavar="IFACE", help="The cellular interface, to be used as little as deadlines allow."
)
@click.option("--wifi", metavar="IFACE", help="The Wi-Fi interface.")
@click.option(
    "--budget", type=SIZE, help="The most that metered links may carry in a month, in both directions."
)
@click.option(
    "--renews",
    type=click.IntRange(1, 31),
    metavar="DAY",
    default=1,
    help="The day on which the budget renews.  [default: 1]",
)
@click.option(
    "--handset-policy",
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A trained table that chooses the link.",
)
@upload_options
def spool(
    folder: Path,
    url: str,
    within: float | None,
    once: bool,
    delete: bool,
    config: Path | None,
    cellular: str | None,
    wifi: str | None,
    budget: float | None,
    renews: int,
    handset_policy: Path | None,
    headers: list[str],
    dscp: int,
    **cell: Any,
) -> None:
    """Upload each file that appears in a folder or its subfolders.

    URL is http(s):// for a PUT, tus+http(s)://, or s3://BUCKET/PREFIX with the usual AWS settings. A file is
    stored under its path in DIR, once it has stopped changing. Deadlines and progress are kept in
    DIR/.ebbline, so the next run carries on. With no cell and no links named, files go at once.

    \b
    Examples:
      ebbline spool clips/ s3://clips/camera-1 --within 30min --cell yard
      ebbline spool outbox/ https://store.example/in/ --within 1h --once --delete
      ebbline spool clips/ s3://clips/bus-7 --within 12h --cellular wwan0 --wifi wlan0 --budget 30GB
    """
    if cellular is None and wifi is None and (budget is not None or handset_policy):
        raise click.UsageError("--budget and --handset-policy need --cellular, to say which link is paid for")
    if cellular is not None and cellular == wifi:
        raise click.UsageError("--cellular and --wifi must name different interfaces")
    logger = json_logger()
    import asyncio

    from ebbline.throttle import Throttle
    from ebbline.uploading.spool.folder import Folder
    from ebbline.uploading.spool.journal import STATE_FOLDER, Journal
    from ebbline.uploading.spool.settings import read_settings
    from ebbline.uploading.spool.spooler import Spooler
    from ebbline.uploading.spool.steering import Granted, Steering
    from ebbline.uploading.stores import open_store

    settings = read_settings(config, within_s=within, delete=delete)
    store = open_store(url, [*settings.headers, *headers], folder=True, dscp=dscp)
    with ExitStack() as stack:
        shortest_s = min(rule.within_s for rule in settings.rules)
        reporter = stack.enter_context(reporting(logger, shortest_s, **cell))
        files = stack.enter_context(closing(Folder(folder, Throttle(logger))))
        journal = stack.enter_context(closing(Journal(folder, logger)))
        steering = Granted(reporter, store) if reporter else Steering()
        if cellular is not None or wifi is not None:
            from ebbline.handset.agent import HandsetAgent
            from ebbline.uploading.spool.gateway import Gateway
            from ebbline.uploading.spool.links import named_link
            from ebbline.uploading.spool.meter import Meter

            links = [
                named_link(name, cellular=name == cellular) for name in (cellular, wifi) if name is not None
            ]
            steering = Gateway(
                HandsetAgent(handset_policy),
                links,
                meter=Meter(journal, links, renews),
                budget_bytes=budget,
                journal=journal,
                log_path=folder / STATE_FOLDER / "log.csv",
                store=store,
                reporter=reporter,
                logger=logger,
            )
        spooler = Spooler(files, journal, store, steering, settings, logger)
        logger.info("spooling", folder=str(folder), host=store.host, waiting=spooler.batches.files)
        started_s = time.monotonic()
        finished = asyncio.run(_run(spooler, once))
        tally, took = spooler.tally, format_duration(time.monotonic() - started_s)
        late = f", {tally.late:,} late" if tally.late else ""
        click.echo(
            f"sent {_files(tally.files)}, {format_size(tally.size_bytes)}, to {store.host} in {took}{late}"
        )
        if once:
            _check_all_stored(journal, finished=finished, unread=files.unread)


async def _run(spooler: Spooler, once: bool) -> bool:
    import asyncio
    import shutil

    terminal = sys.stderr.isatty()

    def show() -> None:
        """The cursor is left at the line's start, so that a line of the log writes over it."""
        if terminal:
            line = _progress(spooler)[: shutil.get_terminal_size().columns - 1]
            click.echo(f"\x1b[K{line}\r", nl=False, err=True)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, spooler.stop)
    try:
        return await spooler.run(once=once, progress=show)
    finally:
        click.echo("\x1b[K" * terminal, nl=False, err=True)


def _progress(spooler: Spooler) -> str:
    batches = list(spooler.batches)
    line = f"{spooler.tally.files:,} stored, {spooler.batches.files:,} waiting"
    if not batches:
        return line
    line += f", {format_size(sum(batch.remaining_bytes for batch in batches))} to go; "
    for upload, _ in (
        flight for batch in batches if batch.gate.rate_bps for flight in batch.flights.values()
    ):
        return f"{line}{plain(upload.name)} {upload.sent_bytes / max(upload.source.size_bytes, 1):.0%}"
    left_s = min(batch.left_s for batch in batches)
    return line + (f"next due in {format_duration(round(left_s))}" if left_s > 0 else "overdue")


def _check_all_stored(journal: Journal, *, finished: bool, unread: bool) -> None:
    import os

    from ebbline.uploading.spool.journal import REFUSED

    if count := journal.read("SELECT COUNT(*) FROM files WHERE state = ?", REFUSED)[0][0]:
        entries = journal.entries("state = ? LIMIT ?", REFUSED, MAX_NAMED)
        lines = "".join(f"\n  {plain(os.fsdecode(entry.name), 200)}: {entry.reason}" for entry in entries)
        raise EbblineError(f"{_files(count)} set aside:{lines}" + "\n  …" * (count > MAX_NAMED))
    if unread:
        raise EbblineError("a part of the folder could not be read; the log names it")
    if not finished:
        raise EbblineError("stopped before all files were stored; the next run carries on")


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"
