"""srsRAN's JSON metrics, one report after another, read as the live feed reads them."""

import polars as pl

from ebbline.feeds.srsran import cell_loads, report_time_s
from ebbline_sdk.traces.formats.file import JSON, File, Format, marked
from ebbline_sdk.traces.table import Known, Table


def read(file: File) -> Table:
    rows = [(report_time_s(report), *cell) for report in file.json() for cell in cell_loads(report)]
    table = pl.DataFrame(rows, {"time": pl.Float64, "pci": pl.Int64, "ul_brate": pl.Float64}, orient="row")
    # Before 25.10 only a cell's UEs name it. With several cells, an empty report may be any one's.
    named = table["pci"].drop_nulls().unique()
    table = (
        table.drop_nulls("pci") if len(named) > 1 else table.with_columns(pci=pl.lit(named.first(), pl.Int64))
    )
    return Table.of(table, Known(units={"ul_brate": "bit/s"}, column="ul_brate", series=["pci"]))


_KEYS = "ue_list|cell_metrics|rlc_metrics|app_resource_usage|executor_metrics|cu-cp"
FORMAT = Format("srsRAN's JSON metrics", marked(JSON + rf'.*"(?:{_KEYS})"'), read)
