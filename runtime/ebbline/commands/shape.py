"""`ebbline shape`."""

import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ebbline.commands.options import DURATION, RATE
from ebbline.commands.serve import server_options, serving
from ebbline.errors import EbblineError

if TYPE_CHECKING:
    from ebbline.shaping.config import Config

LEAST_TOKEN_CHARS = 16


def _read_config(ctx: click.Context, _: click.Parameter, path: str | None) -> "Config | None":
    if path is None:
        return None
    from ebbline.shaping.config import Config

    config = Config(Path(path))
    ctx.default_map = config.options
    return config


@click.command()
@click.argument("interface")
@click.argument("more_stores", metavar="", nargs=-1)
@click.option("--cell", metavar="NAME", help="A name for the cell. For several, use --config.")
@click.option("--capacity", type=RATE, help="The most that the cell's uplink can carry.")
@click.option("--target", type=RATE, help="The load to stay under.")
@click.option(
    "--store",
    "stores",
    metavar="ADDRESS[/PREFIX][:PORT]",
    multiple=True,
    help="Where uploads go. May be repeated.",
)
@click.option("--listen", metavar="HOST:PORT", help="Where devices declare their uploads, over HTTP.")
@click.option(
    "--token-file", metavar="FILE", help="Holds the token that lets an operator declare for any address."
)
@click.option(
    "--slot", type=DURATION, default="1 s", show_default=True, help="The time between plans: 0.1 to 10 s."
)
@click.option("--dry-run", is_flag=True, help="Print the rules as tc commands, and set nothing.")
@server_options
@click.option(
    "--config",
    metavar="FILE",
    is_eager=True,
    callback=_read_config,
    help="Cells, devices and these options, in TOML.",
)
def shape(
    interface: str,
    more_stores: tuple[str, ...],
    cell: str | None,
    capacity: float | None,
    target: float | None,
    stores: tuple[str, ...],
    listen: str | None,
    token_file: str | None,
    slot: float,
    dry_run: bool,
    config: "Config | None",
    **settings: Any,
) -> None:
    """Hold uploads while the cell is busy, and keep deadlines.

    It shapes what arrives on INTERFACE for the stores. All else is background, and is never held. Uploads
    take the room that the background leaves under the target, the most urgent first, and go above it only when
    a deadline needs that. It runs on Linux as root, and removes its rules when it ends.

    \b
    Examples:
      ebbline shape ogstun --cell yard --capacity 20Mbps --target 16Mbps \\
          --store 192.0.2.10:443 --listen 10.45.0.1:8470
      curl http://10.45.0.1:8470/uploads -d '{"remaining_bytes": 5000000, "deadline_s": 120}'
      ebbline shape ogstun --config site.toml --dry-run
    """
    if sys.platform != "linux":
        raise EbblineError("shaping needs Linux")
    if not (cell is None) == (capacity is None) == (target is None):
        raise click.UsageError("--cell, --capacity and --target go together")
    if more_stores and not stores:
        raise click.UsageError(f"there can be only one interface; put --store before {more_stores[0]}")
    if not 0.1 <= slot <= 10:
        raise click.BadParameter("it must be from 0.1 to 10 s", param_hint="--slot")
    from ebbline import checks
    from ebbline.shaping import layout, loop
    from ebbline.shaping.config import Config

    config = config or Config()
    cells = list(config.cells)
    if cell is not None and capacity is not None and target is not None:
        cells.append(layout.Cell(str(checks.name("--cell", cell)), capacity, target))
    try:
        parsed = [layout.parse_store(text) for text in stores + more_stores]
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--store") from None
    site = layout.Layout(cells, parsed, config.usual)
    token = None if token_file is None else _token(Path(token_file))
    setup = loop.Setup(interface, site, slot, listen, token, settings["state"], config.open5gs)
    if dry_run:
        click.echo("\n".join(loop.commands(setup, settings["bind"])))
        return
    if click.get_current_context().get_parameter_source("bind") is ParameterSource.DEFAULT:
        settings["bind"] = _unless_taken(settings["bind"])
    with serving(**settings) as server:
        loop.run(setup, server)


def _token(path: Path) -> bytes:
    try:
        token = path.read_text("utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise EbblineError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    if len(token) < LEAST_TOKEN_CHARS or len(token.split()) > 1:
        raise EbblineError(
            f"{path} must hold one word of at least 16 characters, as from `openssl rand -hex 16`"
        )
    return token.encode()


def _unless_taken(endpoint: str) -> str:
    """A server or another interface's shaper may have the usual port. That is no reason not to shape."""
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    try:
        socket.create_server((host, int(port))).close()
    except OSError:
        return f"tcp://{host}:*"
    return endpoint
