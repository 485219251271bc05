"""The report: one HTML file that opens offline.

Each half has a module `ebbline_sdk.<kind>.charts` with

    def charts(comparison: Comparison) -> Iterator[Chart]

which draws from `comparison.detail`. Learning curves are drawn here, from each result's `info`. A chart is
made inside `drawing`, which keeps names from users' files as text:

    colour = colours(comparison.results)
    with drawing("Load", "The first episode.", rows=2) as chart:
        chart.axes[0].plot(hours, load, color=colour[name], label=name)
        chart.legend()
    yield chart

A page of any other content is `write_report(path, title, [Section(...), ...])`.
"""

from ebbline_sdk.report.drawing import Chart, colours, drawing, rate_unit, size_unit, time_unit
from ebbline_sdk.report.export import write_figures, write_tables
from ebbline_sdk.report.page import Section, section_of, write_report
from ebbline_sdk.tables import Table

__all__ = [
    "Chart",
    "Section",
    "Table",
    "colours",
    "drawing",
    "rate_unit",
    "section_of",
    "size_unit",
    "time_unit",
    "write_figures",
    "write_report",
    "write_tables",
]
