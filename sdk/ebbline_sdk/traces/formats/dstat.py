"""The CSV of dstat, pcp-dstat and dool. Each run that was appended to a file has a header of its own."""

import csv
import re
from collections import Counter

import polars as pl

from ebbline_sdk.traces.formats.file import File, Format, marked
from ebbline_sdk.traces.table import Known, Table

_TITLE = r'(?i)\A\s*"?(?:pcp-)?(dstat|dool) (\d+)\.(\d+)\.?(\d*)\S* CSV output'
_NO_YEAR = {r"^\d\d-\d\d \d\d:\d\d:\d\d": "%d-%m", r"^[A-Z][a-z]{2}-\d\d \d\d:\d\d:\d\d": "%b-%d"}


def read(file: File) -> Table:
    text = file.text()
    title = re.match(_TITLE, text)
    version: tuple[int, ...] = ()  # dool's
    if title and title[1].lower() == "dool":
        version = tuple(int(part or 0) for part in title.groups()[1:])
    # dstat writes bytes even with --bits. dool did too, until some release between 1.2.0 and 1.3.2.
    is_known = title and not (1, 2, 0) < version < (1, 3, 2)
    runs = [
        _run(part, bits_by_default=version >= (1, 3, 2))
        for part in re.split(r'(?m)^"?Host:', text)[1:] or [text]
    ]
    rows = pl.concat(runs, how="diagonal_relaxed")
    subtitles = {name: name.rpartition(":")[2] for name in rows.columns}
    uses = Counter(subtitles.values())
    aliases = {short: name for name, short in subtitles.items() if uses[short] == 1}
    units = {name: "B/s" for name in rows.columns if name.startswith("net/") and is_known}
    is_dated = "Date:" in text or "epoch" in aliases
    note = "" if is_dated else "The file gives no year, so its dates have a made-up one."
    return Table.of(rows, Known(units=units, aliases=aliases, series=[], note=note))


def _run(text: str, *, bits_by_default: bool) -> pl.DataFrame:
    """One run's rows, in columns named as `net/total:send`. Traffic is in bytes a second."""
    separator = text.lstrip('"')[:1] if re.match('"?[;\t]', text) else ","  # as a spreadsheet saves it again
    lines = [row for row in csv.reader(text.splitlines(), delimiter=separator) if any(row)]
    at = next(at for at, row in enumerate(lines) if at and not re.search(r":$|CSV [Oo]utput", row[0]))
    groups, subtitles = lines[at : at + 2]
    groups = pl.Series([group or None for group in groups + [""] * len(subtitles)]).forward_fill().to_list()
    subtitles = [name.removeprefix("date/") for name in subtitles]
    names = [
        name if name in ("time", "epoch") else f"{group}:{name.rpartition(':')[2]}"
        for group, name in zip(groups, subtitles, strict=False)
    ]
    whole = [
        row[: len(names)] for row in lines[at + 2 :] if len(row) >= len(names) and not any(row[len(names) :])
    ]
    rows = pl.DataFrame(dict(zip(names, zip(*whole, strict=True), strict=False)))
    if rows.is_empty():
        return rows
    in_bits = bits_by_default and re.findall(r"--(bits|bytes|dstat)\b", "--bits" + text[:1000])[-1] == "bits"
    traffic = pl.col("^net/.*$").str.replace(",", ".").cast(float, strict=False) / (8 if in_bits else 1)
    unmeasured = (pl.int_range(pl.len()) == 0) & (traffic == 0)  # the first row has no interval behind it
    rows = rows.with_columns(pl.when(~unmeasured).then(traffic))
    if "epoch" in names:
        return rows.with_columns(pl.col("epoch").cast(float)).with_columns(time="epoch")
    return rows.with_columns(_dated(rows["time"], text)) if "time" in names else rows


def _dated(stamps: pl.Series, text: str) -> pl.Series:
    """Stamps with the year in which the run began. Those in the user's own spelling stay as they are."""
    if not (day := next((day for mark, day in _NO_YEAR.items() if re.match(mark, stamps[0])), None)):
        return stamps
    spelling = f"%Y {day} %H:%M:%S%.f"
    in_leap_year = ("2000 " + stamps).str.to_datetime(spelling)
    began = re.search(r'Date:"?,"?\d+ \w+ (\d{4})', text)
    year = int(began[1]) if began else 2000 if (in_leap_year.dt.ordinal_day() == 60).any() else 2001
    years = year + (in_leap_year.dt.month().diff() < 0).fill_null(False).cum_sum()
    return (years.cast(str) + " " + stamps).str.to_datetime(spelling).dt.epoch("ms").alias("time") / 1000


FORMAT = Format("dstat's or dool's CSV", marked(_TITLE + r'|\A\s*"Host:",'), read)
