"""`ebbline trace`, and the options that say how to read one."""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from ebbline.commands.options import json_option, together
from ebbline.units import format_duration, format_rate

if TYPE_CHECKING:
    from pydantic import ValidationError

    from ebbline_sdk.traces import Trace, TraceSource

reading_options = together(
    click.argument("file"),
    click.option("--column", metavar="COLUMN", help="The rates or volumes: a name, or a position from 1."),
    click.option("--unit", metavar="UNIT", help='What 1 in the column stands for: kbit/s, MB, "50 Mbit/s".'),
    click.option("--where", metavar="COLUMN=VALUE", multiple=True, help="Keep these rows. May be repeated."),
    click.option("--merge", is_flag=True, help="Take the rows as one series, whatever other columns say."),
    click.option("--time-column", metavar="COLUMN", help="The times, if no name or dates show them."),
    click.option("--time-unit", metavar="UNIT", help="The unit of times that are numbers: s, ms, min, d."),
    click.option("--step", metavar="TIME", help="The time between rows, in place of a column of times."),
    click.option("--counter/--no-counter", default=None, help="Whether volumes are a running total."),
    click.option("--scrape", metavar="TIME", help="How often a running total is brought up to date."),
    click.option("--events/--no-events", default=None, help="Whether rows are events, to add up by --step."),
    click.option("--percent/--no-percent", default=None, help="Whether values are percentages of the unit."),
    click.option("--sheet", metavar="SHEET", help="A workbook's sheet: a name, or a position from 1."),
    click.option("--member", metavar="NAME", help="A file in a zip archive, or a pattern such as '*.xml'."),
    click.option("--encoding", metavar="NAME", default="utf-8", help="The text's encoding, if not UTF-8."),
    click.option(
        "--separator",
        type=click.Choice([",", ";", "|", "tab", "blanks"]),
        metavar="MARK",
        help="What parts the fields: a comma, a semicolon, |, tab or blanks.",
    ),
    click.option("--header-line", metavar="N", type=int, help="The line that names the columns; 0 if none."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 01/02/03."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, to read 1,234."),
)
"""What `trace_source` takes."""


def trace_source(file: str, where: tuple[str, ...], **keys: Any) -> "TraceSource":
    from pydantic import ValidationError

    from ebbline_sdk.traces import TraceSource

    pairs = [text.partition("=") for text in where]
    wanted = {key.strip(): value for key, equals, value in pairs if equals}
    if len(wanted) < len(pairs):
        raise click.UsageError("--where takes COLUMN=VALUE, once for each column")
    try:
        return TraceSource.model_validate({"trace": file, "where": wanted, **keys})
    except ValidationError as error:
        raise option_fault(error) from None


def option_fault(error: "ValidationError") -> click.UsageError:
    """A fault in a scenario's key, put as one in the option that gave it."""
    from ebbline.faults import faults

    key, reason = faults(error)[0]
    return click.UsageError(f"--{key.replace('_', '-')}: {reason}" if key else reason)


@click.command()
@reading_options
@json_option
def trace(as_json: bool, **keys: Any) -> None:
    """Show how a file of measured rates is read.

    FILE is delimited text, a workbook, Parquet, a server's record, 3GPP's XML of counters, or an export of
    Prometheus, PRTG, sadf, dstat, dool, nmon, iperf, vnstat, rrdtool or srsRAN. It may be in gzip or zip.
    Whatever the file cannot show, such as its unit, is asked for and never guessed.

    \b
    Examples:
      ebbline trace enb_metrics.csv --column ul_brate --unit bit/s
      ebbline trace cells.csv --column load --unit "100 Mbit/s" --where cell=A7
      ebbline trace kpis.xlsx --sheet Data --column "UL volume" --unit MB --json
    """
    read = trace_source(**keys).read()
    if as_json:
        figures = {
            key: getattr(read, key) for key in ("samples", "missing", "step_s", "mean_bps", "duration_s")
        }
        click.echo(json.dumps({**figures, "start_s": read.time_s[0], "notes": read.notes}, indent=2))
    else:
        click.echo(described(read))


def described(read: "Trace") -> str:
    import numpy as np

    from ebbline_sdk.traces.trace import EARLIEST_EPOCH_S

    start_s = float(read.time_s[0])
    dated = EARLIEST_EPOCH_S <= start_s < 1000 * EARLIEST_EPOCH_S
    start = f"{datetime.fromtimestamp(start_s, UTC):%Y-%m-%d %H:%M:%S} UTC" if dated else f"{start_s:.10g} s"
    least, median, high, most = map(format_rate, np.percentile(read.rate_bps, [0, 50, 95, 100]))
    in_gaps = read.unmeasured_s / read.duration_s
    lines = {
        "samples": f"{read.samples:,}",
        "missing": f"{read.missing:,}",
        "step": format_duration(read.step_s),
        "span": f"{format_duration(read.duration_s)} from {start}, {in_gaps:.1%} in gaps",
        "mean": format_rate(read.mean_bps),
        "spread": f"least {least}, median {median}, 95th percentile {high}, most {most}",
    }
    return "\n".join([*(f"{name:<9}{text}" for name, text in lines.items()), *read.notes])
