from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from ebbline import CellController, EbblineError
from ebbline.cell.core import plan
from ebbline.cell.outlook import expected_arrivals, expected_level
from ebbline.cell.policy import load_policy
from ebbline.cell.rules import LowClass
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.background import synthesise
from ebbline_sdk.cell.baselines import BLENDS, MARGINS, SWINGS, Tuned, baselines, tuned_rule, tuning_episodes
from ebbline_sdk.cell.episodes import episodes, unbroken
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.parts import span
from ebbline_sdk.cell.scenario import Site, Synthetic
from ebbline_sdk.cell.simulator import Queue

HEAD = 'kind = "cell"\nslot = "1 s"\nduration = "10 s"\ncapacity = "10 MB/s"\ntarget = "4 MB/s"\n'
CLASS = '[[traffic]]\nname = "a"\nues = 1\nsize = "5 MB"\nevery = "10 s"\n'
CLASS += 'tolerance = "2 s"\nlink = "2 MB/s"\nstart = "together"\n'
TRACE = '[background]\ntrace = "load.csv"\ntime_column = "t"\ncolumn = "load"\nunit = "MB/s"\n'


class AtOnce:
    def decide(self, state):
        return SimpleNamespace(rate_bps=state.link_bps)


@pytest.fixture
def scenario(tmp_path):
    def make(text, load=()):
        (tmp_path / "load.csv").write_text("t,load\n" + "".join(f"{t},{x}\n" for t, x in enumerate(load)))
        (tmp_path / "site.toml").write_text(text)
        return load_scenario(tmp_path / "site.toml")

    return make


def test_the_papers_basic_case_by_hand():
    """Unchecked, both UEs get 312.5 kB/s until the second ends at 32 s; the first then ends at 64 s."""
    basic = load_scenario("paper-basic")
    rules, trials = baselines(basic), episodes(basic)
    figures = {name: value[0] for name, value in simulate(trials, rules["no control"]).figures().items()}
    assert figures == pytest.approx(
        {
            "cost_bytes": 13e6,
            "excess_bytes": 8e6,
            "late_bytes": 2.5e6,
            "undelivered_bytes": 0,
            "offered_bytes": 40e6,
            "in_time_share": 0.9375,
            "mean_lateness_s": 4,
            "max_lateness_s": 4,
            "within_target_bytes": 32e6,
            "largest_excess_bytes": 125e3,
            "longest_excess_s": 64,
            "excesses": 1,
            "over_target_s": 64,
            "background_over_target_s": 0,
            "uploads": 2,
            "late_uploads": 1,
        }
    )
    assert simulate(trials, rules["MDOP"]).late_bytes.tolist() == [10e6, 0]  # 250 kB/s for 40 s, then 500
    assert simulate(trials, rules["laxity"]).cost_bytes == 0
    assert simulate(trials, load_policy()).cost_bytes == 0


def test_excess_leaves_out_the_backgrounds_own_and_capacity_shrinks_the_rest(scenario):
    outcome = simulate(episodes(scenario(HEAD + TRACE + CLASS, [3, 9, 1, 0, 5, 0, 0, 0, 0, 0])), AtOnce())
    assert (outcome.managed_bps[0, :4] / 8e6).tolist() == [2, 1, 2, 0]
    assert (outcome.excess_bytes[0, :5] / 1e6).tolist() == [1, 1, 0, 0, 0]
    assert (outcome.late_bytes.tolist(), outcome.lateness_s.tolist()) == ([2e6], [1.0])


def test_an_enforcer_that_yields_gives_floors_and_then_the_room_by_level(scenario):
    class Levels:
        def decide(self, state):
            assert state.yields
            return SimpleNamespace(rate_bps=state.link_bps, floor_bps=[0, 0, 0, 4e6], qos=[1, 2, 2, 3])

    traffic = CLASS.replace("ues = 1", "ues = 4").replace('"5 MB"', '"50 MB"').replace('"2 s"', '"4 s"')
    site = scenario(HEAD + TRACE + traffic + '[site]\nenforces = "yield"', [3, 9, 0, 1, *[4] * 6])
    outcome = simulate(episodes(site), Levels())
    assert (outcome.managed_bps[0, :4] / 8e6).tolist() == [1, 0.5, 4, 3]
    assert (50 - outcome.late_bytes / 1e6).tolist() == [0.5 + 2 + 2, 0.75 + 0.25, 0.75 + 0.25, 4 * 0.5]


def test_a_low_class_adds_no_excess_and_the_guard_makes_it_punctual(day):
    trials = replace(day, site=Site(enforces="yield"))
    blind, steered = simulate(trials, LowClass()), simulate(trials, load_policy())
    assert not blind.excess_bytes.any()
    assert blind.late_bytes.any()
    assert steered.late_bytes.sum() < 1e-4 * steered.size_bytes.sum()
    assert steered.cost_bytes.sum() < simulate(day, load_policy()).cost_bytes.sum()
    assert simulate(trials, CellController()).cost_bytes == pytest.approx(steered.cost_bytes)


def test_links_are_down_for_their_share_of_every_period(scenario):
    traffic = CLASS.replace('"5 MB"', '"5 GB"') + 'outage = "2 s"\noutage_every = "5 s"\n'
    trials = episodes(scenario(HEAD.replace('"10 s"', '"101 s"') + traffic))
    down = simulate(trials, SimpleNamespace(decide=lambda s: np.full(len(s.ue), 1e9))).managed_bps[0] == 0
    periods = down[4:99].reshape(-1, 5)
    assert (periods.sum(1) == 2).all()
    assert len({tuple(period) for period in periods}) > 2


def test_a_deadline_inside_a_slot(scenario):
    outcome = simulate(episodes(scenario(HEAD + CLASS.replace('"2 s"', '"1.5 s"'))), AtOnce())
    assert (outcome.late_bytes.tolist(), outcome.lateness_s.tolist()) == ([2e6], [1.0])


def test_a_policy_sees_only_the_last_slots_load(scenario):
    loads = []

    class Watcher:
        def decide(self, state):
            loads.append(state.load_bps / 8e6)
            return SimpleNamespace(rate_bps=np.zeros(len(state.ue)))

    outcome = simulate(episodes(scenario(HEAD + TRACE + CLASS, range(10))), Watcher())
    assert loads == [0, *range(9)]
    assert outcome.figures()["undelivered_bytes"] == outcome.late_bytes == 5e6


def test_training_meets_only_the_past(scenario):
    site = scenario(HEAD + TRACE + CLASS, np.arange(96) / 10)
    parts = [span(site, part) for part in ("fit", "validate", "evaluate")]
    assert parts == [range(54), range(54, 72), range(72, 96)]
    seen = np.concatenate([episode.background_bps for episode in episodes(site, "train").each])
    assert set((seen / 8e5).round()) == set(range(72))


def test_a_later_episode_has_the_profile_that_a_run_from_the_start_would(scenario):
    head = HEAD.replace('"1 s"', '"10 min"').replace('"10 s"', '"24 h"')
    traffic = CLASS.replace('"10 s"', '"7 h"').replace('"2 s"', '"3 h"')
    trace = TRACE.replace('time_column = "t"', 'step = "10 min"')
    site = scenario(head + trace + traffic, np.random.default_rng(0).uniform(0, 3, 576))
    whole, later = episodes(site), unbroken(site, "evaluate")
    queue = Queue(whole, whole.each[0])
    for _ in range(432):
        plan([queue.slot], load_policy("laxity"))
        queue.step()
    found = Queue(later, later.each[0]).slot
    assert expected_level(found, 9000, 1) == pytest.approx(expected_level(queue.slot, 9000, 1), rel=1e-3)
    assert expected_arrivals(found, 9000) == pytest.approx(expected_arrivals(queue.slot, 9000), rel=1e-3)
    assert expected_arrivals(found, 86400) == pytest.approx(8 * 5e6 / (7 * 3600), rel=0.2)


def test_logged_uploads_are_not_counted_twice(scenario, tmp_path):
    (tmp_path / "log.csv").write_text("time,device,bytes,tolerance_s\n1,cam,3000000,5\n2,cam,1000000,5\n")
    uploads = '[uploads]\nlog = "log.csv"\nlink = "2 MB/s"\nin_background = true\n'
    (episode,) = episodes(scenario(HEAD + TRACE + uploads, [1, 3, 3, 1, 1, 1, 1, 1, 1, 1])).each
    assert episode.background_bps == pytest.approx(8e6)
    assert episode.workload.arrival.tolist() == [1, 2]


def test_random_arrivals_offer_the_stated_share(scenario):
    text = CLASS.replace('size = "5 MB"', 'share = 0.25\narrivals = "random"').replace('"10 s"', '"20 s"')
    (episode,) = episodes(scenario(HEAD.replace('"10 s"', '"24 h"') + text)).each
    assert episode.workload.size_bytes.sum() == pytest.approx(1e6 * 86400, rel=0.05)
    assert np.diff(np.sort(episode.workload.arrival)).std() == pytest.approx(20, rel=0.1)


@pytest.fixture(scope="module")
def day():
    demo = load_scenario("demo-cell")
    return episodes(
        demo.changed(traffic=[t.model_copy(update={"fading": 0.3}) for t in demo.traffic]), draws=2
    )


def test_the_core_and_a_controller_give_the_same_figures(day):
    direct = simulate(day, load_policy())
    for policy in (CellController(), SimpleNamespace(decide=CellController().decide)):
        assert np.array_equal(simulate(day, policy).managed_bps, direct.managed_bps)


@pytest.mark.parametrize("site", [Site(), Site(enforces="qos", grant_use=0.8)])
def test_episodes_side_by_side_cost_what_each_does_alone(day, site):
    trials, policy = replace(day, site=site, target_bps=8e6), unguarded(load_policy())
    together = simulate(trials, policy).cost_bytes
    assert together.all()
    assert together.tolist() == [
        simulate(trials.only(episode), policy).cost_bytes[0] for episode in trials.each
    ]


def test_the_tuned_rule_is_the_cheapest_candidate(scenario):
    traffic = CLASS.replace("ues = 1", "ues = 3").replace('"2 s"', '"6 s"').replace("together", "spread")
    site = scenario(HEAD + TRACE + traffic, np.random.default_rng(0).uniform(0, 4, 110))
    trials = tuning_episodes(site, "train")
    each = [simulate(trials, Tuned(*point)).cost_bytes.sum() for point in product(MARGINS, SWINGS, BLENDS)]
    assert min(each) < each[0]
    assert simulate(trials, tuned_rule(trials)).cost_bytes.sum() == pytest.approx(min(each))


def test_an_even_pace_and_the_best_cap_by_hand(scenario):
    """5 MB that are due in 5 s need 1 MB/s, which is just the room that the background leaves."""
    rules = baselines(site := scenario(HEAD + TRACE + CLASS.replace('"2 s"', '"5 s"'), [3] * 40))
    for name in ("even pace", "fixed cap"):
        outcome = simulate(episodes(site), rules[name])
        assert outcome.managed_bps[0, :6] / 8e6 == pytest.approx([1, 1, 1, 1, 1, 0])
    assert simulate(episodes(site), rules["no control"]).cost_bytes > 0


@pytest.mark.parametrize(
    "site",
    [
        Site(grant_use=0.7),
        Site(reports_managed=False),
        Site(lost_replies=0.05),
        Site(load_window="10 min", load_every="4 min"),
        Site(enforces="qos"),
    ],
)
def test_the_bundled_policy_holds_up_on_a_real_site(day, site):
    trials = replace(day, site=site)
    ours = simulate(trials, load_policy())
    assert ours.late_bytes.sum() < 0.01 * ours.size_bytes.sum()
    assert ours.excess_bytes.sum() < 0.8 * simulate(day, AtOnce()).excess_bytes.sum()
    assert not np.array_equal(ours.managed_bps, simulate(day, load_policy()).managed_bps)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD.replace('"4 MB/s"', "4") + CLASS, "site.toml: target: expected a rate"),
        (
            HEAD + CLASS.replace('"5 MB"', '"5"'),
            r"site.toml: traffic\[1\].size: expected a size with its unit",
        ),
        (HEAD + CLASS + "sped = 1", r"traffic\[1\].sped: no such key"),
        (HEAD + CLASS.replace("ues = 1\n", ""), r"traffic\[1\].ues: this key is needed"),
        (HEAD + CLASS + 'outage = "1 s"', "expected both outage and a longer outage_every"),
        (HEAD + CLASS + CLASS, r"traffic\[2\].name: expected a name of its own"),
        (HEAD, "expected exactly one of"),
        ('kind = "tower"', "kind: expected"),
        ("kind = ", "is not TOML"),
    ],
)
def test_a_wrong_scenario_names_its_file_and_key(scenario, text, message):
    with pytest.raises(EbblineError, match=message):
        scenario(text)


def test_a_large_batch_with_a_distant_deadline_is_not_put_off(scenario):
    """It needs 9.6 Mbit/s for 1,500 slots, and the background always leaves 10."""
    head = 'kind = "cell"\nslot = "1 s"\nduration = "1500 s"\ncapacity = "40 Mbit/s"\ntarget = "32 Mbit/s"\n'
    batch = (
        CLASS.replace("ues = 1", "ues = 40").replace('"5 MB"', '"45 MB"').replace('"2 MB/s"', '"4 Mbit/s"')
    )
    batch = batch.replace('"10 s"', '"1500 s"').replace('"2 s"', '"1500 s"')
    trials = episodes(scenario(head + TRACE + batch, np.random.default_rng(0).uniform(11, 22, 1500) / 8))
    assert (
        simulate(trials, load_policy()).cost_bytes < 0.3 * simulate(trials, load_policy("laxity")).cost_bytes
    )


def test_synthetic_jobs_and_bumps_repeat_and_a_steady_share_stays():
    def day(**more):
        calm = {"mean": "1 Mbit/s", "noise": 0.0, "drift": 0.0, "bursts": 0.0, "daily": 0.0}
        return synthesise(Synthetic(**calm | more), 1e6, 288, 600.0, np.random.default_rng(0))

    with_jobs = (day(jobs=2.0) > 1e6 + 1).reshape(-1, 6)
    assert (with_jobs == with_jobs[0]).all() and 0 < with_jobs[0].sum() < 6
    assert day(ragged=0.3)[:144] == pytest.approx(day(ragged=0.3)[144:]) and day(ragged=0.3).std() > 1e5
    assert day(daily=0.9, steady=0.4) == pytest.approx(4e5 + 0.6 * day(daily=0.9))
