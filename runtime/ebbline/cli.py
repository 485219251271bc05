"""The `ebbline` program. Each package brings its commands through the `ebbline.commands` entry points.

A command's module imports only click at the top, and the rest once it runs, so `--help` is quick and works
without the extras.
"""

from functools import cached_property
from importlib.metadata import EntryPoint, entry_points

import click

from ebbline import __version__
from ebbline.errors import EbblineError

_EXTRAS = {
    **dict.fromkeys(("h11", "prometheus_client", "google", "websockets"), "site"),
    **dict.fromkeys(("gymnasium", "jinja2", "matplotlib", "polars", "rich", "scipy", "tqdm"), "sdk"),
    **dict.fromkeys(("cloudpickle", "loky"), "sdk"),
    **dict.fromkeys(("torch", "onnx", "onnxscript"), "train"),
    **dict.fromkeys(("inotify_simple", "jeepney"), "spool"),
    "botocore": "s3",
    "ray": "ray",
}


class _Program(click.Group):
    @cached_property
    def _entries(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in entry_points(group="ebbline.commands")}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._entries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._entries[cmd_name].load() if cmd_name in self._entries else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except EbblineError as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            extra = _EXTRAS.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            if ctx.invoked_subcommand in ("demo", "export", "reproduce", "train") and extra != "ray":
                extra = "train"
            raise click.ClickException(
                f"this needs {error.name}, from the extra ebbline[{extra}]. "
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
