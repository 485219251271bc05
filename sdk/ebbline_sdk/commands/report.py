"""`ebbline report`."""

import json
from pathlib import Path
from typing import Any

import click

from ebbline_sdk.commands.output import PAGE, check_page, export_options, write


@click.command()
@click.argument("record", type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", type=PAGE, callback=check_page, metavar="FILE.html", help="Also write a page."
)
@click.option(
    "--cell", "cells", metavar="NAME", multiple=True, help="Report on this cell only. May be repeated."
)
@export_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
def report(record: Path, output: Path | None, cells: tuple[str, ...], as_json: bool, **exports: Any) -> None:
    """Show what really happened at a site, and whether Ebbline helped.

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
    if output or exports["figures"] or exports["tables"]:
        from ebbline_sdk.record.charts import record_sections

        write(record_sections(found), output, **exports)
