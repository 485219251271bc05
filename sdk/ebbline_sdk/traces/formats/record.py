"""A server's record."""

import polars as pl

from ebbline.record.files import is_record
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import File, Format
from ebbline_sdk.traces.table import Known, Table


def read(file: File) -> Table:
    from ebbline.record.history import read_backgrounds

    schema = {"time_s": pl.Float64, "background_bps": pl.Float64}
    cells = [
        pl.LazyFrame(dict(zip(schema, columns, strict=True)), schema).with_columns(cell=pl.lit(str(cell)))
        for cell, columns in read_backgrounds(file.path).items()
    ]
    if not cells:
        raise TraceError("the record holds no state of a cell")
    return Table.of(pl.concat(cells), Known(series=["cell"]))


FORMAT = Format("a server's record", lambda file: is_record(file.path), read)
