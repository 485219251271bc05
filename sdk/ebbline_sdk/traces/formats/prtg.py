"""PRTG's historic data as CSV. Each column is rounded for people, and most have an exact `(RAW)` twin."""

import polars as pl

from ebbline_sdk.traces.dates import parse_dates, serial_seconds
from ebbline_sdk.traces.formats import text
from ebbline_sdk.traces.formats.file import XML, File, Format, marked, refused
from ebbline_sdk.traces.labels import parse_unit
from ebbline_sdk.traces.numbers import parse_numbers
from ebbline_sdk.traces.table import Known, Table, trimmed

_RAW = "(RAW)"
_SHOWN = r"^(?<number>\d[\d.,'\s]*?)\s*(?<unit>[^\d\s.,']+)$"


def read(file: File) -> Table:
    table = text.read(file)
    cells = table.read(range(len(table.names)), {}, {})
    rows = pl.DataFrame({name: trimmed(cells[str(at)]) for at, name in enumerate(table.names) if name})
    twinned = [name for name in rows.columns if name + _RAW in rows.columns or name == "Date Time"]
    if not (stamp := next((name for name in twinned if rows[name].str.contains(r"\d:\d\d").any()), None)):
        return table
    is_sample = rows[stamp].str.contains(r"^\d").fill_null(False)  # sums stand below, in the user's language
    rows, cells = rows.filter(is_sample), cells.filter(is_sample)

    def exact(name: str) -> pl.Series:
        values, _ = parse_numbers(table, cells[str(table.names.index(name + _RAW))], file.options.decimal)
        return pl.Series(name + _RAW, values, nan_to_null=True)

    if stamp + _RAW in rows.columns:  # the end of each interval in UTC, as a spreadsheet's date
        end_s = pl.Series(serial_seconds(exact(stamp).to_numpy()), nan_to_null=True).round()
        start_s = end_s - end_s.diff().abs().median()
    else:
        start_s = pl.Series(parse_dates(rows[stamp].str.replace(" [-−–] .*", ""), file.options.date_order)[0])
    rows = rows.with_columns(start_s.alias(name) for name in (stamp, stamp + _RAW) if name in rows.columns)

    units: dict[str, str] = {}
    for name in (name for name in rows.select(pl.col(pl.String)).columns if not name.endswith(_RAW)):
        shown = rows[name].str.replace(r"([kKMGT])(?:Bytes?|B)\b", "${1}iB")  # its MB is 2²⁰ bytes
        if name in twinned and (unit := _raw_unit(shown, raw := exact(name))):
            units |= {name: unit, name + _RAW: unit}
            rows = rows.with_columns(raw, raw.alias(name))
        else:
            rows = rows.with_columns(shown)
    return Table.of(rows, Known(time=stamp, units=units, counter=False))


def _raw_unit(shown: pl.Series, exact: pl.Series) -> str | None:
    """Raw traffic is in bytes, but a custom sensor's is in its own unit. The largest value tells which."""
    if (at := exact.arg_max()) is None:
        return None
    number, spelling = shown.str.extract_groups(_SHOWN)[at].values()
    if not (unit := parse_unit(spelling or "")) or unit.kind == "time":
        return None
    in_bytes = exact[at] * (8 if unit.kind == "rate" else 1) / unit.scale
    digits = "".join(filter(str.isdigit, number))
    places = {0, len(number) - 1 - max(number.rfind("."), number.rfind(","))}  # 1,234 reads both ways
    if any(abs(in_bytes * 10**place - int(digits)) <= 1 + 0.05 * int(digits) for place in places):
        return "B/s" if unit.kind == "rate" else "B"
    return None


FORMATS = [
    Format(
        "PRTG's historic data",
        marked(r"(?m)^[^\d\n]{0,80}\(RAW\)|^\W?Date Time\W.*\((?i:volume|speed)\)"),
        read,
    ),
    refused("PRTG's XML", marked(XML + r"(?:.*<)?histdata\b"), "export the historic data as CSV"),
]
