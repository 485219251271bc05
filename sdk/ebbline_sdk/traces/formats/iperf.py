"""iperf's reports: iperf3's JSON, iperf 2's CSV, and the text of either. Summaries are no samples."""

import polars as pl

from ebbline.checks import shown
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import JSON, File, Format, marked
from ebbline_sdk.traces.labels import parse_unit
from ebbline_sdk.traces.table import Known, Table

_RATE = "bits_per_second"
_KNOWN = Known(units={_RATE: "bit/s"}, column=_RATE)
_DIRECTIONS = {"sum": "forward", "sum_bidir_reverse": "reverse"}
_SPAN = r"(?P<start>\d+\.\d+) *- *(?P<end>\d+\.\d+)"
_TEXT = (
    rf"\[ *(?P<stream>\*?\d+|SUM)(?:-\d+)?\](?:\[(?P<direction>[RT]X)-[CS]\])? +{_SPAN} +sec +[\d.]+ \w?Bytes +"
    r"(?P<rate>[\d.]+) (?P<unit>\w+/sec)(?P<rest>.*)"
)
_CSV = rf"^\d{{14}}[\d.]*,[^,]*,\d+,[^,]*,\d+,(?P<stream>-?\d+),{_SPAN},\d+,(?P<rate>\d+)(?P<rest>.*)"


def read_json(file: File) -> Table:
    """`--json` and `--json-stream`, of one test or many."""
    rows, start_s, error = [], 0.0, None
    for report in file.json():
        if (event := report.get("event")) is not None:  # a stream has a line for each part of a report
            report = {"intervals": [report["data"]]} if event == "interval" else {event: report["data"]}
        start_s = report.get("start", {}).get("timestamp", {}).get("timesecs", start_s)
        error = report.get("error", error)
        sums = [
            (way, one[key])
            for one in report.get("intervals", [])
            for key, way in _DIRECTIONS.items()
            if key in one
        ]
        rows += [
            (start_s + total["start"], total["end"] - total["start"], way, float(total[_RATE]))
            for way, total in sums
            if not total.get("omitted")
        ]
    if not rows:
        raise TraceError(f"the test has no intervals{f'; iperf3 says {shown(error)}' if error else ''}")
    schema = {"time_s": pl.Float64, "seconds": pl.Float64, "direction": pl.String, _RATE: pl.Float64}
    known = _KNOWN._replace(aliases={"bytes": _RATE}, series=["direction"], where={"direction": "forward"})
    return Table.of(_whole(pl.DataFrame(rows, schema, orient="row")), known)


def read_text(file: File) -> Table:
    rows = file.lines().str.extract_groups(_TEXT).struct.unnest().drop_nulls("rate")
    spellings = {
        unit: unit.replace("Bytes", "iB") if unit[0] != "B" else unit for unit in rows["unit"].unique()
    }
    scales = {unit: known.scale for unit, spelling in spellings.items() if (known := parse_unit(spelling))}
    return _intervals(
        rows.with_columns(pl.col("rate").cast(float) * pl.col("unit").replace_strict(scales)), range(4, 10)
    )


def read_csv(file: File) -> Table:
    rows = file.lines().str.extract_groups(_CSV).struct.unnest().drop_nulls("rate")
    return _intervals(rows.with_columns(pl.col("stream").replace("-1", "SUM"), direction=None), range(8, 10))


def _intervals(rows: pl.DataFrame, positions: range) -> Table:
    """Lines in the file's order. The tests of one file are joined end to end.

    Args:
        positions: Where a line has its volume and its rate, to a user who counts the fields.
    """
    start, seconds = pl.col("start"), pl.col("seconds")
    rows = rows.cast({"start": float, "end": float, "rate": float}).with_columns(
        seconds=pl.col("end") - start
    )
    rows = rows.with_columns(test=pl.col("rest").str.contains("sender|receiver").cum_sum())
    rows = rows.filter(~pl.col("rest").str.contains("sender|receiver|omitted"))
    # iperf 2 does not label its summary, which goes back to the start and covers what came before.
    series = ["stream", "direction"]
    back = (start < start.shift().over(series)) | ((start == 0) & (start.shift().over(series) == 0))
    rows = _whole(rows.filter(~(back & (seconds > 1.5 * seconds.shift().over(series))).fill_null(False)))
    if rows.is_empty():
        raise TraceError("it holds iperf's summaries alone; run iperf with -i 1, and iperf3 with --json")
    is_sum = pl.col("stream") == "SUM"
    rows = rows.filter(is_sum | ~is_sum.any().over("test"))
    if rows.filter(start == start.shift(), start > 0).is_empty():  # one stream at a time, of any number
        rows = rows.with_columns(stream=pl.lit("SUM"))
    ended = pl.when(start <= start.shift()).then(pl.col("end").shift()).otherwise(0).cum_sum().over(series)
    table = rows.select((start + ended).alias("time_s"), *series, pl.col("rate").alias(_RATE))
    aliases = dict.fromkeys([*map(str, positions), "Bandwidth", "Bitrate", "Transfer"], _RATE)
    return Table.of(table, _KNOWN._replace(aliases=aliases, series=series))


def _whole(rows: pl.DataFrame) -> pl.DataFrame:
    """Less the sliver of an interval with which a test ends."""
    return rows.filter(pl.col("seconds") > pl.col("seconds").median() / 2)


FORMATS = [
    Format("iperf3's JSON", marked(JSON + r'.*"(?:timesecs|intervals)"\s*:'), read_json),
    Format("iperf's text", marked(_TEXT), read_text),
    Format("iperf's CSV", marked("(?m)" + _CSV), read_csv),
]
