import pytest

from ebbline_sdk.traces import TraceError


def table(*cells, name="rate", separator=";"):
    return "".join(f"{time}{separator}{cell}\n" for time, cell in [("time", name), *enumerate(cells)])


@pytest.mark.parametrize(
    ("name", "bps"),
    [
        ("RATE(MBit/s)", 1e6),
        ("throughput_mbps", 1e6),
        ("THROUGHPUT_MBPS", 1e6),
        ("uplinkKbps", 1e3),
        ("rate [kB/s]", 8e3),
        ("rate_MBps", 8e6),
        ("DL Mbit/s", 1e6),
        ("ul_kbit_s", 1e3),
        ("bytes_per_second", 8),
        ("bits per sec", 1),
        ("Speed (megabits per second)", 1e6),
        ("traffic (GB/h)", 8e9 / 3600),
        ("Volume (MB)", 8e6),
        ("rx_bytes", 8),
        ("ifInOctets", 8),
        ("rxkB/s", 8192),
        ("uplinkBytes", 8),
        (r"\\GW1\Network Interface(I210)\Bytes Received/sec", 8),
        ("BytesSentPersec", 8),
        ("bytes_received_per_minute", 8 / 60),
        ("Volume (MB) per 15 min", 8e6 / 900),
        ("UL/DL bytes", 8),
    ],
)
def test_the_unit_in_a_header(read, name, bps):
    assert read(table(1, 1, name=name), column=2).mean_bps == pytest.approx(bps)


@pytest.mark.parametrize("name", ["Bytes Received/sec", "BytesSentPersec", "bytes sent per second"])
def test_a_rate_is_not_taken_for_the_volume_of_a_step(read, name):
    assert read(f"time,{name}\n0,5\n300,5\n").mean_bps == 40


@pytest.mark.parametrize(
    "name",
    [
        "DL_bitrate",
        "load",
        "traffic_mb",
        "cell_b",
        "rssi(dBm)",
        "bit_rate",
        "rx_bytes_rate",
        "use (%)",
        "rate (10^6 bit/s)",
        "bytes (thousands)",
        "rate (x1000 bps)",
        "Volume (MB) × 10",
        "totalkB/s",
        "Interface eth0: Bits received",
        "Avg cell thp UL (kbit)",
    ],
)
def test_a_unit_that_the_file_does_not_give_is_asked_for(read, name):
    with pytest.raises(TraceError, match="--unit"):
        read(table(1, 2, name=name), column=2)


def test_a_unit_with_an_amount_scales_a_share(read):
    assert read(table(0.1, 0.3), unit="50 Mbit/s").rate_bps.tolist() == [5e6, 15e6]
    assert read(table("10%", "30 %"), unit="50 Mbit/s").rate_bps.tolist() == [5e6, 15e6]


def test_a_given_unit_wins_over_the_header_and_says_so(read):
    trace = read(table(1, 1, name="rate_mbps"), unit="kbit/s")
    assert trace.mean_bps == 1e3
    assert "another unit" in trace.notes[0]


@pytest.mark.parametrize("unit", [None, "Gbit/s"])
@pytest.mark.parametrize("between", [",", " ", ""])
def test_each_row_may_give_its_own_unit(read, between, unit):
    rows = [("3.5", "Mbits/sec"), ("870", "Kbits/sec"), ("0", "bits/sec"), ("2", "kB/s")]
    text = "".join(f"{value}{between}{own}\n" for value, own in rows)
    assert read(text, column=1, step="1s", unit=unit).rate_bps.tolist() == [3.5e6, 870e3, 0, 16e3]


def test_a_neighbour_named_b_is_no_unit(read):
    assert read("time,rate,operator\n0,1,B\n1,1,B\n", column="rate", unit="kbit/s").mean_bps == 1e3


@pytest.mark.parametrize("cell", ["", "-", "n/a", "NaN", "null", "inf", "#DIV/0!", "#N/A", "timeout", "-1"])
def test_missing_is_never_zero(read, cell):
    trace = read(table(2, cell, 4), unit="bit/s")
    assert (trace.samples, trace.missing, trace.mean_bps, trace.step_s) == (2, 1, 3, 1)
    assert trace.slots(1).rate_bps.tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "12"], [1234.5, 12]),
        (["1\u00a0234,5", "1 000"], [1234.5, 1000]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["3,970", "4,430"], [3.97, 4.43]),
        (["3.970", "4.430"], [3.97, 4.43]),
        (["1,5E+3", "2"], [1500, 2]),
        (["１２", " 3 "], [12, 3]),
    ],
)
def test_numbers_as_spreadsheets_write_them(read, cells, values):
    assert read(table(*cells), unit="bit/s").rate_bps.tolist() == values


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ('time,rate\n0,"1,234"\n1,5\n', ","),
        ("time;snr;rate\n0;6,5;1.234\n1;7,5;5\n", "."),
        ("time;rate\n0;1.234\n1;5\n", "."),
    ],
)
def test_a_mark_that_reads_both_ways_is_asked_for(read, text, mark):
    with pytest.raises(TraceError, match="--decimal"):
        read(text, column="rate", unit="bit/s")
    assert read(text, column="rate", unit="bit/s", decimal=mark).rate_bps[0] == 1.234
    assert read(text, column="rate", unit="bit/s", decimal=".,".replace(mark, "")).rate_bps[0] == 1234


@pytest.mark.parametrize("cell", ["about 5", "5 furlongs", "1.2.3", "5 MB"])
def test_a_garbled_value_is_refused_by_line(read, cell):
    with pytest.raises(TraceError, match=f"line 5 has '{cell}' in column 'rate'"):
        read("Title\n" + table("1 bit/s", 2, cell, 4), unit="bit/s")


def test_a_volume_is_spread_over_its_step_and_not_over_a_gap(read):
    trace = read("time,v\n0,75\n600,150\n1200,75\n3000,300\n", unit="MB")
    assert trace.rate_bps.tolist() == pytest.approx([1e6, 2e6, 1e6, 4e6])


def test_a_counter_is_noticed_and_its_reset_is_missing(read):
    totals = [*range(5000, 20000, 1000), *range(0, 30000, 2000)]
    trace = read(table(*totals, name="Sent Bytes"))
    assert trace.rate_bps.tolist() == [8000] * 14 + [16000] * 14
    assert (trace.missing, trace.slots(1).gaps.nonzero()[0].tolist()) == (1, [14])


def test_a_counter_divides_by_each_interval(read):
    trace = read("time,v\n0,0\n2,100\n2,100\n3,\n6,500\n", unit="B", counter=True)
    assert (trace.time_s.tolist(), trace.rate_bps.tolist()) == ([0, 2], [400, 800])


def test_a_few_rising_volumes_are_asked_about(read):
    text = table(*range(1, 9))
    with pytest.raises(TraceError, match="--counter or --no-counter"):
        read(text, unit="B")
    assert read(text, unit="B", counter=True).mean_bps == 8
    assert read(text, unit="B", counter=False).mean_bps == 36
    with pytest.raises(TraceError, match="not a rate"):
        read(text, unit="B/s", counter=True)
