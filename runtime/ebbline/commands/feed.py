"""`ebbline feed`: a cell's load, from where it is measured to the server."""

from collections.abc import Callable
from contextlib import closing
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ebbline import checks
from ebbline.commands.logs import json_logger
from ebbline.commands.options import DURATION, RATE, connection_options, header_option
from ebbline.terminal import plain
from ebbline.units import bps_in, format_duration, format_rate

if TYPE_CHECKING:
    from ebbline.feeds.reading import NoReading, Reading, Source

MIN_SLOT_S = 0.01

CHECK_SLOTS = 3
"""How many slots `--check` gives a source to connect and report."""


@click.group()
def feed() -> None:
    """Tell the server a cell's load once a slot.

    On each load, the server plans the uploads that devices report. While the source gives no sound reading,
    nothing is sent, and uploads pace themselves to their deadlines.

    \b
    Example:
      ebbline feed interface ogstun --cell yard --capacity 40Mbps --target 32Mbps
    """


def _feeding(open_source: Callable[..., "Source"]) -> Any:
    """Turn a function that opens a source into the body of a command that feeds from it."""

    @click.option("--cell", metavar="NAME", help="The cell's name, as its devices give it.")
    @click.option("--capacity", type=RATE, required=True, help="The most that the cell's uplink can carry.")
    @click.option("--target", type=RATE, required=True, help="The load to stay under.")
    @click.option("--slot", type=DURATION, default="1 s", show_default=True, help="The time between loads.")
    @click.option("--check", is_flag=True, help="Print one reading and stop, sending nothing.")
    @connection_options
    @wraps(open_source)
    def command(
        cell: str | None,
        capacity: float,
        target: float,
        slot: float,
        check: bool,
        endpoint: str,
        key_file: Path | None,
        server_key: Path | None,
        **options: Any,
    ) -> None:
        logger = json_logger()
        from ebbline import Client
        from ebbline.feeds import loop

        if not MIN_SLOT_S <= slot <= 86400:
            raise click.BadParameter("a slot lasts from 10 ms to a day", param_hint="--slot")
        if (cell is None) == (options.get("cell_label") is None):
            either = "either --cell or --cell-label" if "cell_label" in options else "--cell"
            raise click.UsageError(f"name the cell with {either}")
        cell = "*" if cell is None else str(checks.name("--cell", cell))
        with closing(open_source(**options)) as source:
            if check:
                for name, figure in loop.first_figures(source, cell, slot, CHECK_SLOTS).items():
                    click.echo(("" if name == cell else f"{plain(name)}: ") + _told(figure))
                return
            timeout_s = min(max(slot, 0.2), 2.0)
            with Client(
                endpoint, timeout_s=timeout_s, key_file=key_file, server_key=server_key, fallback=False
            ) as client:
                fields = {"cell": cell, "slot_s": slot, "capacity_bps": capacity, "target_bps": target}
                loop.run(source, client, fields, logger)

    return command


def _told(figure: "Reading | NoReading") -> str:
    if isinstance(figure, Exception):
        return f"no load: {figure}"
    window, age = format_duration(round(figure.window_s, 2)), format_duration(round(figure.age_s, 2))
    return f"{format_rate(figure.load_bps)} over {window}, {age} ago"


@feed.command()
@click.argument("url")
@click.argument("query")
@click.option("--unit", metavar="UNIT", required=True, help="The unit of the query's value: B/s, Mbit/s, ...")
@click.option("--cell-label", metavar="LABEL", help="Feed a cell for each series, named by this label.")
@header_option
@_feeding
def prometheus(url: str, query: str, unit: str, cell_label: str | None, headers: list[str]) -> "Source":
    """From a query to Prometheus, or to a store with its API, such as VictoriaMetrics.

    \b
    Example:
      ebbline feed prometheus http://127.0.0.1:9090 --unit B/s \\
        'rate(node_network_receive_bytes_total{device="ogstun"}[30s])' \\
        --cell yard --capacity 40Mbps --target 32Mbps --slot 5s
    """
    from ebbline.feeds.prometheus import Prometheus

    if (unit_bps := bps_in(unit)) is None:
        raise click.BadParameter(f"expected a rate's unit, such as B/s, not {unit!r}", param_hint="--unit")
    return Prometheus(url, query, unit_bps, cell_label=cell_label, headers=checks.headers(headers))


@feed.command()
@click.argument("name", metavar="INTERFACE")
@click.option(
    "--direction",
    type=click.Choice(["rx", "tx"]),
    default="rx",
    show_default=True,
    help="Which direction is the uplink.",
)
@_feeding
def interface(name: str, direction: str) -> "Source":
    """From a Linux interface that carries one cell.

    \b
    Example:
      ebbline feed interface ogstun --cell yard --capacity 40Mbps --target 32Mbps
    """
    from ebbline.feeds.interface import Interface

    return Interface(name, direction)


@feed.command()
@click.argument("address")
@click.option("--pci", metavar="N", type=click.IntRange(0), help="Which cell, if the gNB has several.")
@click.option(
    "--period",
    type=DURATION,
    default="1 s",
    show_default=True,
    help="How often the gNB reports.",
)
@_feeding
def srsran(address: str, pci: int | None, period: float) -> "Source":
    """From an srsRAN Project or OCUDU gNB's JSON metrics. Not yet tried on a live radio.

    \b
    Examples, the first for srsRAN 24.10 or 25.04, and the second for 25.10:
      ebbline feed srsran udp://127.0.0.1:55555 --cell yard --capacity 40Mbps --target 32Mbps
      ebbline feed srsran ws://127.0.0.1:8001 --pci 1 --cell yard --capacity 40Mbps --target 32Mbps
    """
    from ebbline.feeds.srsran import Srsran

    return Srsran(address, period, pci)


@feed.command()
@click.argument("address")
@_feeding
def edgeric(address: str) -> "Source":
    """From EdgeRIC's per-TTI metrics on srsRAN 25.10. Not yet tried on a live radio.

    \b
    Example:
      ebbline feed edgeric ipc:///tmp/metrics_data --cell yard --capacity 40Mbps --target 32Mbps
    """
    from ebbline.feeds.edgeric import EdgeRic

    return EdgeRic(address)
