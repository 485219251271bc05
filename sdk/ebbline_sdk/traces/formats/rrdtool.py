"""rrdtool's `xport`, `fetch` and `dump`. A database keeps no units, and each time ends its step."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import JSON, XML, File, Format, marked, refused
from ebbline_sdk.traces.table import Known, Table

_FETCHED = r"\A[ \t]+\S[^\n]*\n\s*\n *\d{9,10}: "


def read_json(file: File) -> Table:
    (report,) = file.json()
    meta = report["meta"]
    return Table.of(_exported(meta["legend"], report["data"], meta["start"], meta["step"]), Known(series=[]))


def read_xml(file: File) -> Table:
    elements = list(_elements(file))
    legend = [text for tag, text, _ in elements if tag == "entry"]
    meta = {tag: int(text) for tag, text, _ in elements if tag in ("start", "step")}
    return Table.of(_exported(legend, elements[-1][2], meta["start"], meta["step"]), Known(series=[]))


def read_fetched(file: File) -> Table:
    legend, *rows = (line.replace(": ", " ").split() for line in file.lines() if line.strip())
    return Table.of(_exported(legend, rows, 0, int(rows[1][0]) - int(rows[0][0])), Known(series=[]))


def read_dump(file: File) -> Table:
    """The archives of averages, the finest first."""
    legend, archives, latest = [], [], {}
    for tag, text, rows in _elements(file):
        if tag == "name":
            legend.append(text)
        elif tag in ("step", "lastupdate", "cf", "pdp_per_row"):
            latest[tag] = text
        elif tag == "rra":
            step_s = int(latest["step"]) * int(latest["pdp_per_row"])
            first_s = (int(latest["lastupdate"]) // step_s - len(rows) + 1) * step_s
            if latest["cf"] == "AVERAGE":
                archives.append(_exported(legend, rows, first_s, step_s).with_columns(step_s=step_s))
            rows.clear()
    if not archives:
        raise TraceError("it has no archive of averages")
    table = pl.concat(archives).unique(["step_s", "time"], maintain_order=True)
    return Table.of(table, Known(series=["step_s"], where={"step_s": str(table["step_s"].min())}))


def _elements(file: File) -> Iterator[tuple[str, str, list[list[str]]]]:
    """The tag and text of each element that is not part of a row, with the rows so far."""
    rows, row = [], []
    for tag, _, text in file.xml():
        if tag.rstrip("0123456789") in ("t", "v"):
            row.append(text)
        elif tag == "row":
            rows.append(row)
            row = []
        else:
            yield tag, text, rows


def _exported(legend: list[str], rows: Sequence[list[Any]], first_s: int, step_s: int) -> pl.DataFrame:
    """Rows of a value for each entry of the legend, which may have their time before them."""
    names = [name.strip() for name in legend]
    names = [
        name if name and ["time", *names].count(name) == 1 else f"v{at}" for at, name in enumerate(names)
    ]
    timed = (row if len(row) > len(names) else [first_s + at * step_s, *row] for at, row in enumerate(rows))
    numbers = [
        [float(str(cell).replace(",", ".")) if cell is not None else None for cell in row] for row in timed
    ]
    table = pl.DataFrame(numbers, dict.fromkeys(["time", *names], pl.Float64), orient="row")
    return table.with_columns(pl.col("time") - step_s)


FORMATS = [
    Format("the JSON of `rrdtool xport`", marked(JSON + r'.*"meta"\s*:\s*\{[^{}]*"legend"'), read_json),
    Format("the XML of `rrdtool xport`", marked(XML + r"(?:.*<)?xport>"), read_xml),
    Format("the XML of `rrdtool dump`", marked(XML + r"(?:.*<)?rrd>"), read_dump),
    Format("the text of `rrdtool fetch`", marked(_FETCHED), read_fetched),
    refused("rrdtool 1.4's answer, which is not JSON", marked(r"\A\{ about: "), "export it without --json"),
    refused("a round-robin database", marked(r"\ARRD\0"), "export it with `rrdtool dump` or `rrdtool xport`"),
]
