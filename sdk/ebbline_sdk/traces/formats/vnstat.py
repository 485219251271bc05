"""`vnstat --json`: the same traffic by five minutes, hours and days. Version 1 counts KiB, and 2 bytes."""

from datetime import UTC, datetime
from typing import Any

import polars as pl

from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import JSON, XML, File, Format, marked, refused
from ebbline_sdk.traces.table import Known, Table
from ebbline_sdk.traces.trace import EARLIEST_EPOCH_S

_PERIODS_S = {"fiveminute": 300, "hour": 3600, "day": 86_400}


def read(file: File) -> Table:
    (report,) = file.json()
    rows = []
    for interface in report["interfaces"]:
        name, traffic = interface.get("name") or interface["id"], interface["traffic"]
        updated_s = _time_s(interface["updated"]) if "updated" in interface else float("inf")
        for period, period_s in _PERIODS_S.items():
            for entry in traffic.get(period) or traffic.get(f"{period}s", []):
                start_s = _time_s(entry, hour=entry.get("id", 0) if period == "hour" else 0)
                # The newest period is still being counted, and version 1 dates its unused hours to 1970.
                if start_s > EARLIEST_EPOCH_S and not start_s <= updated_s < start_s + period_s:
                    rows.append((start_s, name, period, period_s, float(entry["rx"]), float(entry["tx"])))
    if not rows:
        raise TraceError("it has no whole five minutes, hour or day; export those with `vnstat --json`")
    table = pl.DataFrame(rows, ["time", "interface", "period", "period_s", "rx", "tx"], orient="row")
    known = Known(
        units=dict.fromkeys(["rx", "tx"], "KiB" if report.get("jsonversion") == "1" else "B"),
        series=["interface", "period"],
        where={"period": table.sort("period_s")["period"][0]},
        period="period_s",
        counter=False,
    )
    return Table.of(table, known)


def _time_s(entry: Any, hour: int = 0) -> float:
    """Before 2.10 an entry has only its local date. In version 1, an hour's `id` is the hour."""
    if "timestamp" in entry:
        return float(entry["timestamp"])
    date, clock = entry["date"], entry.get("time", {})
    minute = clock.get("minute", clock.get("minutes", 0))
    return datetime(
        date["year"], date["month"], date["day"], clock.get("hour", hour), minute, tzinfo=UTC
    ).timestamp()


FORMATS = [
    Format("vnstat's JSON", marked(JSON + r'.*"(?:vnstatversion|jsonversion)"'), read),
    refused("vnstat's XML", marked(XML + r"(?:.*<)?vnstat\b"), "export it with `vnstat --json`"),
    refused(
        "vnstat's report, which is laid out for people",
        marked(r"\brx +\| +tx +\| +total +\| +avg\. rate"),
        "export it with `vnstat --json`",
    ),
]
