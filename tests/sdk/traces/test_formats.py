"""Each tool's export in the forms that its releases and options give it."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from ebbline_sdk.traces import TraceError, TraceSource

NINE = 1_715_850_000  # 2024-05-16 09:00 UTC


def seen(trace):
    return (trace.time_s - NINE).tolist(), trace.rate_bps.tolist()


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (
            '"Date Time","Date Time(RAW)","In (speed)","In (speed)(RAW)","Coverage","Coverage(RAW)"\n'
            '"5/16/2024 11:05:00 AM - 11:10:00 AM","45428.3819444444","","","0 %","0000000000"\n'
            '"5/16/2024 11:00:00 AM - 11:05:00 AM","45428.3784722222","8,192 kbit/s","1024000.0000","100 %","1"\n'
            '"Averages (of 2 values)","","8,192 kbit/s","","",""\n',
            "In (speed)",
        ),
        (
            '"Datum Zeit";"Datum Zeit(RAW)";"Ein (Volumen)";"Ein (Volumen)(RAW)"\n'
            '"16.05.2024 11:00:00 - 11:05:00";"45428,3784722222";"300.000 KByte";"307200000,0000"\n'
            '"16.05.2024 11:05:00 - 11:10:00";"45428,3819444444";"";""\n'
            '"Summen (von 2 Werten)";"";"300.000 KByte";""\n',
            "Ein (Volumen)(RAW)",
        ),
        (
            'Date Time,In (volume)\n5/16/2024 9:00:00 AM - 9:05:00 AM,"300,000.0 KByte"\n'
            "5/16/2024 9:05:00 AM - 9:10:00 AM,\n",
            "In (volume)",
        ),
        (
            "Date Time,Date Time(RAW),Upload,Upload(RAW)\n5/16/2024 9:05:00 AM,45428.3784722222,8.192 Mbit/s,8.192\n"
            "5/16/2024 9:10:00 AM,45428.3819444444,,\n",
            "Upload",
        ),
    ],
    ids=["newest first", "German", "without raw columns", "a custom sensor"],
)
def test_prtg(read, text, column):
    assert seen(read(text, column=column)) == ([0], [pytest.approx(8_192_000)])


SADF = """# hostname;interval;timestamp;IFACE;rxkB/s;txkB/s
gate;600;2024-05-16 09:10:00 UTC;lo;1.00;1.00
gate;600;2024-05-16 09:10:00 UTC;wwan0;2.00;10.50
gate;-1;2024-05-16 09:14:10 UTC;LINUX-RESTART\t(2 CPU)
# hostname;interval;timestamp;IFACE;rxerr/s;txerr/s
gate;600;2024-05-16 09:10:00 UTC;wwan0;0.00;77.00
# hostname;interval;timestamp;IFACE;rxkB/s;txkB/s
gate;600;2024-05-16 09:30:00 UTC;wwan0;2.00;20.00
"""


def sadf_json():
    samples = [
        {
            "timestamp": {"date": "2024-05-16", "time": clock, "utc": 1, "interval": 600},
            "network": {"net-dev": [{"iface": name, "rxkB": 2, "txkB": sent} for name in ("lo", "wwan0")]},
        }
        for clock, sent in (("09:10:00", 10.5), ("09:30:00", 20))
    ]
    return json.dumps({"sysstat": {"hosts": [{"nodename": "gate", "statistics": [*samples, {}]}]}})


@pytest.mark.parametrize(
    "text",
    [
        SADF,
        SADF.replace(".", ","),
        SADF.replace("2024-05-16 09:10:00 UTC", str(NINE + 600)).replace(
            "2024-05-16 09:30:00 UTC", str(NINE + 1800)
        ),
        sadf_json(),
    ],
    ids=["-d", "decimal commas", "-U", "-j"],
)
def test_sadf(read, text):
    trace = read(text, column="txkB/s", unit="kB/s", where={"IFACE": "wwan0"})
    assert seen(trace) == ([600, 1800], [10.5 * 8192, 20 * 8192])
    with pytest.raises(TraceError, match="--where IFACE=lo"):
        read(text, column="txkB/s", step="10 min")


def dstat_run(command, stamps, date="16 May 2024"):
    rows = "".join(f"{stamp},3,0,{sent}\n" for stamp, sent in zip(stamps, (0, 800, 1600), strict=True))
    return (
        f'"Host:","gate",,,,"User:","ops"\n"Cmdline:","{command}",,,,"Date:","{date} 09:00:00 UTC"\n'
        f'"system","load avg","net/wwan0",\n"time","1m","recv","send"\n{rows}'
    )


@pytest.mark.parametrize(
    ("title", "options", "day", "rates"),
    [
        ("Dstat 0.7.4", "--bits", "16-05", [6400, 12800]),
        ("pcp-dstat 6.0.1", "", "16-05", [6400, 12800]),
        ("dool 1.2.0", "--bits", "May-16", [6400, 12800]),
        ("dool 1.3.8", "", "May-16", [800, 1600]),
        ("dool 1.3.8", "--bytes", "May-16", [6400, 12800]),
    ],
)
def test_dstat_and_dool(read, title, options, day, rates):
    run = dstat_run(f"tool -tn {options}", [f"{day} 09:00:0{second}" for second in range(3)])
    assert seen(read(f'"{title} CSV output"\n"Author:","x"\n{run}', column="send")) == ([1, 2], rates)


def test_dstats_packets_are_not_taken_for_its_bytes(read):
    header = '"system","net/total",,"pkt/total",\n"date/time","recv","send","#recv","#send"\n'
    rows = "16-05 09:00:00,1,10,2,2\n16-05 09:00:01,1,30,2,2\n"
    assert read(f'"Dstat 0.7.0 CSV output"\n"Host:","gate"\n\n{header}{rows}', column="send").mean_bps == 160


def test_a_counter_may_have_a_number_for_its_name(read):
    info = LISTED.format(900, "").replace("Drops Vol.UL", "15267.1 152671")
    assert read(counters(("2024-05-16T09:15:00Z", info)), column=152671, unit="B").mean_bps == 8
    assert read(counters(("2024-05-16T09:15:00Z", info)), column="15267.1", unit="300 B").mean_bps == 8


def test_dstats_runs_are_appended_and_pass_the_new_year(read):
    first = dstat_run("dstat", ["31-12 23:59:58", "31-12 23:59:59", "01-01 00:00:00"], "31 Dec 2023")
    second = dstat_run("dstat", [f"16-05 09:00:0{second}" for second in range(3)])
    trace = read(f'"Dstat 0.7.4 CSV output"\n{first}\n\n{second}', column="net/wwan0:send")
    assert trace.time_s.tolist() == [1_704_067_199, 1_704_067_200, NINE + 1, NINE + 2]


def interval(start, end, rate, omitted=False):
    total = {"start": start, "end": end, "bits_per_second": rate, "omitted": omitted}
    return {"sum": total, "sum_bidir_reverse": {**total, "bits_per_second": 10 * rate}}


START = {"timestamp": {"timesecs": NINE}}
INTERVALS = [interval(0, 1, 9, omitted=True), interval(0, 1, 1), interval(1, 2, 2), interval(2, 2.01, 99)]
EVENTS = [("start", START), *(("interval", one) for one in INTERVALS), ("end", {})]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"start": START, "intervals": INTERVALS}, indent=1),
        json.dumps({"start": {}, "intervals": [], "error": "busy"})
        + json.dumps({"start": START, "intervals": INTERVALS}),
        "\n".join(json.dumps({"event": event, "data": data}) for event, data in EVENTS) + '\n{"event": "sta',
    ],
    ids=["--json", "appended", "--json-stream"],
)
def test_iperf3(read, text):
    assert seen(read(text)) == ([0, 1], [1, 2])
    assert seen(read(text, where={"direction": "reverse"})) == ([0, 1], [10, 20])


def iperf_lines(*lines):
    return "".join("[{:>3}]  {:.2f}-{:.2f}  sec  1.0 MBytes  {}\n".format(*line) for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        iperf_lines(
            (5, 0, 1, "8.192 Kbits/sec"), (5, 1, 2, "2 KBytes/sec"), (5, 0, 2, "1 Mbits/sec  0  sender")
        ),
        iperf_lines((4, 0, 1, "8192 bits/sec"), (4, 0, 2, "1 Mbits/sec"), (5, 0, 1, "2048 Bytes/sec")),
        iperf_lines(
            *(
                (id, s, s + 1, f"{s + 1 if id == 'SUM' else 7} KBytes/sec")
                for s in (0, 1)
                for id in (5, 7, "SUM")
            )
        ),
        "".join(
            f"20240516090001,a,1,b,2,3,{rest}\n"
            for rest in ("0.0-1.0,1,8192", "1.0-2.0,1,16384", "0.0-2.0,1,5")
        ),
    ],
    ids=["one stream", "two tests", "parallel", "-y C"],
)
def test_iperfs_lines(read, text):
    trace = read(text)
    assert (trace.time_s.tolist(), trace.rate_bps.tolist()) == ([0, 1], [8192, 16384])


def test_an_iperf3_test_of_one_stream_is_kept_beside_a_test_of_several(read):
    alone = [(5, 0, 1, "1 bits/sec"), (5, 1, 2, "2 bits/sec"), (5, 0, 2, "9 bits/sec  sender")]
    several = [(id, s, s + 1, f"{6 if id == 'SUM' else 3} bits/sec") for s in (0, 1) for id in (5, 7, "SUM")]
    assert read(iperf_lines(*alone, *several)).rate_bps.tolist() == [1, 2, 6, 6]


def test_vnstat_gives_its_finest_whole_periods(read):
    def entry(hour, minute, sent):
        return {
            "date": {"year": 2024, "month": 5, "day": 16},
            "time": {"hour": hour, "minute": minute},
            "rx": 0,
            "tx": sent,
        }

    traffic = {
        "fiveminute": [entry(9, 0, 300), entry(9, 30, 600)],
        "hour": [entry(9, 0, 900), entry(10, 0, 1)],
    }
    interfaces = [
        {"name": name, "updated": entry(10, 5, 0), "traffic": traffic} for name in ("eth0", "wwan0")
    ]
    text = json.dumps({"jsonversion": "2", "interfaces": interfaces})
    with pytest.raises(TraceError, match="--where interface=eth0"):
        read(text, column="tx")
    assert seen(read(text, column="tx", where={"interface": "wwan0"})) == ([0, 1800], [8, 16])
    assert seen(read(text, column="tx", where={"interface": "wwan0", "period": "hour"})) == ([0], [2])


def test_the_first_vnstat_counts_kibibytes(read):
    hours = [{"id": 9, "date": {"year": 2024, "month": 5, "day": 16}, "rx": 0, "tx": 450}]
    hours.append({"id": 10, "date": {"year": 1970, "month": 1, "day": 1}, "rx": 0, "tx": 0})
    text = json.dumps({"jsonversion": "1", "interfaces": [{"id": "eth0", "traffic": {"hours": hours}}]})
    assert seen(read(text, column="tx", unit="B")) == ([0], [1024])


@pytest.mark.skipif(not shutil.which("rrdtool"), reason="needs rrdtool")
@pytest.mark.parametrize(
    "command",
    [
        "xport",
        "xport --enumds --showtime",
        "xport --json",
        "xport --json --showtime",
        "fetch a.rrd AVERAGE",
        "dump",
    ],
)
def test_what_rrdtool_itself_writes(read, tmp_path, command):
    def rrdtool(words):
        return subprocess.run(
            ["rrdtool", *words.split()], cwd=tmp_path, check=True, capture_output=True
        ).stdout

    archives = "RRA:MAX:0.5:1:9 RRA:AVERAGE:0.5:2:9 RRA:AVERAGE:0.5:1:9"
    rrdtool(f"create a.rrd -b {NINE} -s 300 DS:in:GAUGE:600:U:U DS:out:GAUGE:600:U:U {archives}")
    rrdtool(f"update a.rrd {NINE + 300}:1:10 {NINE + 600}:2:20")
    rest = "a.rrd" if command == "dump" else f"-s {NINE} -e {NINE + 900}"
    series = "--step 300 DEF:a=a.rrd:in:AVERAGE DEF:b=a.rrd:out:AVERAGE XPORT:a XPORT:b:out" * (
        "xport" in command
    )
    assert seen(read(rrdtool(f"{command} {rest} {series}"), column="out", unit="B/s")) == (
        [0, 300],
        [80, 160],
    )


def test_srsran_over_udp_names_no_empty_cell(read):
    reports = [
        {"timestamp": NINE, "rlc_metrics": []},
        {"timestamp": NINE, "cell_metrics": {}, "ue_list": [{"ue_container": {"pci": 7, "ul_brate": 5}}] * 2},
        {"timestamp": NINE + 1, "cell_metrics": {}, "ue_list": []},
    ]
    assert seen(read("".join(json.dumps(report, indent=1) for report in reports))) == ([0, 1], [10, 0])


def test_an_idle_neighbour_does_not_halve_a_cells_load(read):
    busy = [{"ue_container": {"pci": 7, "ul_brate": 5}}]
    reports = [
        {"timestamp": NINE + second + lag, "cell_metrics": {}, "ue_list": ues}
        for second in range(4)
        for lag, ues in ((0, busy * (second < 3)), (0.002, []))
    ]
    assert seen(read("\n".join(map(json.dumps, reports)))) == ([0, 1, 2, 3], [5, 5, 5, 0])


def test_srsran_over_a_websocket_has_all_cells_together(saved):
    cells = [{"cell_metrics": {"pci": pci}, "ue_list": [{"ul_brate": 10 * pci}]} for pci in (1, 2)]
    lines = [
        {"cmd": "metrics_subscribe"},
        *({"timestamp": f"2024-05-16T09:00:0{s}.000", "cells": cells} for s in (0, 1)),
    ]
    source = TraceSource(trace=saved("\n".join(map(json.dumps, lines))))
    assert seen(source.read_each(["pci"])["2",]) == ([0, 1], [20, 20])
    with pytest.raises(TraceError, match="--where pci=1"):
        source.read()


def counters(*infos, root="measCollecFile"):
    body = "".join(
        f'<measInfo><granPeriod duration="PT15M" endTime="{end}"/>{rest}</measInfo>' for end, rest in infos
    )
    return f'<{root} xmlns="urn:x"><measData><managedElement localDn="enb"/>{body}</measData></{root}>'


NUMBERED = '<measType p="2">Vol.UL</measType><measType p="1">Drops</measType>'
NUMBERED += '<measValue measObjLdn="Cell=1"><r p="1">3</r><r p="2">900</r></measValue>'
LISTED = "<measTypes>Drops Vol.UL </measTypes>"
LISTED += '<measValue measObjLdn="Cell=1"><measResults>3 {} </measResults>{}</measValue>'


@pytest.mark.parametrize("root", ["measCollecFile", "measDataFile"])
def test_3gpp_counters_in_both_forms(read, root):
    text = counters(
        ("2024-05-16T11:15:00+02:00", NUMBERED),
        ("2024-05-16T11:15:00+02:00", NUMBERED.replace("Vol.UL", "Other").replace("Cell=1", "Board=1")),
        ("2024-05-16T09:30:00Z", LISTED.format("NIL", "")),
        ("2024-05-16T09:45:00Z", LISTED.format(5, "<suspect>true</suspect>")),
        ("202405161300+0300", LISTED.format(1800, "<suspect>false</suspect>")),
        root=root,
    )
    trace = read(text, column="vol.ul", unit="kbit")
    assert (seen(trace), trace.missing, trace.step_s) == (([0, 2700], [1000, 2000]), 2, 900)
    with pytest.raises(TraceError, match="--where measObjLdn=Cell=1"):
        read(text.replace("Other", "Vol.UL"), column="Vol.UL", unit="kbit")
    with pytest.raises(TraceError, match=r"the counters are 'Vol\.UL', 'Drops', 'Other'"):
        read(text, column="Vol.DL", unit="kbit")
    with pytest.raises(TraceError, match="distribution"):
        read(text.replace(">900<", ">9,100<"), column="Vol.UL", unit="kbit")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}', "JSON of no known kind"),
        ('{"ue_list": []}\n{"ue_list": [],}', "damaged at line 2"),
        ('{"status": "success", "warnings": ["remote_read: down"]}', "part of the load may be missing"),
        ('<?xml version="1.0"?><a/>', "XML of no known kind"),
        ('{"start": {}, "intervals": [], "error": "refused"}', "iperf3 says 'refused'"),
        ('{"vnstatversion": "2"}', "begins like vnstat's JSON"),
        (" hour        rx      |     tx      |    total    |   avg. rate", "vnstat --json"),
        (SADF.replace("txerr/s", "txerr/s[...]"), "sadf -h"),
    ],
)
def test_a_refusal_says_what_the_file_is(read, text, message):
    with pytest.raises(TraceError, match=message):
        read(text)


def test_a_damaged_export_is_read_or_refused_but_never_crashes(read):
    rng, outcomes = random.Random(0), set()
    columns = {"prtg": 5, "sadf": "txkB/s", "gate": 3, "dsta": "send", "vnst": "tx", "xpor": "out"}
    for path in sorted((Path(__file__).parent / "exports").iterdir()) * 8:
        text = path.read_text()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = (
                text[:at]
                + rng.choice([*',;"\n -:.<0', "", "9" * 25])
                + text[at + rng.choice([0, 1, 9, 999]) :]
            )
        try:
            outcomes.add(read(text, column=columns.get(path.name[:4]), unit="B").mean_bps >= 0)
        except TraceError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
