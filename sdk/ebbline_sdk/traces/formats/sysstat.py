"""sysstat's `sadf -d` and `sadf -j`. Its kB is 1,024 bytes."""

import polars as pl

from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import JSON, XML, File, Format, marked, refused
from ebbline_sdk.traces.table import Known, Table, listed, plain

_HEADER = "# hostname;interval;timestamp"
_REMEDY = "make a table of it with `sadf -d FILE -- -n DEV`, where FILE is the day's file or that of `sar -o`"


def read_database(file: File) -> Table:
    """The sections under the header that has the wanted column, less restarts and comments."""
    line = pl.col("line")
    lines = (
        file.lines().to_frame("line").with_columns(header=pl.when(line.str.starts_with(_HEADER)).then(line))
    )
    headers = {
        header: header[2:].split(";") for header in lines["header"].drop_nulls().unique(maintain_order=True)
    }
    if any("[...]" in header for header in headers):
        raise TraceError(f"it has several devices on a line, as `sadf -h` writes; {_REMEDY}")
    wanted = plain(str(file.column))
    fitting = [
        header for header, names in headers.items() if len(headers) == 1 or wanted in map(plain, names)
    ]
    if not fitting:
        every = [name for names in headers.values() for name in names[3:] if "kB/s" in name]
        raise TraceError(
            f"it has {len(headers)} tables; name a column with --column, such as {listed(every, 12)}"
        )
    names = headers[fitting[0]]
    rows = lines.filter(
        pl.col("header").forward_fill() == fitting[0], line.str.contains(r"^[^;]*;[1-9][\d.]*;")
    )
    return _table(rows["line"].str.splitn(";", len(names)).struct.rename_fields(names).struct.unnest())


def read_json(file: File) -> Table:
    rows = [
        (
            host["nodename"],
            when["interval"],
            f"{when['date']} {when['time']}",
            one["iface"],
            one["rxkB"],
            one["txkB"],
        )
        for report in file.json()
        for host in report["sysstat"]["hosts"]
        for sample in host["statistics"]
        for one in sample.get("network", {}).get("net-dev", [])
        if (when := sample["timestamp"])
    ]
    if not rows:
        raise TraceError(f"it has no network interfaces; {_REMEDY}")
    names = ["hostname", "interval", "timestamp", "IFACE", "rxkB/s", "txkB/s"]
    return _table(pl.DataFrame(rows, names, orient="row", infer_schema_length=None))


def _table(rows: pl.DataFrame) -> Table:
    units = {name: "KiB/s" for name in rows.columns if name.endswith("kB/s")}
    aliases = {name.removesuffix("/s"): name for name in units}
    series = ["hostname", *(name for name in rows.columns[3:4] if name.isupper())]
    return Table.of(rows, Known(units=units, aliases=aliases, series=series))


FORMATS = [
    Format("the table of `sadf -d`", marked(f"(?m)^{_HEADER}"), read_database),
    Format("the JSON of `sadf -j`", marked(JSON + r'\s*"sysstat"'), read_json),
    refused("the XML of `sadf -x`", marked(XML + r".*<sysstat\b"), _REMEDY),
    refused(
        "sar's report, which is laid out for people",
        marked(r"(?m)^\d\d\S+(?: [AP]M)? +(?:IFACE +rxpck/s|CPU +%user|CPU +%usr) "),
        _REMEDY,
    ),
]
