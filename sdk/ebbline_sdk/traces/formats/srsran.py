"""srsRAN's JSON metrics, one report after another, read as the live feed reads them."""

import polars as pl

from ebbline.feeds.srsran import cell_loads, report_time_s
from ebbline_sdk.traces.formats.file import JSON, File, Format, marked, refused
from ebbline_sdk.traces.table import Known, Table


def read(file: File) -> Table:
    rows = [(report_time_s(report), *cell) for report in file.json() for cell in cell_loads(report)]
    table = pl.DataFrame(rows, {"time": pl.Float64, "pci": pl.Int64, "ul_brate": pl.Float64}, orient="row")
    table = table.drop_nulls("time").sort("time")
    unnamed = table.filter(pl.col("pci").is_null())
    cells = [_with_idle(cell, unnamed) for cell in table.drop_nulls("pci").partition_by("pci")]
    known = Known(units={"ul_brate": "bit/s"}, column="ul_brate", series=["pci"])
    return Table.of(pl.concat(cells or [unnamed]), known)


def _with_idle(cell: pl.DataFrame, unnamed: pl.DataFrame) -> pl.DataFrame:
    """Before 25.10 only its UEs name a cell. An empty report is a neighbour's if this cell made one as well."""
    period_s = cell.select(pl.col("time").diff().median()).item() or 1.0
    own = cell.select("time", own=True)
    idle = unnamed.join_asof(own, on="time", strategy="nearest", tolerance=0.75 * period_s)
    idle = idle.filter(pl.col("own").is_null(), pl.col("time").diff().fill_null(period_s) > period_s / 4)
    return pl.concat([cell, idle.drop("own").with_columns(pci=cell["pci"][0])], how="vertical_relaxed").sort(
        "time"
    )


_KEYS = "ue_list|cell_metrics|rlc_metrics|app_resource_usage|executor_metrics|cu-cp"
FORMATS = [
    refused("srsRAN 4G's JSON", marked(JSON + r'.*"cell_list"'), "read the CSV of its metrics_csv_enable"),
    Format("srsRAN's JSON metrics", marked(JSON + rf'.*"(?:{_KEYS})"'), read),
]
