"""Where a trace is, and how to read it: the keys that scenarios and `ebbline trace` share."""

import numpy as np
from pydantic import Field

from ebbline.units import bps_in, parse_rate
from ebbline_sdk.schema import Duration, File, Section
from ebbline_sdk.traces.trace import Trace


class TraceSource(Section):
    """A column of rates in a file."""

    trace: File
    column: str
    time_column: str
    step: Duration | None = None
    unit: str
    where: dict[str, str] = Field(default_factory=dict)

    def read(self) -> Trace:
        import polars as pl

        table = pl.read_csv(self.trace, try_parse_dates=True, infer_schema_length=None)
        table = table.filter(True, **self.where)
        rows = table.drop_nulls(self.column).sort(self.time_column)
        times = rows[self.time_column]
        time_s = (
            (times.dt.epoch("ms") / 1000 if times.dtype.is_temporal() else times).to_numpy().astype(float)
        )
        rate_bps = rows[self.column].to_numpy() * (bps_in(self.unit) or parse_rate(self.unit))
        return Trace(time_s, rate_bps, float(np.median(np.diff(time_s))), len(table) - len(rows))
