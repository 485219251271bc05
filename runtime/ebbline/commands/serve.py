"""`ebbline serve`, and what any command that embeds a server shares with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ebbline.commands.logs import json_logger
from ebbline.commands.options import SIZE, setting, together
from ebbline.wire import DEFAULT_ENDPOINT

if TYPE_CHECKING:
    from ebbline.server.server import Server

server_options = together(
    setting(
        "--bind",
        metavar="ENDPOINT",
        default=DEFAULT_ENDPOINT,
        help="Where clients connect: tcp://HOST:PORT or ipc://PATH. A port of * takes a free one.",
    ),
    setting("--keys", metavar="DIR", help="A folder from `ebbline keys`, which other machines need."),
    setting(
        "--cell-policy",
        "--policy",
        metavar="POLICY",
        help="An .onnx file, a folder with one for each cell, module:name, bundled, or a rule: seasonal, "
        "laxity, mdop or none.",
    ),
    setting("--shadow", metavar="POLICY", help="A candidate that is only compared with the policy in use."),
    setting(
        "--record", metavar="FILE", help="Keep what happens, for `ebbline report`, `replay` and `train`."
    ),
    setting("--record-limit", type=SIZE, default="1 GB", help="The most that the record's files take."),
    setting("--state", metavar="DIR", help="What must outlast a restart.  [default: ~/.local/state/ebbline]"),
    setting("--metrics-port", metavar="PORT", type=int, help="Serve Prometheus metrics on 127.0.0.1:PORT."),
    setting(
        "--log-level",
        metavar="LEVEL",
        type=click.Choice(["info", "warning", "error"]),
        default="info",
        help="The least to log: info, warning or error.",
    ),
)
"""The settings that `serving` takes."""


@contextmanager
def serving(log_level: str, record_limit: float, **settings: Any) -> Iterator["Server"]:
    """A server that has the process to itself: it logs as JSON, and SIGTERM and SIGINT call its `stop`."""
    import gc
    import os
    import signal

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core, all idle
    logger = json_logger(log_level)
    from ebbline.files import state_folder
    from ebbline.server.server import Server

    settings["state"] = settings.get("state") or state_folder()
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
@server_options
@setting("--handset-policy", metavar="POLICY", help="A .msgpack file, module:name or bundled.")
@setting("--subscribe", metavar="ENDPOINT", help="Also take a stream of states, on a SUB socket bound here.")
@setting(
    "--publish", metavar="ENDPOINT", help="Give the stream's decisions to all, on a PUB socket bound here."
)
@setting(
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_read_config,
    help='These options in TOML, as in cell_policy = "cell.onnx".',
)
def serve(**settings: Any) -> None:
    """Plan for cells, senders and handsets that ask over ZeroMQ.

    The bundled policies answer unless others are named, and a policy file is reloaded when it is replaced.
    Each option may also come from the environment, as in EBBLINE_CELL_POLICY.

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
