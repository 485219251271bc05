"""The options that several commands share, so that each means the same wherever it appears."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ebbline.errors import UnitError
from ebbline.units import parse_duration, parse_rate, parse_size
from ebbline.wire import DEFAULT_ENDPOINT

Options = Callable[[Any], Any]
"""A decorator that gives a command one option, or several."""

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def together(*options: Options) -> Options:
    """Several options as one decorator, which keeps their order in the help."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def setting(flag: str, *aliases: str, **details: Any) -> Options:
    """An option that may also come from the environment, as `--key-file` does from EBBLINE_KEY_FILE."""
    variable = "EBBLINE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *aliases, envvar=variable, show_default=True, **details)


def _quantity(name: str, parse: Callable[[object], float]) -> Callable[[object], float]:
    def convert(text: object) -> float:
        try:
            return text if isinstance(text, float) else parse(text)
        except UnitError as error:
            raise click.BadParameter(str(error)) from None

    convert.__name__ = name  # click shows it in the help
    return convert


DURATION = _quantity("time", parse_duration)
RATE = _quantity("rate", parse_rate)
SIZE = _quantity("size", parse_size)


def _header_lines(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
    lines = []
    for text in given:
        try:
            lines += Path(text[1:]).read_text("utf-8-sig").splitlines() if text.startswith("@") else [text]
        except (OSError, ValueError) as error:
            raise click.BadParameter(f"cannot read {text[1:]}: {error}") from None
    return [line.strip() for line in lines if line.strip()]


header_option = click.option(
    "-H",
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=_header_lines,
    help="Send this HTTP header, or those in @FILE, which `ps` does not show. May be repeated.",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")

key_options = together(
    setting("--key-file", type=FILE, show_envvar=True, help="This client's NAME.key_secret."),
    setting("--server-key", type=FILE, show_envvar=True, help="The server's server.key."),
)

connection_options = together(
    setting(
        "--endpoint",
        metavar="ENDPOINT",
        default=DEFAULT_ENDPOINT,
        show_envvar=True,
        help="The --bind address of `ebbline serve` or `ebbline shape`.",
    ),
    key_options,
)
