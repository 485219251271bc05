"""nmon's recordings, as their section `NET`. Its KB is 1,024 bytes."""

import polars as pl

from ebbline_sdk.traces.formats.file import File, Format, marked
from ebbline_sdk.traces.table import Known, Table


def read(file: File) -> Table:
    names: list[str] = []
    rows, stamp = [], None
    for line in file.lines():
        match line.rstrip(",").split(","):
            case ["ZZZZ", _, clock, date, *_]:
                stamp = f"{date} {clock}"
            case ["NET", title, *columns] if title.startswith("Network"):
                names = columns
            case ["NET", _, *values]:
                rows.append({"time": stamp, **dict(zip(names, values, strict=False))})
    table = pl.DataFrame(rows, dict.fromkeys(["time", *names], pl.String))
    return Table.of(table, Known(units=dict.fromkeys(names, "KiB/s")))


FORMAT = Format("nmon's recording", marked(r"(?m)^AAA,progname,"), read)
