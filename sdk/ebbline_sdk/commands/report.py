"""`ebbline report`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ebbline.commands.options import json_option
from ebbline_sdk.commands.output import output_options, write

if TYPE_CHECKING:
    from ebbline_sdk.record.site import SiteReport
    from ebbline_sdk.report import Section


@click.command()
@click.argument("record", type=click.Path(path_type=Path))
@click.option(
    "--cell", "cells", metavar="NAME", multiple=True, help="Report on this cell only. May be repeated."
)
@output_options()
@json_option
def report(record: Path, cells: tuple[str, ...], as_json: bool, **outputs: Any) -> None:
    """Show what happened at a site, and whether Ebbline helped.

    RECORD is the file of `ebbline serve --record` or `ebbline shape --record`, which may still be running.
    The real load and lateness stand beside a simulation of the same uploads with no control.

    \b
    Examples:
      ebbline report site.rec -o site.html
      ebbline report site.rec --cell north --tables out
    """
    from ebbline_sdk.record.site import SiteReport

    found = SiteReport(record, cells)
    click.echo(json.dumps(found.to_json(), indent=2) if as_json else str(found))
    write(lambda: _sections(found), **outputs)


def _sections(found: "SiteReport") -> list["Section"]:
    from ebbline_sdk.record.charts import record_sections

    return record_sections(found)
