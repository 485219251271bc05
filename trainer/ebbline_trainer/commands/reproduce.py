"""`ebbline reproduce`."""

import sys
from pathlib import Path

import click

from ebbline_trainer.commands.options import folder_option, seed_option


@click.command()
@folder_option
@click.option("--quick", is_flag=True, help="Train far less than the papers did, to finish in a few minutes.")
@seed_option
def reproduce(output: Path, quick: bool, seed: int) -> None:
    """Repeat the experiments of both source papers.

    Our figures are shown beside theirs. The scenarios are bundled, so no data is needed.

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
