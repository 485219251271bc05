"""Performance counters in 3GPP's XML: TS 32.435, and its 5G successors in TS 28.532 and TS 28.550."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from ebbline.checks import shown
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.formats.file import XML, File, Format, marked
from ebbline_sdk.traces.table import Known, Table, listed

_DURATION = re.compile(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?")
_SERIES = ["localDn", "measObjLdn", "period_s"]

Row = tuple[float, str, str, float, str | None]


def read(*files: File) -> Table:
    """The one counter that is wanted, of the thousands that a file may have. Vendors' units are not in it."""
    counters: dict[str, None] = {}
    wanted = files[0].column
    rows = [row for file in files for row in _rows(file, wanted, counters)]
    if wanted is None and len(counters) != 1:
        raise TraceError(f"name a counter with --column; the counters are {listed([*counters], 60)}")
    if not rows:
        raise TraceError(f"no counter {shown(wanted)} has values; the counters are {listed([*counters], 60)}")
    name = str(wanted or next(iter(counters)))
    schema = {"time": float, "localDn": str, "measObjLdn": str, "period_s": int, name: str}
    # Two jobs may count the same.
    table = pl.DataFrame(rows, schema, orient="row").unique(maintain_order=True)
    if table[name].str.contains(",").any():
        raise TraceError(f"{shown(name)} is a distribution over several bins, and no volume or rate")
    return Table.of(table, Known(column=name, aliases={name: name}, series=_SERIES, period="period_s"))


def _rows(file: File, wanted: str | int | None, counters: dict[str, None]) -> Iterator[Row]:
    """A row for each object and period. `counters` gains the name of each counter on the way."""
    element, start_s, period_s, value, suspect = "", math.nan, 0.0, None, False
    places: dict[str, str] = {}  # each counter of this measInfo, and the `p` of its results
    place, results = None, 0
    for tag, attributes, text in file.xml():
        if tag == "r":
            results += 1
            if attributes.get("p", str(results)) == place:
                value = text
        elif tag == "measResults" and place:
            if len(values := text.split()) != len(places):
                raise TraceError(f"an object has {len(values)} results for {len(places)} counters")
            value = values[list(places).index(place)]
        elif tag == "suspect":
            suspect = text in ("true", "1")
        elif tag == "measValue":
            if place:
                yield start_s, element, attributes.get("measObjLdn", ""), period_s, None if suspect else value
            value, suspect, results = None, False, 0
        elif tag in ("measType", "measTypes"):
            for name in text.split() if tag == "measTypes" else [text]:
                places[at := attributes.get("p", str(len(places) + 1))] = name
                counters[name] = None
                if wanted is None or name.casefold() == str(wanted).casefold():
                    place = at
        elif tag == "granPeriod":
            period_s = _seconds(attributes["duration"])
            end = datetime.fromisoformat(_iso(attributes["endTime"]))
            start_s = end.replace(tzinfo=end.tzinfo or UTC).timestamp() - period_s
        elif tag == "measInfo":
            places, place = {}, None
        elif tag in ("managedElement", "measEntity", "measuredEntity"):
            element = attributes.get("localDn") or attributes.get("userLabel") or element
        elif tag == "fileSender":
            element = attributes.get("localDn") or attributes.get("senderName", "")


def _iso(stamp: str) -> str:
    """Some elements write 202405160915+0300."""
    return re.sub(r"^(\d{8})(?=\d)", r"\1T", stamp)


def _seconds(duration: str) -> float:
    if not (match := _DURATION.fullmatch(duration)) or not any(match.groups()):
        raise TraceError(f"a granPeriod lasts {shown(duration)}; expected a duration such as PT900S")
    return sum(
        float(part or 0) * size for part, size in zip(match.groups(), (86_400, 3600, 60, 1), strict=True)
    )


FORMAT = Format(
    "3GPP's XML of counters", marked(XML + r"(?:.*<)?(?:\w+:)?(?i:meas(?:Collec|Data)File)\b"), read
)
