"""`ebbline reproduce`."""

import sys
from pathlib import Path

import click


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="out",
    show_default=True,
    metavar="DIR",
    help="Where the report and the trained policies go.",
)
@click.option("--quick", is_flag=True, help="Train far less than the papers did, to finish in a few minutes.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**31),
    metavar="N",
    default=0,
    show_default=True,
    help="Seeds the training.",
)
def reproduce(output: Path, quick: bool, seed: int) -> None:
    """Run both papers' experiments, and show printed beside obtained values.

    The scenarios are bundled, so no data is needed. Tables and caveats go to standard output, and the report
    adds the charts.

    \b
    Examples:
      ebbline reproduce --quick
      ebbline reproduce --seed 1 -o papers
    """
    from ebbline_trainer.reproduction import REPORT, as_text, run_experiments

    for section in run_experiments(
        output,
        seed=seed,
        quick=quick,
        say=lambda step: click.echo(step, err=True),
        progress=sys.stderr.isatty(),
    ):
        click.echo(f"{as_text(section)}\n")
    click.echo(f"The charts are in {output / REPORT}")
