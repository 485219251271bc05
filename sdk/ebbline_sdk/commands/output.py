"""The files that `evaluate` and `report` can write."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ebbline.commands.options import FILE, FOLDER, Options, together

if TYPE_CHECKING:
    from ebbline_sdk.report import Section


def _check_page(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".htm"):  # so that a slip cannot replace a scenario
        raise click.BadParameter(f"expected a name that ends in .html, not {path}")
    return path


def output_options(*aliases: str) -> Options:
    """The options that `write` takes. `aliases` are more names for `--output`."""
    return together(
        click.option(
            "-o",
            "--output",
            *aliases,
            type=FILE,
            callback=_check_page,
            metavar="FILE.html",
            help="Also write a report with charts.",
        ),
        click.option("--figures", type=FOLDER, metavar="DIR", help="Also write each chart there."),
        click.option(
            "--figure-format",
            type=click.Choice(["svg", "pdf"]),
            default="svg",
            show_default=True,
            help="The format of --figures.",
        ),
        click.option("--tables", type=FOLDER, metavar="DIR", help="Also write each table there, as CSV."),
    )


def write(
    make_sections: Callable[[], Sequence["Section"]],
    output: Path | None,
    figures: Path | None,
    figure_format: str,
    tables: Path | None,
) -> None:
    """Write the files that were asked for. Charts are slow, so with no file to write none is made."""
    if not (output or figures or tables):
        return
    from ebbline_sdk.report import write_figures, write_report, write_tables

    sections = make_sections()
    if output:
        write_report(output, "Ebbline report", sections)
    if figures:
        write_figures(figures, sections, figure_format)
    if tables:
        write_tables(tables, sections)
    for path in filter(None, (output, figures, tables)):
        click.echo(f"Wrote {path}", err=True)
