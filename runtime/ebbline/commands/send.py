"""`ebbline send`: one file, by HTTP PUT, at the granted pace."""

import os
import sys
import time
from pathlib import Path

import click

from ebbline.commands.connection import connection_options
from ebbline.commands.logs import json_logger
from ebbline.commands.quantities import DURATION, RATE
from ebbline.errors import EbblineError
from ebbline.units import format_duration, format_size


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("url")
@click.option("--within", type=DURATION, required=True, help="When the file is due, from now.")
@click.option("--cell", metavar="NAME", required=True, help="This device's cell, as its feed names it.")
@click.option("--ue", metavar="NAME", help="This device's name.  [default: the host's]")
@click.option("--link", type=RATE, help="What this device could send.  [default: estimated from progress]")
@click.option("-H", "--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="May be repeated.")
@connection_options()
def send(
    file: Path,
    url: str,
    within: float,
    cell: str,
    ue: str | None,
    link: float | None,
    headers: tuple[str, ...],
    endpoint: str,
    key_file: Path | None,
    server_key: Path | None,
) -> None:
    """Upload a file by HTTP PUT, as fast as the cell has room for.

    With no server, the file is paced to arrive in time. A failed upload is tried again while time remains.
    The file is only read, and messages show nothing of the URL but its host.

    \b
    Examples:
      ebbline send clip.mp4 https://store.example/clip.mp4 --within 30min --cell yard
      ebbline send clip.mp4 "$PRESIGNED_URL" --within 2h --cell yard -H 'Content-Type: video/mp4'
    """
    started_s = time.monotonic()
    logger = json_logger()
    from ebbline import Client, PacedReader
    from ebbline.uploading import sending

    if not file.is_file():
        raise EbblineError(f"{file} is not a regular file, so its size is not known")
    destination = sending.Destination(url, headers)
    due_s, timeout_s = started_s + within, min(max(within / 20, 0.1), 1.0)
    with (
        Client(
            endpoint, timeout_s=timeout_s, key_file=key_file, server_key=server_key, fallback=False
        ) as client,
        file.open("rb") as source,
    ):
        before = os.fstat(source.fileno())
        left_s = due_s - time.monotonic()
        with (
            PacedReader(
                source, client, cell=cell, deadline_s=left_s, ue=ue, link_bps=link, logger=logger
            ) as body,
            click.progressbar(length=before.st_size, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar,
        ):
            sending.send(body, destination, due_s, lambda sent: bar.update(sent - bar.pos), logger)
        after = os.fstat(source.fileno())
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise EbblineError(f"{file} changed while it was being sent, so the copy may be wrong; send it again")
    took_s = time.monotonic() - started_s
    late = f", {format_duration(took_s - within)} late" if took_s > within else ""
    click.echo(f"sent {format_size(before.st_size)} to {destination.host} in {format_duration(took_s)}{late}")
