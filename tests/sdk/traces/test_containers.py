"""Workbooks and archives, and the limits on what they and XML may unfold to."""

import gzip
import io
import tempfile
import tracemalloc
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import xlsxwriter

from ebbline_sdk.traces import TraceError, UploadSource

CSV = b"time,rate_bps\n0,1\n1,3\n"
HOURS = [datetime(2024, 5, 16, 23) + timedelta(hours=hour) for hour in range(3)]


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(at, 0, row)
    return data.getvalue()


REPORT = [
    ["Hourly report"],
    [],
    ["Period start time", "Cell", "UL volume\n(MB)"],
    [None, None, "LTE_5213A"],
    *([hour, 17, volume] for hour, volume in zip(HOURS, (450, "NIL", 1.125), strict=True)),
    ["Total", None, 451.125],
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"a.xlsx": data})])
def test_a_vendors_workbook(read, pack):
    book = workbook(Notes=[["KPI", "Meaning"], ["UL volume", "What was sent"]], Data=REPORT, Empty=[])
    trace = read(pack(book), column="UL volume", where={"Cell": 17})
    assert (trace.time_s[0], trace.rate_bps.tolist(), trace.missing) == (1_715_900_400, [1e6, 2500], 1)


def test_a_sheet_is_chosen_by_name_or_position(read):
    book = workbook(North=[["t", "bps"], [0, 1], [1, 1]], South=[["t", "bps"], [0, 2], [1, 2]])
    with pytest.raises(TraceError, match="'North', 'South'; choose one with --sheet North"):
        read(book, column="bps")
    assert [read(book, sheet=sheet).mean_bps for sheet in ("north", 2, "2")] == [1, 2, 2]
    with pytest.raises(TraceError, match="no sheet 'West'"):
        read(book, sheet="West")


def test_a_workbooks_date_and_time_of_day_in_two_columns(read):
    rows = [["Date", "Time", "bps"], *([hour.date(), hour.time(), 1] for hour in HOURS)]
    assert (read(workbook(Data=rows)).time_s - 1_715_900_400).tolist() == [0, 3600, 7200]


def test_a_long_sheet_is_within_the_limit(read):
    assert (
        read(workbook(Data={0: ["t", "bps"], 1: [0, 1], 2: [1, 3], 9000: ["The end"]}), column=2).mean_bps
        == 2
    )


def test_a_log_of_uploads_in_a_workbook(saved):
    book = workbook(Log=[["time", "device", "bytes", "tolerance_s"], [HOURS[0], "pump", 12_345_678_901, 60]])
    assert UploadSource(log=saved(book)).read().size_bytes.tolist() == [12_345_678_901]


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(CSV),
        gzip.compress(CSV[:18]) + gzip.compress(CSV[18:]),
        gzip.compress(CSV.decode().encode("utf-16")),
        zipped({"../../a.csv": CSV}),
        zipped({"d/": "", "d/a.csv.gz": gzip.compress(CSV), "__MACOSX/d/._a.csv.gz": "\0"}),
        zipped({"README": "What this is", "a.csv": CSV}),
    ],
    ids=range(6),
)
def test_an_archive_reads_as_its_file_and_leaves_nothing(read, data, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert read(data, column="rate_bps").mean_bps == 2
    assert len(list(tmp_path.iterdir())) == 1


def test_a_member_is_chosen(read):
    data = zipped({"d/a.csv": CSV, "d/b.csv": CSV.replace(b"3", b"5")})
    with pytest.raises(TraceError, match=r"--member d/a\.csv"):
        read(data, column="rate_bps")
    assert [read(data, member=name).mean_bps for name in ("d/a.csv", "b.*")] == [2, 3]


def test_the_files_of_each_period_are_joined(read):
    text = (Path(__file__).parent / "exports" / "pm-32435.xml").read_text()
    days = {f"A{day}.xml.gz": gzip.compress(text.replace("05-16", f"05-{day}").encode()) for day in (17, 16)}
    trace = read(zipped(days), unit="B")
    assert (trace.samples, trace.mean_bps, trace.duration_s) == (6, 3e6, 86_400 + 2700)


LAUGHS = '<!DOCTYPE xport [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><xport>&b;</xport>'
PAST_A_LIMIT = {
    "gzip": (lambda: gzip.compress(bytes(2**20)) * 100, "300 times its own size"),
    "zip": (lambda: zipped({"a.csv": bytes(17 * 2**20)}), "300 times its own size"),
    "gzips in a zip": (lambda: zipped({n: gzip.compress(bytes(2**20)) * 7 for n in "abc"}), "300 times"),
    "nested": (lambda: zipped({"a.zip": zipped({"a.csv": CSV})}), "archive within an archive"),
    "a far cell": (lambda: workbook(A={0: [1], 1_000_000: [None] * 9999 + [1]}), "50,000,000 cells"),
    "entities": (lambda: LAUGHS, "declares an entity"),
    "an outside entity": (
        lambda: '<!DOCTYPE xport [<!ENTITY a SYSTEM "a.txt">]><xport>&a;</xport>',
        "entity",
    ),
    "depth": (lambda: "<xport>" * 100, "nested over 64"),
    "a long tag": (lambda: '<xport><a b="' + "x" * 5 * 2**20, "over 4 MiB"),
    "cut short": (lambda: gzip.compress(CSV)[:-9], "cannot be unpacked"),
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_past_a_limit_comes_a_refusal_in_little_memory(read, kind):
    make, message = PAST_A_LIMIT[kind]
    data = make()
    read(CSV)  # imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(TraceError, match=message):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 40 * 2**20
    finally:
        tracemalloc.stop()
