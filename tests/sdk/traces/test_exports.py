"""Made-up exports of each kind that was once misread or refused, through the command."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from ebbline.cli import main

EXPORTS = Path(__file__).parent / "exports"
SHARE = '--column "Mean UL PRB use" --unit "50 Mbit/s"'


def trace(command):
    name, *options = shlex.split(command)
    return CliRunner().invoke(
        main, ["trace", str(EXPORTS / name), *options, "--json"], catch_exceptions=False
    )


@pytest.mark.parametrize(
    ("command", "mean_bps", "samples"),
    [
        ("long-staggered.csv --unit bit/s --where Series=gate-north", 2_003_500, 8),
        ("packets.csv --column Length --unit B --events", 16_800, 10),
        ('deliveries.up --events --time-unit ms --unit "1500 B"', 120_000, 3),
        (f"prb-percent.csv {SHARE} --percent", 10_000_000, 8),
        (f"prb-percent-header.csv {SHARE}", 10_000_000, 8),
        ('prtg-spans.csv --column "Traffic In (Speed)"', 1_281_593, 4),
        ('prtg-spans.csv --column "Traffic In (Volume)"', 1_281_593, 4),
        ("sadf-dev.csv --column txkB/s", 2_048_000, 4),
        ("sadf-all.csv --column txkB/s", 2_048_000, 4),
        ("gate.nmon --column wwan0-write-KB/s", 2_048_000, 4),
        ("dstat-no-year.csv --column send --unit B/s", 32_000, 16),
        ("dstat-appended.csv --column send --unit B/s --step 1s", 32_000, 16),
        ("iperf3.json", 4_000_000, 4),
        ("srsran.jsonl", 4_000_000, 4),
        ("vnstat.json --column tx --unit B", 4_000_000, 4),
        ("xport.json --column out --unit bit/s", 4_000_000, 4),
        ("xport.xml --column out --unit bit/s", 4_000_000, 4),
        ("pm-32435.xml --column UplinkOctets --unit B", 3_000_000, 3),
        ("iperf-server.txt --column 7 --step 1s", 4_000_000, 6),
        ("iperf-client.txt --column 8 --step 1s", 4_000_000, 12),
    ],
)
def test_the_right_mean(command, mean_bps, samples):
    figures = json.loads(trace(command).stdout)
    assert (figures["mean_bps"], figures["samples"]) == (pytest.approx(mean_bps), samples)


@pytest.mark.parametrize(
    ("command", "cause", "remedy"),
    [
        ("long-staggered.csv --unit bit/s", "several series", "--where Series=gate-north"),
        ("long-staggered.csv --unit bit/s --step 30s", "several series", "--where Series=gate-north"),
        ("packets.csv --column Length --unit B", "uneven times", "--events"),
        ('deliveries.up --step 1ms --unit "1500 B"', "times of events", "--events"),
        (f"prb-percent.csv {SHARE}", "percentage", "--percent"),
        ("sar-dev.txt --column txkB/s --where IFACE=wwan0", "laid out for people", "sadf -d"),
    ],
)
def test_a_question_names_the_cause_and_what_settles_it(command, cause, remedy):
    result = trace(command)
    assert result.exit_code == 1 and cause in result.stderr and remedy in result.stderr
