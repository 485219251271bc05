"""`ebbline train`."""

import sys
from pathlib import Path
from typing import Any

import click

from ebbline_sdk.commands.fleet import check_fleet, fleet_options
from ebbline_trainer.commands.options import seed_option


@click.command()
@click.argument("scenario")
@click.option(
    "-o",
    "--output",
    required=True,
    type=Path,
    metavar="FILE",
    help="The policy file, or with --each a folder of them.",
)
@seed_option
@click.option(
    "--preset",
    default="default",
    type=click.Choice(["default", "paper"]),
    help="With paper, use the source paper's method.",
)
@click.option("--run-dir", type=Path, metavar="DIR", help="A new folder for checkpoints and learning curves.")
@click.option(
    "--effort",
    default=1.0,
    metavar="X",
    show_default=True,
    help="How long to train, as a multiple of the usual.",
)
@fleet_options
def train(
    scenario: str,
    output: Path,
    seed: int,
    preset: str,
    run_dir: Path | None,
    effort: float,
    each: tuple[str, ...],
    ray_address: str | None,
) -> None:
    """Train a policy for a cell (.onnx) or a handset (.msgpack).

    SCENARIO is a TOML file or the name of a bundled one. The policy is compared with the best rule and the
    bundled policy on validation data, and the file holds the best of them. With --preset paper, it always
    holds the paper's learner.

    \b
    Examples:
      ebbline train demo-cell -o cell.onnx
      ebbline train commute.toml -o handset.msgpack --seed 1 --run-dir runs/commute
      ebbline train fleet.toml --each cell -o policies
    """
    if each and run_dir:
        raise click.UsageError("--run-dir keeps one run, so it cannot go with --each")
    check_fleet(each, ray_address)
    options: dict[str, Any] = {"seed": seed, "preset": preset, "effort": effort}
    if each:
        from ebbline_trainer.fleet import train_each

        click.echo(train_each(scenario, output, each=each, ray_address=ray_address, **options))
    else:
        from ebbline_trainer import runs

        info = runs.train(scenario, output, run_dir=run_dir, progress=sys.stderr.isatty(), **options)
        click.echo(f"{info['verdict']}\nWrote {output}: {info['method']}.")
