"""`ebbline send`: one file to a store, at the granted pace."""

import sys
import time
from datetime import datetime, timedelta
from datetime import time as time_of_day
from pathlib import Path
from typing import Any

import click

from ebbline.commands.logs import json_logger
from ebbline.commands.options import DURATION
from ebbline.commands.uploads import reporting, upload_options
from ebbline.units import format_duration, format_size


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("url")
@click.option("--within", type=DURATION, help="When the file is due, from now.")
@click.option(
    "--by", metavar="WHEN", help="When it is due by the clock: the next 18:00, or 2030-05-17T18:00."
)
@upload_options
def send(
    file: Path,
    url: str,
    within: float | None,
    by: str | None,
    headers: list[str],
    dscp: int,
    **cell: Any,
) -> None:
    """Upload a file, as fast as the cell has room for.

    URL is http(s):// for a PUT, tus+http(s)://, or s3://BUCKET/KEY with the usual AWS settings. With tus and
    S3, the same command run again carries on where the last one stopped.

    With no server, the file is paced to arrive in time, and with no --cell it goes at once. A failed upload
    is tried again while time remains. The file is only read, and messages show nothing of the URL but its
    host.

    \b
    Examples:
      ebbline send clip.mp4 https://store.example/clip.mp4 --within 30min --cell yard
      ebbline send day.tar s3://clips/camera-1/ --by 06:00 --cell yard
      ebbline send clip.mp4 "$PRESIGNED_URL" --within 2h --cell yard -H 'Content-Type: video/mp4'
    """
    started_s = time.monotonic()
    if by is not None and within is None:
        within = seconds_until(by, datetime.now())
    elif by is not None or within is None:
        raise click.UsageError("say when the file is due, with one of --within and --by")
    logger = json_logger()
    import asyncio

    from ebbline.uploading import sending
    from ebbline.uploading.stores import open_store

    store = open_store(url, headers, dscp=dscp)
    with (
        reporting(logger, within, **cell) as reporter,
        click.progressbar(length=file.stat().st_size, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar,
    ):
        size_bytes = asyncio.run(
            sending.send(
                file,
                store,
                due_s=started_s + within,
                reporter=reporter,
                logger=logger,
                progress=lambda sent_bytes: bar.update(sent_bytes - bar.pos),
            )
        )
    took_s = time.monotonic() - started_s
    late = f", {format_duration(took_s - within)} late" if took_s > within else ""
    click.echo(f"sent {format_size(size_bytes)} to {store.host} in {format_duration(took_s)}{late}")


def seconds_until(when: str, now: datetime) -> float:
    """From `now`, in local time, to a date and time or to the next such time of day."""
    try:
        if ":" in when[:3]:
            clock = time_of_day.fromisoformat(when if when[2] == ":" else f"0{when}")
            days = (datetime.combine(now + timedelta(days), clock) for days in (-1, 0, 1, 2))
            return next(left_s for due in days if (left_s := due.timestamp() - now.timestamp()) > 0)
        if ":" not in when:  # a date alone could mean either end of the day
            raise ValueError
        left_s = datetime.fromisoformat(when).timestamp() - now.timestamp()
    except (ValueError, IndexError, OverflowError):
        raise click.BadParameter(
            f"expected 18:00 or 2030-05-17T18:00, not {when!r}", param_hint="--by"
        ) from None
    if left_s <= 0:
        raise click.BadParameter(f"{when} has passed", param_hint="--by")
    return left_s
