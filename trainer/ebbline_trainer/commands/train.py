"""`ebbline train`."""

import sys
from pathlib import Path

import click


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
@click.option(
    "--seed",
    default=0,
    show_default=True,
    type=click.IntRange(0, 2**31),
    metavar="N",
    help="Seeds the training.",
)
@click.option(
    "--preset",
    default="default",
    type=click.Choice(["default", "paper"]),
    help="paper: the source paper's method.",
)
@click.option("--run-dir", type=Path, metavar="RUN", help="A new folder for checkpoints and learning curves.")
@click.option(
    "--effort",
    default=1.0,
    metavar="X",
    show_default=True,
    help="How long to train, as a multiple of the usual.",
)
@click.option(
    "--each",
    multiple=True,
    metavar="COLUMN",
    help="Train for each cell that COLUMN names; may be repeated. `--each column` takes columns as cells.",
)
@click.option("--ray", "ray_address", metavar="HOST:PORT", help="With --each, use this Ray cluster.")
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
    """Train a policy and export it: .onnx for a cell, .msgpack for a handset.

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
    if ray_address and not each:
        raise click.UsageError("--ray needs --each")
    if each:
        from ebbline_trainer.fleet import train_each

        trained = train_each(
            scenario, output, each=each, ray_address=ray_address, seed=seed, preset=preset, effort=effort
        )
        click.echo(str(trained))
        return

    from ebbline_trainer import runs

    info = runs.train(
        scenario,
        output,
        seed=seed,
        preset=preset,
        run_dir=run_dir,
        effort=effort,
        progress=sys.stderr.isatty(),
    )
    click.echo(f"{info['verdict']}\nWrote {output}: {info['method']}.")
