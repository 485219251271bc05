"""`ebbline status`."""

import json
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ebbline.commands.options import connection_options, json_option
from ebbline.errors import EbblineError
from ebbline.terminal import plain, table
from ebbline.units import format_duration, format_rate, format_size

if TYPE_CHECKING:
    from ebbline.client.client import Client

Status = dict[str, Any]

SHOWN = 20
"""Lines of each table, unless all are asked for."""

_PATIENCE_S, _WATCH_S = 3.0, 1.0
_LEVELS = {0: "forced", 4: "held"}


@click.command()
@click.argument("spool", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@connection_options
@click.option(
    "--all", "show_all", is_flag=True, help=f"List every cell and upload, not only the first {SHOWN}."
)
@click.option("--watch", is_flag=True, help="Show it again each second; as JSON, a line each time.")
@json_option
def status(
    spool: Path | None,
    endpoint: str,
    key_file: Path | None,
    server_key: Path | None,
    show_all: bool,
    watch: bool,
    as_json: bool,
) -> None:
    """Show cells, and the uploads that wait in them.

    A server that has keys answers only an operator's. With DIR, show the files of a folder that
    `ebbline spool` sends from.

    \b
    Examples:
      ebbline status
      ebbline status /var/spool/clips
      ebbline status --watch --endpoint tcp://core:5560 --key-file me.key_secret --server-key server.key
    """
    most = None if show_all or as_json else SHOWN
    with ExitStack() as stack:
        ask: Callable[[], Status]
        if spool:
            ask, lines = partial(_ask_spool, spool), _spool
        else:
            from ebbline.client.client import Client

            client = Client(
                endpoint, timeout_s=_PATIENCE_S, key_file=key_file, server_key=server_key, fallback=False
            )
            ask, lines = partial(_ask_server, stack.enter_context(client), most), _site

        def text() -> str:
            return (
                json.dumps(ask(), indent=None if watch else 2) if as_json else "\n".join(lines(ask(), most))
            )

        if watch:
            _watch(text, on_screen=sys.stdout.isatty() and not as_json)
        else:
            click.echo(text())


def _ask_server(client: "Client", most: int | None) -> Status:
    reply = client.request({"type": "status", "most": most})
    return {key: value for key, value in reply.items() if key not in ("v", "type")}


def _ask_spool(folder: Path) -> Status:
    """The files that are not stored yet, those that the store refused first."""
    from ebbline.uploading.spool.journal import spooled_files

    files, now_s = spooled_files(folder), time.time()
    states = Counter(file.state for file in files)
    unsent = sorted(
        (file for file in files if file.state != "stored"), key=lambda file: file.state != "refused"
    )
    return {
        "files": [file._asdict() | {"deadline_s": file.due_s - now_s} for file in unsent],
        "waiting": len(unsent) - states["refused"],
        "late": sum(file.due_s <= now_s for file in unsent if file.state != "refused"),
        "refused": states["refused"],
    }


def _watch(text: Callable[[], str], on_screen: bool) -> None:
    """Once it has begun, it outlasts a server that restarts."""
    shown = text()
    with suppress(KeyboardInterrupt):
        while True:
            if on_screen:
                columns, rows = shutil.get_terminal_size()
                shown = "\n".join(line[:columns] for line in shown.splitlines()[: rows - 1])
                click.clear()
            if shown:
                click.echo(shown)
            time.sleep(_WATCH_S)
            try:
                shown = text()
            except EbblineError as error:
                shown = str(error) if on_screen else ""
                click.echo(f"Error: {error}", err=True)


def _site(found: Status, most: int | None) -> Iterator[str]:
    cells = sorted(found["cells"], key=lambda cell: (cell["fed"], -cell["at_risk"], -cell["waiting"]))
    heads: tuple[str, ...]
    if cells:
        heads = ("CELL", "LOAD", "TARGET", "AGE", "WAITING", "BACKLOG", "")
        yield from table(heads, [_cell(cell) for cell in cells[:most]], right=heads[1:-1])
        yield from _more(len(cells) - len(cells[:most]), "cells")
    else:
        yield "No cell has sent a load yet."
    if uploads := found["uploads"]:
        yield ""
        heads = ("CELL", "DEVICE", "UPLOAD", "SENT", "LEFT", "DUE", "LEVEL", "RATE", "")
        yield from table(heads, [_upload(upload) for upload in uploads], right=heads[3:-1])
        yield from _more(found["waiting"] - len(uploads), "uploads")
    ended = found["ended"]
    yield ""
    yield (
        f"{found['waiting']:,} waiting, {found['at_risk']:,} at risk. Since the start: "
        f"{ended['in_time']:,} in time, {ended['late']:,} late, {ended['abandoned']:,} abandoned."
    )


def _spool(found: Status, most: int | None) -> Iterator[str]:
    if files := found["files"][:most]:
        heads = ("FILE", "SENT", "LEFT", "DUE", "PRIORITY", "STATE", "")
        yield from table(heads, [_file(file) for file in files], right=heads[1:-2])
        yield from _more(len(found["files"]) - len(files), "files")
        yield ""
    yield f"{found['waiting']:,} waiting, {found['late']:,} of them late; {found['refused']:,} refused."


def _file(file: Status) -> list[str]:
    progress = _progress(file["size_bytes"], file["size_bytes"] - file["sent_bytes"], file["deadline_s"])
    return [
        plain(file["name"]),
        *progress,
        str(file["priority"]),
        plain(file["state"]),
        plain(file["reason"], 100),
    ]


def _cell(cell: Status) -> list[str]:
    queue = f"{cell['waiting']:,}", format_size(cell["backlog_bytes"])
    if cell["load_bps"] is None:
        return [plain(cell["cell"]), "-", "-", "-", *queue, "no load has come"]
    rates = format_rate(cell["load_bps"]), format_rate(cell["target_bps"])
    note = "over target" if cell["over_target"] else ""
    if not cell["fed"]:
        note = "its feed has stopped"
    return [plain(cell["cell"]), *rates, _span(cell["load_age_s"]), *queue, note]


def _upload(upload: Status) -> list[str]:
    risk = "at risk" if upload["at_risk"] else ""
    return [
        *(plain(upload[key]) for key in ("cell", "device", "content")),
        *_progress(upload["size_bytes"], upload["remaining_bytes"], upload["deadline_s"]),
        _LEVELS.get(upload["qos"], str(upload["qos"])),
        format_rate(upload["rate_bps"]),
        "late" if upload["deadline_s"] <= 0 else risk,
    ]


def _progress(size_bytes: float, left_bytes: float, deadline_s: float) -> tuple[str, str, str]:
    sent = int(100 * (1 - left_bytes / size_bytes)) if size_bytes else 0
    due = f"in {_span(deadline_s)}" if deadline_s > 0 else f"{_span(-deadline_s)} ago"
    return f"{sent}%", format_size(left_bytes), due


def _span(time_s: float) -> str:
    amount, unit = format_duration(time_s).split()
    return f"{float(amount):.1f} {unit}" if float(amount) < 10 else f"{float(amount):.0f} {unit}"


def _more(count: int, things: str) -> Iterator[str]:
    if count:
        yield f"… and {count:,} more {things}"
