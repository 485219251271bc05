"""What looks like one series of samples and is not, and what only seems doubtful."""

import json
from datetime import date, timedelta

import numpy as np
import pytest

from ebbline_sdk.traces import TraceError, TraceSource


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def staggered(periods, jitter=0.0):
    rng = np.random.default_rng(0)
    return [
        (round(time + 7 * at + rng.uniform(0, jitter), 2), name, 10**at)
        for at, (name, period) in enumerate(periods.items())
        for time in range(0, 1200, period)
    ]


def apart(names, lengths, pause_s, step_s=10):
    """Series of which each begins after the last has ended."""
    owners = np.repeat(range(len(lengths)), lengths)
    return [(step_s * row + pause_s * at, names[at], 10**at) for row, at in enumerate(owners)]


@pytest.mark.parametrize(
    ("key", "rows"),
    [
        ("was", sorted(staggered({"a": 30, "b": 30, "c": 30}))),
        ("was", sorted(staggered({"a": 10, "b": 120}, jitter=1))),
        ("pci", sorted(staggered({101: 30, 102: 30}))),
        ("was", sorted(staggered({101: 30, 102: 30}))),
        ("Host name", sorted(staggered({"a": 30, "b": 30}, jitter=60))),
        ("was", staggered({101: 30, 102: 30}, jitter=25)),
        ("was", [(20 * row, 1 + row % 3, 10 ** (row % 3)) for row in range(90)]),
        ("was", [(row, 7 + row % 2, 10 ** (row % 2)) for row in range(90)]),
        ("was", apart("ab", [50, 30], pause_s=86_400)),
        ("was", apart([101, 102, 7], [300, 250, 40], pause_s=500)),
        ("was", apart("ab", [30_000, 30_000], pause_s=0)),
        ("was", apart("ab", [50, 30], pause_s=86_400)[::-1]),
        ("host", apart("ab", [50, 30], pause_s=0)),
        ("cell", apart([11, 12], [50, 30], pause_s=0, step_s=900)),
    ],
    ids=[
        *("in turn", "other periods", "numbered", "in bunches", "uneven", "one after another"),
        *("evenly", "each second", "days apart", "numbered and apart", "alike in length", "newest first"),
        *("two hosts", "two cells' counters"),
    ],
)
def test_series_that_share_no_time_are_not_blended(read, key, rows):
    text = table(f"time,{key},rate_bps", rows)
    with pytest.raises(TraceError, match=f"told apart by {key}"):
        read(text, column=3)
    assert read(text, column=3, where={key: rows[0][1]}).rate_bps.std() == 0
    assert read(text, column=3, merge=True).samples == len(rows)


def test_like_series_in_turn_are_a_doubt_only_for_volumes(read):
    text = table("time,was,value", [(20 * row, 1 + row % 3, 600) for row in range(90)])
    assert read(text, unit="bit/s").mean_bps == 600
    with pytest.raises(TraceError, match="--where was=1"):
        read(text, unit="B")


def test_a_blank_line_does_not_hide_that_one_series_follows_another(read):
    text = table("time,was,rate_bps", apart("ab", [5, 7], pause_s=900)).replace("\n950,", "\n\n950,")
    with pytest.raises(TraceError, match="--where was=a"):
        read(text)


def test_rows_as_the_clock_do_not_blend_series(read):
    with pytest.raises(TraceError, match="--where link=lo"):
        read("link,rate_bps\n" + "lo,1\nwwan0,9\n" * 6, column=2, step="1s")


def test_each_cell_has_one_series(saved):
    rows = [(cell, *row) for cell in "xy" for row in sorted(staggered({"up": 30, "down": 30}))]
    with pytest.raises(TraceError, match="add --each way"):
        TraceSource(trace=saved(table("cell,time,way,rate_bps", rows)), column=4).read_each(["cell"])


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("CellID", lambda row, _: row // 25 % 3),
        ("CellID", lambda row, _: int(row**0.5) // 4),
        ("mode", lambda row, _: "LTE" if row < 70 else "NR"),
        ("harq", lambda row, _: row % 8),
        ("Sekunde", lambda row, _: row % 60),
        ("Minuten", lambda row, _: row // 60),
        ("down_kbps", lambda row, _: 100 + row % 7),
        ("state", lambda _, rng: rng.choice(["idle", "busy", "lost"])),
        ("quality", lambda _, rng: rng.choice(["good", "average", "poor"])),
    ],
)
def test_a_state_is_no_series(read, name, cell):
    rng = np.random.default_rng(1)
    text = table(f"time,{name},rate_bps", ((row, cell(row, rng), 5) for row in range(200)))
    assert read(text, column=3).samples == 200


def test_a_measurement_that_is_made_now_and_then_is_no_series(read):
    rows = ((row + 0.4 * (row % 2), "-" if row % 10 else 0, 5) for row in range(200))
    assert read(table("time,ping_loss,rate_bps", rows), column=3).samples == 200


@pytest.mark.parametrize("spelling", ["%a", "%d.%m.%Y"])
def test_nor_is_the_day_of_a_log_that_stops_each_night(read, spelling):
    days = [date(1970, 1, 1) + timedelta(days=day) for day in range(3)]
    rows = [
        (86_400 * at + 600 * row, f"{day:{spelling}}", 5) for at, day in enumerate(days) for row in range(48)
    ]
    assert read(table("time,Tag,rate_bps", rows), column=3).samples == 144


def test_a_weekday_is_no_series(read):
    days = [date(2024, 1, 1) + timedelta(days=day) for day in range(60)]
    assert read(table("date,wd,rate_bps", ((day, f"{day:%a}", 5) for day in days))).samples == 60


@pytest.mark.parametrize(
    "summary", ["Total,,900", "Zwischensumme,,900", "合计,,900", ",Summe,900", "30,Daily total,900"]
)
@pytest.mark.parametrize("after", [4, 8])
def test_a_summary_is_no_sample(read, summary, after):
    lines = [f"{10 * row},a,5" for row in range(8)]
    lines.insert(after, summary)
    assert read("time,cell,rate_bps\n" + "\n".join(lines), column=3).rate_bps.tolist() == [5] * 8


def test_a_days_total_is_not_its_midnight(read):
    rows = [
        (f"2024-05-0{day}", *row)
        for day in (1, 2)
        for row in (*((hour, 5) for hour in range(24)), ("Total", 120))
    ]
    assert read(table("date,hour,rate_bps", rows)).rate_bps.tolist() == [5] * 48


def test_a_summary_is_no_step(read):
    assert read("at,rate_bps\n" + ("x,5\n" * 9 + "Total,45\n") * 2, step="1s").rate_bps.tolist() == [5] * 18


@pytest.mark.parametrize(("mean_gap_s", "digits"), [(0.01, 6), (0.2, 0), (40, 0)])
def test_events_are_added_up(read, mean_gap_s, digits):
    times = np.random.default_rng(2).exponential(mean_gap_s, 3000).cumsum().round(digits)
    text = table("time,bytes", ((time, 500 + 10 * (row % 7)) for row, time in enumerate(times)))
    with pytest.raises(TraceError, match="--events or --no-events"):
        read(text)
    assert read(text, events=True).mean_bps == pytest.approx(8 * 530 * 3000 / np.ptp(times), rel=0.02)


def test_a_step_with_no_event_is_idle(read):
    trace = read("at,bytes\n100,5\n101,5\n125,20\n129,10\n", events=True, step="10 s", time_column="at")
    assert (trace.time_s.tolist(), trace.rate_bps.tolist()) == ([100, 110, 120], [8, 0, 24])


def test_volumes_that_were_exported_twice_are_not_doubled(read):
    assert read(table("time,bytes", sorted([(0, 10), (10, 30), (20, 20)] * 2))).mean_bps == 16


@pytest.mark.parametrize("name", ["use (%)", "prb_pct", "UtilPercent"])
def test_a_header_shows_a_percentage(read, name):
    assert read(f"time,{name}\n0,10\n1,30\n", unit="50 Mbit/s").mean_bps == 10e6
    assert read(f"time,{name}\n0,10%\n1,30%\n", unit="50 Mbit/s").mean_bps == 10e6
    assert read(f"time,{name}\n0,10\n1,30\n", unit="0.5 Mbit/s", percent=False).mean_bps == 10e6
    for text, unit in (("0,0.1\n1,0.3", "50 Mbit/s"), ("0,10\n1,30", "0.5 Mbit/s")):
        with pytest.raises(TraceError, match="--percent or --no-percent"):
            read(f"time,{name}\n{text}", unit=unit)


def test_a_scale_is_no_share(read):
    assert read("time,load\n0,10\n1,30\n", unit="10 kbit/s").mean_bps == 200e3
    assert read("time,load\n0,0.9\n1,1.1\n", unit="10 Mbit/s").mean_bps == 10e6


def scraped(scrape_s, step_s, rate=lambda _: 1000):
    """A counter's value at each step, where it is brought up to date at each scrape."""
    totals = np.cumsum([rate(scrape) * scrape_s for scrape in range(1800 // scrape_s + 1)])
    return [(1_700_000_000 + time, int(totals[time // scrape_s])) for time in range(3, 1800, step_s)]


def answer(points):
    series = {"metric": {"__name__": "sent_bytes_total"}, "values": [[t, str(v)] for t, v in points]}
    return json.dumps({"status": "success", "data": {"result": [series]}})


@pytest.mark.parametrize(("scrape_s", "step_s"), [(15, 1), (15, 5), (15, 10), (60, 14), (30, 20), (15, 15)])
def test_a_counter_that_is_read_more_often_than_it_is_scraped_is_steady(read, scrape_s, step_s):
    trace = read(answer(scraped(scrape_s, step_s)))
    assert trace.slots(step_s).rate_bps == pytest.approx(8000) and trace.duration_s > 1700


def test_an_idle_scrape_stays_idle(read):
    rates = np.random.default_rng(3).choice([0, 1000, 3000], 200)
    trace = read(answer(scraped(15, 5, rates.__getitem__)))
    assert trace.rate_bps[:300].tolist() == (8 * rates[1:101]).repeat(3).tolist()


def test_a_counter_that_idles_at_random_is_left_alone(read):
    rates = np.random.default_rng(4).choice([0, 1000, 3000], 200)
    assert read(answer(scraped(15, 15, rates.__getitem__))).rate_bps.tolist() == (8 * rates[1:120]).tolist()


def test_even_bursts_in_any_other_file_are_asked_about(read):
    text = table("time,bytes", scraped(15, 5))
    with pytest.raises(TraceError, match="--scrape 15s"):
        read(text)
    assert set(read(text, scrape="15 s").rate_bps) == {8000}
    assert set(read(text, scrape="5 s").rate_bps) == {0, 24000}


@pytest.mark.parametrize(
    ("totals", "rate_bps"),
    [
        ([row * 900_000_000 % 2**32 for row in range(100)], 24e6),
        ([row * 1_500_000_000 % 2**32 for row in range(100)], 40e6),
        ([9_000_000_000 + 3750 * (row // 25) for row in range(101)], 4),
    ],
    ids=["wraps often", "wraps in three polls", "nearly idle"],
)
def test_a_counter_that_hardly_looks_like_one_is_asked_about(read, totals, rate_bps):
    text = table("time,ifOutOctets", ((300 * row, total) for row, total in enumerate(totals)))
    with pytest.raises(TraceError, match="--counter or --no-counter"):
        read(text)
    assert read(text, counter=True, scrape="5 min").mean_bps == rate_bps


def test_a_counter_is_read_through_the_hour_that_a_local_clock_repeats(read):
    trace = read(table("time,bytes", ((300 * (row - 12 * (row >= 60)), 300 * row) for row in range(200))))
    assert set(trace.rate_bps) == {8}


@pytest.mark.parametrize("failed", [(), (30,), (30, 31, 50)])
def test_a_zero_for_a_failed_poll_is_no_reset(read, failed):
    trace = read(table("time,bytes", ((row, 0 if row in failed else 10 * row) for row in range(80))))
    assert (set(trace.rate_bps), trace.missing) == ({80}, len(failed))


@pytest.mark.parametrize(("coarse", "fine"), [(20, 100), (100, 20)])
def test_volumes_whose_step_changes_are_asked_about(read, coarse, fine):
    periods_s = np.repeat([300, 60], [coarse, fine])
    times_s = periods_s.cumsum() - periods_s
    text = table("time,bytes", zip(times_s, periods_s, strict=True))
    with pytest.raises(TraceError, match="--events"):
        read(text)
    assert read(text, events=True, step="5 min").mean_bps == 8


def test_rows_that_are_only_fewer_for_a_while_are_not(read):
    times_s = np.repeat([300, 60], [20, 100]).cumsum()
    assert read(table("time,bytes", ((time_s, 60) for time_s in times_s))).mean_bps == 8


@pytest.mark.parametrize("rest", ["", ",note"])
@pytest.mark.parametrize("keys", [{}, {"step": "1 s"}])
def test_a_header_that_comes_again_in_another_order_is_refused(read, rest, keys):
    text = f"time,rx_bps,tx_bps{rest}\n0,1,5\n1,1,5\n2,1,5\ntime,tx_bps,rx_bps{rest}\n3,5,1\n4,5,1\n5,5,1\n"
    with pytest.raises(TraceError, match="line 5 is a header"):
        read(text, column="tx_bps", **keys)


def test_a_change_across_missing_rows_is_spread_over_all_their_time(read):
    points = [point for at, point in enumerate(scraped(15, 5)) if not 61 <= at < 120]
    assert read(answer(points), scrape="15 s").rate_bps.max() == pytest.approx(8000, rel=0.01)
