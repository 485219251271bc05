"""The `ebbline` program. Each package brings its commands through the `ebbline.commands` entry points.

A command's module imports only click at the top, and the rest once it runs, so `--help` is quick and works
without the extras.
"""

import os
import sys
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points

import click

from ebbline import __version__
from ebbline.errors import EbblineError

_EXTRAS = {"ebbline": "site", "ebbline_sdk": "sdk", "ebbline_trainer": "train"}
"""For each package, the extra that brings what its commands need."""

_OWN_EXTRAS = {"botocore": "s3", "inotify_simple": "spool", "jeepney": "spool", "ray": "ray"}
"""The libraries that have a smaller extra, or one of their own."""


class _Program(click.Group):
    @cached_property
    def _entries(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in entry_points(group="ebbline.commands")}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._entries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._entries[cmd_name].load() if cmd_name in self._entries else None

    def invoke(self, ctx: click.Context) -> object:
        sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: PTH123, SIM115 - it is None if it was closed
        try:
            return super().invoke(ctx)
        except EbblineError as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            library, command = (error.name or "").partition(".")[0], ctx.invoked_subcommand
            if command is None or not library or library in _EXTRAS or library in sys.stdlib_module_names:
                raise
            extra = _OWN_EXTRAS.get(library) or _EXTRAS.get(self._entries[command].module.partition(".")[0])
            if extra is None:  # another project's command
                raise
            raise click.ClickException(
                f"this needs {library}, which comes with ebbline[{extra}]. "
                f'In the project\'s folder, run: pip install ".[{extra}]"'
            ) from None


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ebbline")
def main() -> None:
    """Move delay-tolerant traffic to where there is room: a cell's quiet moments, or Wi-Fi.

    A RATE, SIZE or TIME has a unit, as in 40Mbps, 30GB or 30min.

    \b
    Examples:
      ebbline shape ogstun --config site.toml      # at a site
      ebbline spool clips/ s3://clips --within 1h  # on a device
      ebbline serve                                # for your own daemon
      ebbline evaluate demo-cell                   # in simulation
    """
