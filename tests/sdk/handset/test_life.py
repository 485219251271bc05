from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from ebbline import HandsetState
from ebbline.handset.logbook import Logbook
from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.commands.init import init
from ebbline_sdk.handset.charts import charts
from ebbline_sdk.handset.course import course_for
from ebbline_sdk.handset.episodes import Journey, Transfer
from ebbline_sdk.handset.harness import simulate
from ebbline_sdk.handset.life import MONDAY_S
from ebbline_sdk.handset.links import Links, Recording
from ebbline_sdk.handset.logbook import Log, read_log
from ebbline_sdk.handset.timetable import Timetable, timetable
from ebbline_sdk.scenario import BUNDLED
from ebbline_sdk.schema import ScenarioError

BUS = (BUNDLED / "demo-bus.toml").read_text()


@pytest.fixture
def bus(tmp_path):
    def make(*changes):
        text = BUS
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "bus.toml").write_text(text)
        return load_scenario(tmp_path / "bus.toml")

    return make


class Cellular:
    def decide(self, state):
        return "cellular"


def test_a_life_has_its_classes_at_their_hours_after_a_week_that_is_not_counted(bus):
    [life] = course_for(bus(), {}, 1, 0).trips
    counted = [transfer for transfer in life.transfers if transfer.counted]
    assert (len(life.transfers), len(counted), life.renewal) == (35 * 20, 28 * 20, 7 * 2880)
    assert {(t.name, t.priority) for t in counted} == {("incident", 0), ("log", 1), ("clip", 2), ("video", 3)}
    assert all(5.5 <= transfer.arrival / 120 % 24 < 22.5 for transfer in counted)


def test_a_budget_stops_cellular_until_it_renews(bus):
    scenario = bus(('"30 GB", period = "28 d"', '"50 MB", period = "5 min"'))
    links = Links(np.full(40, 8e6), np.zeros(40))
    life = Journey(0, [Transfer(0, 5, 4e7), Transfer(5, 9, 4e7), Transfer(10, 15, 4e7)])
    assert simulate(scenario, links, [life], Cellular())["late_bytes"].tolist() == [0, 3e7, 0]
    free = bus(("duration", "cellular_metered = false\nduration"), ('"30 GB"', '"1 B"'))
    assert simulate(free, links, [life], Cellular())["cost"].tolist() == [0, 0, 0]


def test_the_timetable_rule_pays_at_the_last_moment_for_what_the_night_cannot_take(bus):
    scenario = bus()
    rule = Timetable(scenario, timetable(scenario, None, 5e5), 8e6, 5e5)

    def action(before_s, budget=None):
        # Ten minutes of the night take 3 GB. The other 2 GB need 3,200 s, and 330 s are kept in hand.
        links = {"cellular_bps": 8e6, "wifi_bps": 0, "time_s": MONDAY_S + 22.5 * 3600 - before_s}
        cap = {"cellular_budget_bytes": budget, "budget_renews_s": 10 * 86400}
        return rule.decide(
            HandsetState(remaining_bytes=5e9, deadline_s=before_s + 600, **links, **cap)
        ).action

    assert [action(3540), action(3520, 7.5e9), action(3520, 7.7e9)] == ["idle", "idle", "cellular"]


def test_under_a_cap_the_agent_gives_up_only_the_large_files(bus, few):
    scenario = bus(('"30 s"', '"2 min"'), ('"28 d"', '"5 d"'), ('"30 GB"', '"3.5 GB"'))
    found = evaluate(scenario, seeds=1)
    totals = found.to_json()["per_life"]
    assert totals["bundled"]["late"]["incident"] == 0 < totals["on-the-spot"]["late"]["incident"]
    assert totals["bundled"]["cellular_bytes"] <= 3.5e9
    assert found.draws.max() == 4
    assert len(list(charts(found))) == 2


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('from = "22:30"', 'from = "25:00"', r"routine.wifi\[1\].from"),
        ("duration", 'sizes = ["1 MB"]\nduration', "sizes and deadlines, or traffic"),
        ('duration = "28 d"', 'duration = "4000 d"', "duration must be"),
        ("priority = 3", "priority = 0.5", "priority"),
    ],
)
def test_a_mistake_in_a_life_is_named(bus, old, new, words):
    with pytest.raises(ScenarioError, match=words):
        bus((old, new))


@pytest.fixture
def log(tmp_path):
    """Makes days with Wi-Fi for their first six hours, and a file each hour."""

    def make(days=4, first_hour=0, files=True):
        book = Logbook(path := tmp_path / f"log-{first_hour}.csv")
        for minute in range(60 * first_hour, 60 * (first_hour + 24 * days) + 1, 10):
            time_s, wifi_bps = (
                MONDAY_S + 60 * minute,
                None if minute % 1440 == 0 else 4e7 * (minute % 1440 < 360),
            )
            book.links(
                HandsetState(
                    remaining_bytes=[], deadline_s=[], time_s=time_s, cellular_bps=8e6, wifi_bps=wifi_bps
                )
            )
            if files and minute % 60 == 0:
                book.file(time_s, 1e8, 3 * 3600)
        return path

    return make


def test_a_spools_log_is_a_scenario_as_it_is_and_through_init(log, tmp_path, few):
    path = log()
    with path.open("a") as file:
        file.write("17993")  # a row that is still being written
    assert CliRunner().invoke(init, [str(path), "-o", str(tmp_path / "own/bus.toml")]).exit_code == 0
    direct, written = load_scenario(path), load_scenario(tmp_path / "own/bus.toml")
    assert Recording(written).links.wifi_bps.mean() == Recording(direct).links.wifi_bps.mean() == 1e7
    totals = evaluate(direct.model_copy(update={"slot_s": 60.0})).to_json()["per_life"]
    assert totals["bundled"]["late"] == {"priority 0": 0}
    assert totals["bundled"]["cellular_bytes"] == pytest.approx(16e8, rel=0.01)
    path.write_text(path.read_text() + ",links,x\n")
    with pytest.raises(ScenarioError, match=r"line \d+: expected a row"):
        load_scenario(path)


def test_what_a_device_logged_before_it_knew_the_time_is_left_out(log):
    whole = read_log(path := log())
    with path.open("a") as file:
        file.write("12.000,links,8000000,0,,,\n14.000,file,,,1000,60.000,0\n")
    np.testing.assert_array_equal(read_log(path).links, whole.links)
    np.testing.assert_array_equal(read_log(path).files, whole.files)


def test_the_hour_at_which_a_log_starts_does_not_change_the_answer(log):
    shares = []
    for hour in (0, 6, 15):
        scenario = load_scenario(log(first_hour=hour, files=False))
        scenario = scenario.model_copy(update={"slot_s": 120.0, "deadlines_s": [6 * 3600.0]})
        course = course_for(scenario, {}, 1, 0)
        shares.append(np.mean([course.links.wifi_bps[trip.start] > 0 for trip in course.trips]))
    assert shares == pytest.approx([0.25] * 3, abs=0.05)


def test_init_takes_two_columns_for_a_device(traced, tmp_path):
    traced([8] * 400, [0, 16] * 200)
    words = [
        str(tmp_path / "links.csv"),
        "--time-column",
        "t",
        "--unit",
        "Mbit/s",
        "-o",
        str(tmp_path / "a.toml"),
    ]
    assert CliRunner().invoke(init, [*words, "--cellular", "cellular", "--wifi", "wifi"]).exit_code == 0
    recording = Recording(load_scenario(tmp_path / "a.toml"))
    assert (recording.links.wifi_bps.mean(), recording.short) == (8e6, False)


def test_a_stored_log_keeps_opening():
    log = read_log(Path(__file__).parents[2] / "fixtures/device-log-1.csv")
    assert (log.links[0].tolist(), log.files[1].tolist()) == (
        [MONDAY_S, 8e6, 4e7],
        [MONDAY_S + 3600, 1e8, 1800, 1],
    )


def test_a_device_that_was_off_had_no_link():
    links = np.array([[0, 8e6, 0], [10_800, 8e6, 0], [11_400, 8e6, 0]])
    cellular, _ = Log(links, np.empty((0, 4))).traces(600)
    assert cellular.rate_bps.tolist() == [8e6] + [0] * 17 + [8e6]


@pytest.mark.parametrize("blank", [1, 2], ids=["cellular", "wifi"])
def test_two_links_are_matched_by_time_when_one_starts_later(traced, tmp_path, blank):
    traced([1] * 50, [1] * 50)
    rows = [["" if at == blank and second < 7 else second for at in range(3)] for second in range(50)]
    (tmp_path / "links.csv").write_text("t,cellular,wifi\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    links = Recording(load_scenario(tmp_path / "traced.toml")).links
    assert links.cellular_bps.tolist() == links.wifi_bps.tolist() == [1e6 * each for each in range(7, 50)]
