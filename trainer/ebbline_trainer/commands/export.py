"""`ebbline export`."""

from pathlib import Path

import click


@click.command()
@click.argument("run", metavar="DIR", type=Path)
@click.option(
    "-o", "--output", required=True, type=Path, metavar="FILE", help="The policy file: .onnx or .msgpack."
)
def export(run: Path, output: Path) -> None:
    """Write a policy file from a training's last checkpoint.

    DIR is a folder that `ebbline train --run-dir` made.

    \b
    Example:
      ebbline export runs/site -o cell.onnx
    """
    from ebbline_trainer import runs

    info = runs.export(run, output)
    click.echo(f"{info['verdict']}\nWrote {output}: {info['method']}.")
