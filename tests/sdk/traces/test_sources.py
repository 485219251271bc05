"""Long tables, and the formats that are not delimited text."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from ebbline import CellState, Client, Server
from ebbline_sdk.traces import Trace, TraceError, TraceSource

ROWS = [
    (time, site, sector, 100 * site + sector + time)
    for site in (1, 2)
    for sector in (7, 8)
    for time in range(6)
]


def long_table(rows):
    return "time,site,sector,rate_bps\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("rows", [ROWS, sorted(ROWS)], ids=["by series", "by time"])
def test_several_series_are_never_blended(read, rows):
    with pytest.raises(TraceError, match="--where site=1 --where sector=7"):
        read(long_table(rows), column="rate_bps")
    with pytest.raises(TraceError, match=r"told apart by sector \('7', '8'\)"):
        read(long_table(rows), column="rate_bps", where={"site": 2})
    trace = read(long_table(rows), column="rate_bps", where={"site": 2, "3": "8"})
    assert trace.rate_bps.tolist() == list(range(208, 214))


def test_a_value_that_no_row_has_lists_those_that_some_have(read):
    with pytest.raises(TraceError, match="no row has sector = '9'; its values are '7', '8'"):
        read(long_table(ROWS), column="rate_bps", where={"site": "1", "sector": "9"})


def test_each_series_stands_or_falls_alone(saved):
    rows = [*ROWS, (0, 3, 7, "5x"), (1, 3, 7, 5), (0, 4, 7, ""), (1, 4, 7, "")]
    source = TraceSource(trace=saved(long_table(rows)), column="rate_bps", where={"site": "1"})
    traces = source.read_each(["site", "sector"])
    assert {key: t.mean_bps for key, t in traces.items() if isinstance(t, Trace)} == {
        ("1", "7"): 109.5,
        ("1", "8"): 110.5,
        ("2", "7"): 209.5,
        ("2", "8"): 210.5,
    }
    assert "line 26 has '5x'" in str(traces["3", "7"])
    assert "no row has a value" in str(traces["4", "7"])
    with pytest.raises(TraceError, match="add --each sector"):
        source.read_each(["site"])


def test_each_column_of_a_wide_table_is_a_series(saved):
    text = "Time,yard (kbit/s),dock (Mbit/s),hall (bit/s),note\n0,1,2,3,a\n60,3,,5x,b\n120,5,4,7,c\n"
    traces = TraceSource(trace=saved(text), column=2).read_each(["column"])
    assert traces["yard (kbit/s)",].rate_bps.tolist() == [1e3, 3e3, 5e3]
    assert (traces["dock (Mbit/s)",].mean_bps, traces["dock (Mbit/s)",].missing) == (3e6, 1)
    assert "line 3 has '5x'" in str(traces["hall (bit/s)",]) and "no numbers" in str(traces["note",])


def test_too_many_series_are_refused_before_any_is_read(saved):
    source = TraceSource(
        trace=saved(long_table((0, site, 1, 5) for site in range(100_001))), column="rate_bps"
    )
    with pytest.raises(TraceError, match="100,001 cells; the limit is 100,000"):
        source.read_each(["site"])


def test_parquet_keeps_its_types(tmp_path):
    start = datetime(2024, 1, 31, tzinfo=UTC)
    moments = pl.Series([start + timedelta(minutes=m) for m in (0, 1, 2, 0)]).dt.convert_time_zone(
        "Asia/Tokyo"
    )
    columns = {"at": moments, "tags": [[1]] * 4, "cell": [5, 5, 5, 6], "up_kbps": [1.0, None, 3.0, 9.0]}
    pl.DataFrame(columns).write_parquet(path := tmp_path / "cell=9 [a].bin")
    trace = TraceSource(trace=path, column="up_kbps", where={"cell": 5}).read()
    assert (trace.time_s[0], trace.step_s, trace.mean_bps, trace.missing) == (start.timestamp(), 60, 2000, 1)


def answer(*series):
    result = [
        {"metric": labels, "values": [[1_700_000_000 + 15 * at, value] for at, value in enumerate(values)]}
        for labels, values in series
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def test_a_prometheus_answer_is_a_long_table_of_its_labels(read):
    text = answer(({"cell": "a"}, ["1", "NaN", "3"]), ({"cell": "b", "job": "x"}, ["5", "6", "7"]))
    trace = read(text, unit="B/s", where={"cell": "a"})
    assert (trace.rate_bps.tolist(), trace.missing, trace.step_s) == ([8, 24], 1, 15)
    with pytest.raises(TraceError, match="--where cell=a"):
        read(text, unit="B/s")


@pytest.mark.parametrize("column", [None, "value", "sent_bytes_total"])
def test_a_metrics_name_shows_a_counter_of_bytes(read, column):
    text = answer(({"__name__": "sent_bytes_total"}, ["0", "150", "450"]))
    assert read(text, column=column).rate_bps.tolist() == [80, 160]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"status": "error", "error": "bad query"}', "error from Prometheus: 'bad query'"),
        ('{"data": {"result": [{"metric": {}, "value": [1, "2"]}]}}', "query_range"),
        ('{"data": ', "query_range"),
        (answer(), "no rows"),
    ],
)
def test_json_that_is_no_range_is_refused(read, text, message):
    with pytest.raises(TraceError, match=message):
        read(text, unit="B/s")


def test_a_servers_record_gives_each_cells_background(tmp_path):
    path = tmp_path / "site.rec"
    same = {"slot_s": 2.0, "capacity_bps": 9e6, "target_bps": 8e6, "managed_bps": 1e6}
    same |= {"ue": [1], "remaining_bytes": [1e9], "deadline_s": [9e3], "link_bps": [4e6]}
    with (
        Server("tcp://127.0.0.1:*", cell_policy="laxity", record=path) as server,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(server.run)
        try:
            with Client(server.endpoint, timeout_s=30, fallback=False) as client:
                for slot in range(6):
                    client.decide(CellState(cell="a", time_s=2.0 * slot, load_bps=(2 + slot) * 1e6, **same))
                    client.decide(CellState(cell=7, time_s=2.0 * slot, load_bps=5e6, **same))
        finally:
            server.stop()
    trace = TraceSource(trace=path, where={"cell": "a"}).read()
    assert (trace.step_s, (trace.rate_bps / 1e6).tolist()) == (2, [1, 2, 3, 4, 5, 6])
    assert TraceSource(trace=path).read_each(["cell"])["7",].mean_bps == 4e6
    with pytest.raises(TraceError, match="--where cell=a"):
        TraceSource(trace=path).read()


def test_a_damaged_file_is_read_or_refused_but_never_crashes(read):
    rng = random.Random(0)
    samples = [
        long_table(ROWS[:6]),
        "Title\nTime;rate (kbit/s)\n1/2/2024 23:00;1,5\n2/2/2024 0:00;2 Mbps\n2/2/2024 1:00;-\n",
        "Time,bytes,unit\n10:00:01,5,kB\n10:00:02,6,MB\n10:00:03,7,kB\n",
        answer(({"__name__": "up_bps"}, ["1", "2"])),
    ]
    outcomes = set()
    for _ in range(200):
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text = (
                text[:at]
                + rng.choice([*',;"\n\r -:/.%#0é', "", "1e999", "9" * 25])
                + text[at + rng.randint(0, 3) :]
            )
        try:
            trace = read(text, column=rng.choice([None, 2, "rate_bps"]), step=rng.choice([None, None, "1s"]))
            outcomes.add(bool(trace.step_s > 0 and 0 <= trace.mean_bps < float("inf")))
        except TraceError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
