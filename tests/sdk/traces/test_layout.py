import shlex
import tomllib

import pytest

from ebbline_sdk.traces import TraceError, TraceSource, table
from ebbline_sdk.traces.formats import dispatch

PLAIN = "time,cell,rate\n10,a,1.5\n20,a,2.25\n30,a,4\n"
SAME_TABLE = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'time,cell,rate\n10,a,"1,5"\n20,a,"2,25"\n30,a,4\n',
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "aligned": "  time  cell  rate\n    10     a   1.5\n    20     a  2.25\n    30     a     4\n",
    "aligned, decimal commas": "time cell rate\n10 a 1,5\n20 a 2,25\n30 a 4\n",
    "spaces after commas": PLAIN.replace(",", ", "),
    "quotes after spaces": '"time", "cell", "rate"\n"10", "a", "1.5"\n"20", "a", "2.25"\n"30", "a", "4"\n',
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "excel's unicode text": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "powershell's table": "\ntime cell rate\n---- ---- ----\n  10 a     1.5\n  20 a    2.25\n  30 a  4\n\n",
    "psql's table": " time | cell | rate\n------+------+-----\n"
    + PLAIN[15:].replace(",", " | ")
    + "(3 rows)\n",
    "counter codes below the names": PLAIN.replace("rate\n", "rate\n,,LTE_5289D\n"),
    "a count of records": PLAIN + "Total 3 Records\n",
    "old mac": PLAIN.replace("\n", "\r"),
    "titles": 'Uplink report\n\nSite: "North, hall 2\nInterval,10\n' + PLAIN,
    "titles with another separator": "Report; all cells\nmade; today\nby; me\nfor; you\nat; home\n" + PLAIN,
    "padded titles": "Uplink report,,\nExported,2024-01-31,\n,,\n" + PLAIN,
    "a title with a number in the last column": "Site,North,12\n" + PLAIN,
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "group names": "When,What,How much\n" + PLAIN,
    "commented header": "# made by hand\n# " + PLAIN,
    "comments": PLAIN.replace("20,", "# restarted, at 15\n20,") + "#eof\n",
    "header again": PLAIN.replace("20,", "time,cell,rate\n20,"),
    "blank rows": PLAIN.replace("20,", "\n,,\n  \n20,") + "\n\n",
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "trailing separator below the header": "time,cell,rate\n10,a,1.5,\n20,a,2.25,\n30,a,4,\n",
    "totals": PLAIN + "Total,,7.75\nAverage,,2.58\n",
    "other spelling of the name": PLAIN.replace("rate", " Rate (raw) "),
    "latin-1 elsewhere": PLAIN.replace(",a,", ",é,").encode("latin-1"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
@pytest.mark.parametrize("clock", [{}, {"step": "10 s"}], ids=["times", "step"])
def test_the_same_table_reads_the_same_however_it_was_saved(read, form, clock):
    trace = read(SAME_TABLE[form], column="rate", unit="bit/s", **clock)
    assert trace.rate_bps.tolist() == [1.5, 2.25, 4]
    assert (trace.step_s, trace.duration_s, trace.missing) == (10, 30, 0)


@pytest.mark.parametrize(
    "text",
    [
        "time,rate\n2024-01-31 23:00,500,\n2024-02-01 00:00,7,\n2024-02-01 01:00,9,\n",
        "time,rate\n2024-01-31 23:00,500\n2024-02-01 00:00,7\n2024-02-01 01:00,9\n(3 rows)\n",
        "day time rate\n2024-01-31 23:00:00,250 500\n2024-02-01 00:00:00,250 7\n2024-02-01 01:00:00,250 9\n",
        "Time rate\n2024-01-31 23:00 500\n2024-02-01 00:00 7\n2024-02-01 01:00 9\n",
        "Time rate\n1/31/2024 11:00:00 PM 500\n2/1/2024 12:00:00 AM 7\n2/1/2024 1:00:00 AM 9\n",
        "time rate\n11:00:00 PM 500\n12:00:00 AM 7\n01:00:00 AM 9\n",
        "DATE,HOUR_ID,MIN_ID,rate\n20240131,23,5,500\n20240201,0,5,7\n20240201,1,5,9\n",
        "Time,rate\n02.01.2024 23:00,500\n02.02.2024 00:00,7\n02.02.2024 01:00,9\n",
        "Date,Hour,rate\n2024-01-31,23,500\n2024-02-01,0,7\n2024-02-01,1,9\n",
        "Date,Hour,rate\n2024-01-31,23,500\n2024-01-31,24,7\n2024-02-01,01,9\n",
    ],
)
def test_a_date_stays_with_its_time_of_day(read, text):
    trace = read(text, column="rate", unit="bit/s")
    assert (trace.rate_bps.tolist(), trace.step_s, trace.missing) == ([500, 7, 9], 3600, 0)


@pytest.mark.parametrize(
    ("text", "column", "rates", "missing"),
    [
        ("1,500\n2,600\n3,700\n", 2, [500, 600, 700], 0),
        ("Walk seven\n1,500\n2,600\n3,700\n", "2", [500, 600, 700], 0),
        ("1.5\n2.5\n", 1, [1.5, 2.5], 0),
        ("n/a\n1.5\n\n2.5\n\n", 1, [1.5, 2.5], 2),
        ("rate\n3,97\n2,5\n4\n", "rate", [3.97, 2.5, 4], 0),
        (",bit/s\n3,bit/s\n4,bit/s\n", 1, [3, 4], 1),
        ("time,101,102\n1,5,6\n2,7,8\n", "102", [6, 8], 0),
        (",rate\n0,5\n1,7\n", "rate", [5, 7], 0),
    ],
)
def test_files_with_no_header_or_one_column(read, text, column, rates, missing):
    trace = read(text, column=column, step="1s", unit="bit/s")
    assert (trace.rate_bps.tolist(), trace.missing) == (rates, missing)


def test_a_minute_in_a_column_of_its_own(read):
    trace = read("DATE_ID,HOUR_ID,MIN_ID,ul_bps\n2024-01-01,0,5,1\n2024-01-01,0,20,2\n")
    assert trace.time_s.tolist() == [1_704_067_200 + 300, 1_704_067_200 + 1200]


@pytest.mark.parametrize("stamp", [str, "2024-01-01 00:{0:02}".format], ids=["numbers", "dates"])
@pytest.mark.parametrize(
    ("line", "rates", "missing"),
    [
        ("{},NIL", [], 1),
        ("{}, 7.5 ", [7.5], 0),
        ("{},2 kbit/s", [2000], 0),
        ("time,rate", [], 0),
        ("# 5,5", [], 0),
        ("-----,-----", [], 0),
    ],
)
def test_a_file_that_starts_as_plain_numbers_need_not_stay_so(read, stamp, line, rates, missing):
    lines = ["time,rate", *(f"{stamp(row // 5)},1" for row in range(250)), line.format(stamp(50))]
    trace = read("\n".join([*lines, f"{stamp(51)},3"]), unit="bit/s")
    assert (trace.rate_bps.tolist(), trace.missing) == ([*[1] * 250, *rates, 3], missing)


def test_a_row_of_units_gives_the_units(read):
    trace = read("time,load\nms,kbit/s\n0,1\n500,2\n", column="load")
    assert (trace.step_s, trace.rate_bps.tolist()) == (0.5, [1000, 2000])
    assert read("time,a,b\nms,-,-\n0,1,1\n500,2,2\n", column="b", unit="bit/s").step_s == 0.5


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        (PLAIN, "speed", "no column 'speed'; the columns are 'time', 'cell', 'rate'"),
        (PLAIN, 4, "no column '4'"),
        (PLAIN, "time", "holds the times"),
        (PLAIN, "cell", "holds no numbers; its first cell is 'a'"),
        ("1,2\n3,4\n", "rate", "no header, so give a position from 1 to 2"),
        ("time,rate,rate\n1,2,3\n2,3,4\n", "rate", "columns 2 and 3 are all named"),
        ("time,rate\n1,2\n2,3,5\n3,4\n4,1\n", "rate", "line 3 has more than 2 fields"),
        ("time,rate\n1,2,5\n2,3,5\n", "rate", "line 2 has more than 2 fields"),
        ("time,rate\n", "rate", "no rows"),
        ("", "rate", "empty"),
        (PLAIN.replace("cell", "Süd").encode("cp1252"), "Süd", "save the file as UTF-8"),
        (b"PK\x03\x04....", "rate", "cannot be unpacked"),
        (b"PAR1 and no more", "rate", "damaged"),
        (bytes(range(3)) * 100, "rate", "neither"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(read, content, column, message):
    with pytest.raises(TraceError, match=message) as refusal:
        read(content, column=column, unit="bit/s")
    assert "load [1].csv: " in str(refusal.value)


def test_what_is_not_a_file_is_refused(tmp_path):
    with pytest.raises(TraceError, match="not a file"):
        TraceSource(trace=tmp_path).read()
    with pytest.raises(TraceError, match="No such file"):
        TraceSource(trace=tmp_path / "absent.csv").read()


def test_limits(read, saved, monkeypatch):
    with (path := saved(PLAIN)).open("r+b") as file:
        file.truncate(dispatch.MAX_FILE_BYTES + 1)
    with pytest.raises(TraceError, match="the limit is 4 GiB"):
        TraceSource(trace=path).read()
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    with pytest.raises(TraceError, match="more than 2 rows"):
        read(PLAIN, unit="bit/s")


def test_the_advice_for_a_long_table_can_be_pasted(read):
    name = "Süd $(id) <1> \\"
    rows = "".join(f"{time},{cell},{time}\n" for time in range(9) for cell in (name, "North"))
    with pytest.raises(TraceError) as refusal:
        read("time,Cell Name,rate_bps\n" + rows, column=3)
    option, key = str(refusal.value).partition("as with ")[2].split(" (in a scenario, ")
    assert shlex.split(option) == ["--where", f"Cell Name={name}"]
    assert tomllib.loads(key[:-1]) == {"where": {"Cell Name": name}}


def test_what_cannot_be_told_can_be_given(read):
    text = "时间,流量\n0,1\n1,3\n".encode("gbk")
    assert read(text, column="流量", time_column="时间", unit="bit/s", encoding="gbk").mean_bps == 2
    assert read("5,5\n1,10\n2,30\n", column=2, time_column=1, unit="bit/s", header_line=1).mean_bps == 20
    assert read("1,5\n2,5\n", column=1, step="1s", unit="bit/s", separator=";", decimal=",").mean_bps == 2
