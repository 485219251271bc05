"""The files that `evaluate` and `report` can write."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ebbline.commands.connection import Command

if TYPE_CHECKING:
    from ebbline_sdk.report import Section

PAGE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


def check_page(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".htm"):  # so that a slip cannot replace a scenario
        raise click.BadParameter(f"expected a name that ends in .html, not {path}")
    return path


def export_options(command: Command) -> Command:
    """Give a command `figures`, `figure_format` and `tables`."""
    for option in (
        click.option("--tables", type=_FOLDER, metavar="DIR", help="Also write each table there, as CSV."),
        click.option(
            "--figure-format",
            type=click.Choice(["svg", "pdf"]),
            default="svg",
            show_default=True,
            help="For --figures.",
        ),
        click.option("--figures", type=_FOLDER, metavar="DIR", help="Also write each figure there."),
    ):
        command = option(command)
    return command


def write(
    sections: Sequence["Section"],
    page: Path | None,
    figures: Path | None,
    figure_format: str,
    tables: Path | None,
) -> None:
    from ebbline_sdk.report import write_figures, write_report, write_tables

    if page:
        write_report(page, "Ebbline report", sections)
    if figures:
        write_figures(figures, sections, figure_format)
    if tables:
        write_tables(tables, sections)
    for path in filter(None, (page, figures, tables)):
        click.echo(f"Wrote {path}", err=True)
