"""`ebbline init`."""

import shlex
from pathlib import Path
from typing import Any

import click

from ebbline.commands.options import FILE
from ebbline_sdk.commands.trace import described, option_fault, reading_options, trace_source


@click.command()
@reading_options
@click.option(
    "--capacity", metavar="RATE", help="What the cell can carry.  [default: from the unit, or twice the peak]"
)
@click.option(
    "--target",
    metavar="RATE",
    help='The load to stay under: a rate, "1.2 x mean", or a percentile.  [default: p80]',
)
@click.option(
    "--cellular", metavar="COLUMN", help="For a device's scenario, the column of its cellular rate."
)
@click.option("--wifi", metavar="COLUMN", help="For a device's scenario, the column of its Wi-Fi rate.")
@click.option(
    "-o",
    "--output",
    type=FILE,
    default="scenario.toml",
    show_default=True,
    help="The scenario to write. It must not exist yet.",
)
@click.option(
    "--force", is_flag=True, help="Accept a trace that is nearly all gaps, or far over the capacity."
)
def init(
    capacity: str | None,
    target: str | None,
    cellular: str | None,
    wifi: str | None,
    output: Path,
    force: bool,
    **keys: Any,
) -> None:
    """Write a scenario from a cell's load or a device's links.

    FILE and its options are those of `ebbline trace`. The log of `ebbline spool` needs no options.

    \b
    Examples:
      ebbline init cells.csv --column load --unit "100 Mbit/s" --where cell=A7
      ebbline init uplink.json --capacity "50 Mbit/s" --target "20 Mbit/s" -o site.toml
      ebbline init links.csv --cellular lte --wifi wlan --unit Mbit/s
    """
    import tomllib

    from pydantic import ValidationError

    from ebbline.files import write_atomically
    from ebbline.record.files import is_record
    from ebbline_sdk.cell.scenario import CellScenario
    from ebbline_sdk.cell.starter import check_plausible, starter
    from ebbline_sdk.handset import starter as handset
    from ebbline_sdk.record.starter import record_starter

    if output.exists():
        raise click.ClickException(f"{output} exists already; choose another name with -o")
    source = trace_source(**keys)
    evaluate = ["ebbline", "evaluate", str(output), "-o", "report.html"]
    if device := handset.starter(source, cellular, wifi, output.parent):
        write_atomically(output, device.encode(errors="replace"))
        click.echo(f"Wrote {output}. Check its prices, and see a first report with\n  {shlex.join(evaluate)}")
        return
    trace = source.read()
    real = is_record(source.trace) and record_starter(
        source.trace, output.parent, source.where, capacity, target
    )
    text = real or starter(source, trace, output.parent, capacity, target)
    try:
        scenario = CellScenario.model_validate({"name": output.stem, **tomllib.loads(text)})
        data = text.encode()
    except ValidationError as error:
        raise option_fault(error) from None
    except UnicodeEncodeError:
        raise click.ClickException("a scenario is UTF-8, and the file's name or an option is not") from None
    if not force:
        check_plausible(trace, scenario.with_trace(trace).capacity_bps)
    write_atomically(output, data)
    click.echo(described(trace))
    uploads = "are the record's own:" if real else "are examples: edit them, or"
    click.echo(f"\nWrote {output}. Its uploads {uploads} see a first report with")
    click.echo(f"  {shlex.join(evaluate)}")
    if each := [word for column in source.where if not real for word in ("--each", column)]:
        click.echo(f"To rank every cell of the file:\n  {shlex.join(evaluate + each)}")
