"""What `send` and `spool` share: the options that name a store's headers and a cell, and their use."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ebbline.commands.options import RATE, connection_options, header_option, together

if TYPE_CHECKING:
    from ebbline.log import Logger
    from ebbline.uploading.reports import Reporter

upload_options = together(
    header_option,
    click.option(
        "--dscp",
        type=click.IntRange(0, 63),
        metavar="N",
        default=0,
        help="Mark the packets with this class: 1 is lower effort, and 8 is CS1.",
    ),
    click.option("--cell", metavar="NAME", help="Follow the server's grants for this cell."),
    click.option("--device", "--ue", "ue", metavar="NAME", help="This device's name.  [default: the host's]"),
    click.option(
        "--link", type=RATE, help="What this device could send.  [default: estimated from progress]"
    ),
    connection_options,
)
"""`headers` and `dscp`, and the options that `reporting` takes."""


@contextmanager
def reporting(
    logger: Logger,
    within_s: float,
    *,
    cell: str | None,
    ue: str | None,
    link: float | None,
    endpoint: str,
    key_file: Path | None,
    server_key: Path | None,
) -> Iterator[Reporter | None]:
    """A reporter to the cell, if one is named."""
    if cell is None:
        yield None
        return
    from ebbline.client.client import Client
    from ebbline.uploading.reports import Reporter

    timeout_s = min(max(within_s / 10, 0.1), 4.0)
    with Client(
        endpoint, timeout_s=timeout_s, key_file=key_file, server_key=server_key, fallback=False
    ) as client:
        yield Reporter(client, cell=cell, ue=ue, link_bps=link, logger=logger)
