import json
import math

import pytest
from click.testing import CliRunner

from ebbline.cli import main
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.scenario import load_scenario

TEXT = "t,cell,load\n0,a=1,0.1\n60,a=1,\n120,a=1,0.3\n0,b,0.9\n"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_trace_prints_the_four_figures(saved):
    options = ["--column", "3", "--time-column", "t", "--unit", "10 Mbit/s", "--where", "cell=a=1"]
    figures = json.loads(run("trace", saved(TEXT), *options, "--json").stdout)
    assert [figures[key] for key in ("samples", "missing", "step_s", "mean_bps")] == [2, 1, 60, 2e6]
    assert "3 min from 0 s, 33.3% in gaps" in run("trace", saved(TEXT), *options).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--unit", "5"], "--unit: expected a unit"),
        (["--step", "1"], "--step: expected a time with its unit"),
        (["--step", "1s", "--time-column", "t"], "not both"),
        (["--where", "cell"], "COLUMN=VALUE"),
        (["--column", "lode"], "'t', 'cell', 'load'"),
    ],
)
def test_a_mistake_gets_a_message(saved, options, message):
    result = run("trace", saved(TEXT), *options)
    assert result.exit_code and message in result.stderr and not result.stdout


@pytest.fixture
def cycle(tmp_path, monkeypatch):
    """Writes `cells.csv`, with a daily cycle for a cell whose name needs every kind of quoting."""
    monkeypatch.chdir(tmp_path)

    def write(step_s, rows):
        loads = (0.4 + 0.3 * math.sin(2 * math.pi * row * step_s / 86400) for row in range(rows))
        lines = (f'{row * step_s},"a""\\é\x7f",{load:.3f}\n' for row, load in enumerate(loads))
        (tmp_path / "cells.csv").write_text("time,the cell,load\n" + "".join(lines))
        return ["cells.csv", "--column", "load", "--unit", "100 Mbit/s", "--where", 'the cell=a"\\é\x7f']

    return write


def test_two_commands_lead_from_a_trace_to_a_report(cycle, tmp_path):
    assert "ebbline evaluate work/site.toml" in run("init", *cycle(3600, 168), "-o", "work/site.toml").stdout
    scenario = load_scenario("work/site.toml")
    assert (scenario.slot_s, scenario.slots, scenario.capacity_bps) == (3600, 24, 100e6)
    result = run("evaluate", "work/site.toml", "--seeds", 2, "--no-planning", "--report", "report.html")
    assert result.exit_code == 0 and "MDOP" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("step_s", "rows", "slot_s", "slots"),
    [(0.1, 1000, 0.1, 250), (1, 100, 1, 25), (5, 6, 5, 6), (10, 20000, 120, 720), (86400, 365, 86400, 24)],
)
def test_the_starter_fits_any_step_and_length(cycle, step_s, rows, slot_s, slots):
    assert run("init", *cycle(step_s, rows)).exit_code == 0
    scenario = load_scenario("scenario.toml")
    assert (scenario.slot_s, scenario.slots) == (slot_s, slots)
    assert len(episodes(scenario).each[0].workload.ue)


def test_init_replaces_nothing_and_writes_nothing_that_cannot_load(cycle, tmp_path):
    options = cycle(3600, 48)
    assert "exists already" in run("init", *options, "-o", "cells.csv").stderr
    assert "--target: expected a rate" in run("init", *options, "--target", "lots").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["cells.csv"]
    run("init", *options, "--target", "30 Mbps", "--capacity", "80 Mbps")
    assert (load_scenario("scenario.toml").target_bps, load_scenario("scenario.toml").capacity_bps) == (
        30e6,
        80e6,
    )


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([*range(30), *range(3000, 3030)], [], "98.0% of the trace's time is in gaps"),
        (range(60), ["--capacity", "1 Mbit/s"], "but the capacity is 1 Mbit/s"),
    ],
)
def test_an_implausible_trace_is_no_scenario_unasked(saved, tmp_path, times, options, message):
    output = tmp_path / "site.toml"
    command = [
        "init",
        saved("time,mbps\n" + "".join(f"{time},5\n" for time in times)),
        "-o",
        output,
        *options,
    ]
    refusal = run(*command).stderr
    assert message in refusal and "--force" in refusal and not output.exists()
    assert run(*command, "--force").exit_code == 0 and output.exists()


def test_init_writes_the_answers_into_the_scenario(saved, tmp_path):
    file = saved("Süd\n1;2\n".encode("cp1252") + b"".join(b"%d;20\n" % time for time in range(30)))
    options = "--encoding latin1 --separator ; --header-line 2 --time-column 1 --column 2 --percent --merge --no-events"
    run(
        "init", file, *options.split(), "--scrape", "15s", "--unit", "50 Mbit/s", "-o", tmp_path / "site.toml"
    )
    scenario = load_scenario(tmp_path / "site.toml")
    assert (scenario.trace.samples, scenario.trace.mean_bps, scenario.capacity_bps) == (30, 10e6, 50e6)
    assert (scenario.background.encoding, scenario.background.scrape) == ("latin1", 15)
