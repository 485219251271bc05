"""`ebbline serve`, and what any command that embeds a server shares with it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ebbline.commands.connection import Command
from ebbline.commands.logs import json_logger
from ebbline.commands.quantities import SIZE
from ebbline.wire import DEFAULT_ENDPOINT

if TYPE_CHECKING:
    from ebbline.server.server import Server


def _setting(flag: str, metavar: str | None, text: str, **more: Any) -> Callable[[Any], Any]:
    variable = f"EBBLINE_{flag.upper().replace('-', '_')}"
    return click.option(f"--{flag}", metavar=metavar, envvar=variable, show_default=True, help=text, **more)


def server_options() -> Callable[[Command], Command]:
    """Give a command the settings that `serving` takes."""
    levels = click.Choice(["info", "warning", "error"])
    options = [
        _setting(
            "bind",
            "E",
            "tcp://HOST:PORT or ipc://PATH. A port of * takes a free one.",
            default=DEFAULT_ENDPOINT,
        ),
        _setting(
            "cell-policy",
            "FILE",
            "An .onnx file, a folder with one for each cell, module:name, or seasonal, laxity, mdop or none.",
        ),
        _setting(
            "keys", "DIR", "A folder from `ebbline keys`. Any address but this machine's own needs one."
        ),
        _setting(
            "shadow",
            "FILE",
            "A candidate file, rule or module:name. Its differences from the live one are counted.",
        ),
        _setting("record", "FILE", "Keep what happens, for `ebbline report`, `replay` and training."),
        _setting(
            "record-limit", None, "The most that the record's files take together.", type=SIZE, default="1 GB"
        ),
        _setting(
            "state",
            "DIR",
            "Where each cell's usual day and week are kept. By default, ~/.local/state/ebbline.",
        ),
        _setting("metrics-port", "PORT", "Serve Prometheus metrics on 127.0.0.1:PORT.", type=int),
        _setting("log-level", None, "The least to log.", type=levels, default="info"),
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@contextmanager
def serving(log_level: str, record_limit: float, **settings: Any) -> Iterator["Server"]:
    """A server that has the process to itself: it logs as JSON, and SIGTERM and SIGINT call its `stop`."""
    import gc
    import os
    import signal

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core, all idle
    logger = json_logger(log_level)
    from ebbline.server.server import Server
    from ebbline.server.state import usual_folder

    settings["state"] = settings.get("state") or usual_folder()
    _allow_many_connections()
    with Server(record_limit_bytes=record_limit, logger=logger, **settings) as server:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: server.stop())
        gc.freeze()  # or each full collection walks every imported module, while requests wait
        yield server
    logger.info("stopped")


def _read_config(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
    if path is not None:
        from ebbline.server.settings import read_settings

        ctx.default_map = read_settings(Path(path))


@click.command()
@server_options()
@_setting("handset-policy", "FILE", "A .msgpack file, or module:name.")
@_setting("subscribe", "E", "Also take a stream of states, on a SUB socket bound here.")
@_setting("publish", "E", "Give the stream's decisions to all, on a PUB socket bound here.")
@_setting("config", "FILE", "Settings in TOML.", is_eager=True, expose_value=False, callback=_read_config)
def serve(**settings: Any) -> None:
    """Answer cells, devices and handsets on ZeroMQ.

    The bundled policies answer unless others are named, and a policy file is reloaded when it is replaced.
    The endpoint is printed once it listens, and logs go to standard error as JSON. Each option may also come
    from the environment, as in EBBLINE_CELL_POLICY, or from the --config file, as in cell_policy =
    "cell.onnx". Options win over both, and the environment over the file.

    \b
    Examples:
      ebbline serve
      ebbline serve --cell-policy cell.onnx --record site.rec --metrics-port 9560
      ebbline serve --cell-policy laxity --shadow cell.onnx
      ebbline serve --bind tcp://0.0.0.0:5560 --keys keys/
    """
    with serving(**settings) as server:
        click.echo(server.endpoint)
        server.run()


def _allow_many_connections() -> None:
    """Each device keeps a connection, and a process usually starts with room for 1,024, or 256 on macOS."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 2**20)  # macOS says no limit, but has that
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
