"""The options with which `evaluate` and `train` run for every cell of a fleet."""

import click

from ebbline.commands.options import together

fleet_options = together(
    click.option(
        "--each",
        metavar="COLUMN",
        multiple=True,
        help="Run for each cell that this column of the trace names. May be repeated. If each cell has a "
        "column of its own, give the word `column`.",
    ),
    click.option("--ray", "ray_address", metavar="HOST:PORT", help="With --each, use this Ray cluster."),
)


def check_fleet(each: tuple[str, ...], ray_address: str | None) -> None:
    if ray_address and not each:
        raise click.UsageError("--ray needs --each, since it spreads a fleet's cells over a cluster")
