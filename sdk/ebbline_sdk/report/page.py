"""The page itself. It holds its pictures, runs no script and asks the network for nothing."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

import jinja2

from ebbline import __version__
from ebbline.files import StrPath, write_atomically
from ebbline_sdk.comparison import Comparison
from ebbline_sdk.report.curves import learning_curves
from ebbline_sdk.report.drawing import Chart
from ebbline_sdk.tables import Table


@dataclass(frozen=True)
class Section:
    """One part of a report: the answer in words, then its evidence in the order given, then notes."""

    title: str
    answer: str = ""
    content: Sequence[Table | Chart] = ()
    notes: Sequence[str] = ()


def section_of(comparison: Comparison) -> Section:
    """The headline, the main table, the charts of the comparison's kind, the other tables and the learning curves."""
    main, *others = comparison.tables()
    charts = import_module(f"ebbline_sdk.{comparison.kind}.charts").charts(comparison)
    content = [main, *charts, *others, *learning_curves(comparison)]
    if comparison.headline:
        content.insert(0, comparison.headline.table())
    title = f"{comparison.kind.capitalize()}: {comparison.scenario}"
    return Section(title, comparison.answer, content, comparison.notes)


def write_report(path: StrPath, title: str, sections: Sequence[Section | Comparison]) -> None:
    """Write the page, atomically. All text is escaped, so no caller need do so."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ebbline_sdk.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.tests["chart"] = lambda item: isinstance(item, Chart)
    page = templates.get_template("page.html").render(
        title=title,
        version=__version__,
        sections=[part if isinstance(part, Section) else section_of(part) for part in sections],
    )
    write_atomically(path, page.encode(errors="backslashreplace"))
