"""The answer to a Prometheus range query, as a long table: `time`, `value`, and a column for each label."""

from dataclasses import replace

import polars as pl

from ebbline.checks import shown
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import JSON, File, Format, marked
from ebbline_sdk.traces.table import Known, Table


def read(file: File) -> Table:
    (answer,) = file.json()
    if answer.get("status") == "error":
        raise TraceError(f"it holds an error from Prometheus: {shown(answer.get('error'))}")
    doubts = [text for text in answer.get("warnings") or [] if not text.startswith("PromQL ")]
    if doubts or answer.get("isPartial"):
        raise TraceError(
            f"part of the load may be missing, so ask again; the store said {shown(doubts or 'isPartial')}"
        )
    result = answer.get("data", answer)["result"]
    labels = sorted({label for series in result for label in series["metric"]} - {"time", "value"})
    points = [point for series in result for point in series["values"]]
    owner = [at for at, series in enumerate(result) for _ in series["values"]]
    columns = [
        pl.Series("time", [float(time) for time, _ in points], pl.Float64),
        pl.Series("value", [float(value) for _, value in points], pl.Float64),
        *(pl.Series(key, [one["metric"].get(key) for one in result], pl.String)[owner] for key in labels),
    ]
    metrics = {series["metric"].get("__name__") or "" for series in result}
    metric = metrics.pop() if len(metrics) == 1 else ""
    known = Known(counter=metric.endswith("_total") or None, is_scraped=True)
    return replace(Table.of(pl.DataFrame(columns), known), labels=["", metric, *[""] * len(labels)])


FORMAT = Format("Prometheus's answer to /api/v1/query_range", marked(JSON + r'.*"(?:result|status)"'), read)
