from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from ebbline_sdk.traces import TraceError

START = datetime(2024, 1, 30, 22, 30, tzinfo=UTC)
MOMENTS = [START + timedelta(minutes=45 * step) for step in range(40)]


@pytest.fixture
def times(read):
    def of(cells, name="time", **keys):
        text = f"{name};rate_bps\n" + "".join(f"{cell};1\n" for cell in cells)
        return read(text, column="rate_bps", time_column=1, **keys)

    return of


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M UTC",
        " %Y/%m/%d %H:%M ",
        "%Y.%m.%d_%H.%M.%S",
        "%Y-%m-%d_%H-%M-%S",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
        "%d/%m/%Y %H:%M",
        "%d/%m/%y %H:%M",
        "%d-%m-%Y %H:%M:%S",
        "%d.%m.%Y %H.%M.%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m.%d.%Y %H:%M",
        "%H:%M %d/%m/%Y",
        "%d-%b-%y %H:%M",
        "%d %B %Y %H:%M",
        "%b %d, %Y %I:%M %p",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a %b %d %H:%M:%S UTC %Y",
        "%a %b %e %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_dates_in_their_usual_spellings(times, spelling):
    trace = times(moment.strftime(spelling) for moment in MOMENTS)
    assert trace.time_s.tolist() == [moment.timestamp() for moment in MOMENTS]


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_epochs_show_their_unit_by_their_size(times, per_second):
    trace = times(int(moment.timestamp()) * per_second for moment in MOMENTS)
    assert (trace.time_s[0], trace.step_s) == (START.timestamp(), 2700)


def test_offsets_and_zones_follow_a_change_of_the_clocks(times):
    zones = [timezone(timedelta(hours=1), "CET")] * 20 + [timezone(timedelta(hours=2), "CEST")] * 20
    local = [moment.astimezone(zone) for moment, zone in zip(MOMENTS, zones, strict=True)]
    expected = [moment.timestamp() for moment in MOMENTS]
    assert times(moment.isoformat() for moment in local).time_s.tolist() == expected
    assert times(f"{moment:%a %b %d %H:%M:%S %Z %Y}" for moment in local).time_s.tolist() == expected
    with pytest.raises(TraceError, match="IST is ambiguous"):
        times(["2024-03-31 00:30 GMT", "2024-03-31 02:00 IST"])


def test_one_column_may_mix_spellings(times):
    trace = times(["2024-01-30 23:59:59", "2024-01-31", "2024-01-31T00:00:01.5", "31 Jan 2024 00:00:03"])
    assert (trace.time_s - trace.time_s[0]).tolist() == [0, 1, 2.5, 4]


def test_day_and_month_are_never_guessed(times):
    cells = ["01/02/2024", "01/03/2024", "01/04/2024"]
    with pytest.raises(TraceError, match="--date-order dmy"):
        times(cells)
    assert times(cells, date_order="mdy").duration_s == 3 * 86400
    assert times(cells, date_order="dmy").time_s[1] == datetime(2024, 3, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "spelling", ["{0.month}/{0.day}/2023 {0.hour}:00", "{0.day}/{0.month}/2023 {0.hour}:00"]
)
def test_rows_that_run_through_midnight_show_the_order(times, spelling):
    hours = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(1, 100)]
    assert times(map(spelling.format, hours)).time_s.tolist() == [hour.timestamp() for hour in hours]


def test_a_spreadsheets_serial_dates(times):
    days = [25569 + (START.timestamp() + 120 * step) / 86400 for step in range(5)]
    trace = times(f"{day:.10f}" for day in days)
    assert (trace.time_s[0], trace.step_s) == (START.timestamp(), 120)
    assert times([45321, 45322], name="Date").step_s == 86400
    assert times([45321, 45322]).step_s == 1
    with pytest.raises(TraceError, match="--time-unit"):
        times([45321.25, 45321.5])
    assert times([45321.25, 45321.5], time_unit="d").step_s == 21600


@pytest.mark.parametrize(
    ("name", "step_s"), [("t", 5), ("time_ms", 0.005), ("Time (min)", 300), ("hour", 18000)]
)
def test_plain_numbers_are_seconds_unless_the_header_says(times, name, step_s):
    assert times([0, 5, 10], name=name).step_s == step_s


def test_a_time_of_day_runs_on_past_midnight(times):
    assert times(["23:59:58", "23:59:59", "00:00:00"]).time_s.tolist() == [86398, 86399, 86400]
    assert times(["11:00 AM", "12:00 PM", "1:00 PM"]).time_s.tolist() == [39600, 43200, 46800]


@pytest.mark.parametrize("column", [None, "Date", "Time"])
def test_a_date_and_its_time_in_two_columns(read, column):
    text = "Date,Time,rate_bps\n" + "".join(f"{moment:%Y-%m-%d,%H:%M},1\n" for moment in MOMENTS)
    assert read(text, column=3, time_column=column).time_s.tolist() == [m.timestamp() for m in MOMENTS]


def test_rounded_times_are_spread(times):
    trace = times(10 * round(second / 10) for second in range(1000, 1100))
    assert (trace.samples, trace.step_s) == (100, 1)
    assert np.abs(trace.time_s - np.arange(1000, 1100)).max() < 6
    assert not trace.slots(5).gaps.any()


def test_times_that_repeat_and_skip_now_and_then(read):
    trace = read("time,rate_bps\n0,1\n1,2\n1,4\n2,5\n4,9\n5,9\n")
    slots = trace.slots(1)
    assert (trace.samples, trace.step_s) == (6, 1)
    assert (slots.rate_bps.tolist(), slots.gaps.nonzero()[0].tolist()) == ([1, 3, 5, 7, 9, 9], [3])


def test_rows_out_of_order_or_with_no_time(read):
    assert read("time,rate_bps\n2,30\n0,10\n1,20\n").rate_bps.tolist() == [10, 20, 30]
    assert read("time,rate_bps\n4,30\n,20\n0,10\n").time_s.tolist() == [0, 2, 4]
    assert read("time,rate_bps\n0,30\n1,20\n,10\n").missing == 1


def test_a_tenth_of_a_second_is_exact_at_an_epoch(times):
    assert times(f"{1_700_000_000 + step / 10:.1f}" for step in range(50)).step_s == 0.1


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2024-01-30", "2024-13-45", "2024-01-31"], "line 3 has '2024-13-45'"),
        (["Dec 15 16:04:38", "Dec 15 16:04:39"], "a date with its year"),
        (["5", "5"], "fewer than two different times"),
    ],
)
def test_times_that_cannot_be_read(times, cells, message):
    with pytest.raises(TraceError, match=message):
        times(cells)


def test_a_file_with_no_times_needs_a_step(read):
    with pytest.raises(TraceError, match="--step"):
        read("a,rate_bps\n5,1\n6,1\n", column="rate_bps")


def test_a_clock_that_jitters_has_the_step_that_it_was_set_to(times):
    jitter = np.random.default_rng(0).uniform(-0.02, 0.02, 50)
    assert times(1.7e9 + 60 * np.arange(50) + jitter).step_s == 60


def test_hours_as_network_managers_export_them(times):
    assert times([2024013123, 2024020100]).step_s == 3600
    assert times(["2024-01-31 23:00", "2024-01-31 24:00", "2024-02-01 01:00"]).unmeasured_s == 0


def test_a_clock_that_starts_again_is_not_blended(read):
    with pytest.raises(TraceError, match="several runs"):
        read("time,rate_bps\n0,1\n1,2\n2,3\n0,4\n1,5\n2,6\n")
    assert read("time,rate_bps\n" + "0,1\n1,2\n2,3\n" * 2).slots(1).rate_bps.tolist() == [1, 2, 3]
