"""The options of any command that talks to a server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ebbline.wire import DEFAULT_ENDPOINT

Command = TypeVar("Command", bound=Callable[..., Any])


def connection_options(
    default: str | None = DEFAULT_ENDPOINT, help: str = "Where `ebbline serve` listens."
) -> Callable[[Command], Command]:
    """Give a command `endpoint`, `key_file` and `server_key`.

    With no default, a server is optional, and only `--endpoint` asks for one, not the environment.
    """

    def decorate(command: Command) -> Command:
        for flag, text in (
            ("server-key", "The server's server.key."),
            ("key-file", "This client's NAME.key_secret, for a server that has keys."),
        ):
            command = click.option(
                f"--{flag}",
                type=click.Path(dir_okay=False, path_type=Path),
                envvar=f"EBBLINE_{flag.upper().replace('-', '_')}",
                show_envvar=True,
                help=text,
            )(command)
        return click.option(
            "--endpoint",
            metavar="E",
            default=default,
            show_default=True,
            envvar="EBBLINE_ENDPOINT" if default else None,
            show_envvar=bool(default),
            help=help,
        )(command)

    return decorate
