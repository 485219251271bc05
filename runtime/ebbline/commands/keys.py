"""`ebbline keys`."""

from pathlib import Path

import click

from ebbline.commands.options import FOLDER


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.argument("clients", nargs=-1, metavar="[NAME]...")
@click.option(
    "--role",
    type=click.Choice(["device", "operator"]),
    help="What these clients may do. It also changes the role of one that has a key.  [default: device]",
)
def keys(folder: Path, clients: tuple[str, ...], role: str | None) -> None:
    """Make the keys that let other machines reach a server.

    Each NAME is a client: give it its NAME.key_secret and a copy of server.key. Run this again to add clients,
    and delete DIR/clients/NAME.key to shut one out. A running server follows both within a second.

    A device may report its own uploads, and nothing else. A feed, a daemon and `ebbline status` need an
    operator's key.

    \b
    Examples:
      ebbline keys keys/ camera-1 camera-2
      ebbline keys keys/ feed --role operator
      ebbline serve --bind tcp://0.0.0.0:5560 --keys keys/
    """
    from ebbline.wire.keys import make_keys

    written = make_keys(folder, clients, role)
    for path in written:
        click.echo(path)
    if not written:
        click.echo(f"{folder} already has the server's keys; name a client to add one.", err=True)
