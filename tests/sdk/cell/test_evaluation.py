from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest

from ebbline import CellController
from ebbline.cell.policy import load_policy
from ebbline.cell.rules import Mdop, Seasonal
from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.cell import evaluation
from ebbline_sdk.cell.baselines import baselines
from ebbline_sdk.cell.days import Days
from ebbline_sdk.cell.episodes import episodes, unbroken
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.parts import judging, trained_on
from ebbline_sdk.cell.scenario import Relative, Site
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.report import write_report

SCENARIO = """
kind = "cell"
slot = "1 min"
duration = "30 min"
capacity = "20 Mbit/s"
target = "5 Mbit/s"
late_weight = {late_weight}

[background]
trace = "load.csv"
column = "mbps"
time_column = "time_s"
unit = "Mbit/s"

[[traffic]]
name = '<i>$\\x$</i>'
ues = 5
size = "25 MB"
every = "8 min"
tolerance = "8 min"
link = "1 Mbit/s"
spread = 0.5
fading = 0.2
"""


@pytest.fixture
def site(tmp_path):
    def make(blocks=8, late_weight=2):
        load = np.random.default_rng(0).uniform(1, 6, 30 * blocks)
        load[-30:] += 2
        (tmp_path / "load.csv").write_text(
            "time_s,mbps\n" + "".join(f"{60 * t},{x}\n" for t, x in enumerate(load))
        )
        (tmp_path / "site.toml").write_text(SCENARIO.format(late_weight=late_weight))
        return load_scenario(tmp_path / "site.toml")

    return make


def test_the_basic_case_costs_what_the_paper_works_out():
    """40 MB leave at the cap of 625 kB/s, a fifth of it over the target. A perfect order has no excess."""
    comparison = evaluate("paper-basic", {}, seeds=1)
    assert comparison.mean("no control", "excess_bytes").mean == pytest.approx(8e6, rel=0.01)
    assert comparison.mean("bound").mean == 0


@pytest.mark.parametrize("late_weight", [0.1, 2])
def test_nothing_beats_the_bound_in_any_episode(site, late_weight):
    results = evaluate(site(late_weight=late_weight), {"guarded": "laxity"}, seeds=8).results
    bound = results["bound"].episodes["cost_bytes"]
    assert len(bound) == 8 and bound.any()
    for result in results.values():
        assert (result.episodes["cost_bytes"] >= bound).all()


def test_the_answer_starts_from_no_control_and_a_cut_trace_is_said(site):
    comparison = evaluate(
        site().changed(capacity=Relative(5.5e6, "bit/s")), {"mine": "laxity"}, seeds=10, planning=False
    )
    gain = 1 - comparison.mean("mine").mean / comparison.mean("no control").mean
    assert f": {gain:.1%} less than no control, " in comparison.answer
    assert "passes the capacity" in str(comparison)
    assert "passes the capacity" not in str(evaluate(site(), {}, seeds=1, planning=False))


def test_without_its_guard_a_rule_is_its_baseline(site):
    def gap(guard):
        return evaluate(site(), {"mine": "mdop"}, seeds=3, guard=guard).difference(
            "mine", "MDOP", "late_bytes"
        )

    assert gap(guard=False) == (0, 0, 0)
    assert gap(guard=True).mean < 0


def test_a_policy_keeps_a_name_that_a_baseline_has(site):
    comparison = evaluate(site(), {"MDOP": "none"}, seeds=2)
    assert comparison.results["MDOP"].role == "policy"
    assert comparison.reference == "MDOP (baseline)"


def test_running_in_parts_changes_nothing(site, monkeypatch):
    whole = evaluate(site(), {}, seeds=3)
    monkeypatch.setattr(evaluation, "_BATCH_SLOTS", 30)
    parts = evaluate(site(), {}, seeds=3)
    assert parts.to_json() == whole.to_json()
    for comparison in (whole, parts):
        shown = comparison.detail["MDOP"]
        assert shown.background_bps[0] == pytest.approx(site().measured.rate_bps[-30:])


def test_the_time_after_the_past_is_judged_with_its_backlog(tmp_path):
    """Each noon, 1 GB appear that are due at the next noon, in a cell that has no room. Days 13 to 16 are judged."""
    (tmp_path / "load.csv").write_text("load\n" + "9\n" * 16 * 24)
    rows = "".join(f"{86400 * day + 43200},cam,{1e9 * (day + 1)},86400\n" for day in range(16))
    (tmp_path / "log.csv").write_text("time,device,bytes,tolerance_s\n" + rows)
    (tmp_path / "site.toml").write_text(
        'kind = "cell"\nslot = "1 h"\nduration = "24 h"\ncapacity = "50 Mbit/s"\ntarget = "5 Mbit/s"\n'
        'background = { trace = "load.csv", step = "1 h", column = "load", unit = "Mbit/s" }\n'
        'uploads = { log = "log.csv", link = "20 Mbit/s" }\n'
    )
    comparison = evaluate(tmp_path / "site.toml", {}, seeds=1)
    assert comparison.results["no control"].days["excess_bytes"] / 1e9 == pytest.approx([13, 14, 15, 16])
    assert comparison.results["laxity"].days["excess_bytes"] / 1e9 == pytest.approx([12, 13, 14, 15])
    assert comparison.results["low class"].days["late_bytes"] / 1e9 == pytest.approx([12, 13, 14, 15])
    assert comparison.mean("laxity") == pytest.approx((13.5e9, 11.446e9, 15.554e9), rel=1e-4)  # t is 3.182


def test_the_rules_are_tuned_on_the_past_alone(site):
    def tuned(scenario):
        rules = baselines(scenario)
        return vars(rules["tuned rule"]), rules["fixed cap"].caps_bps.tolist()

    scenario = site()
    rate_bps = scenario.measured.rate_bps.copy()
    rate_bps[180:] = 0
    assert tuned(scenario.with_measured(replace(scenario.measured, rate_bps=rate_bps))) == tuned(scenario)


def test_totals_are_scaled_to_the_period_and_extremes_are_not(site):
    scenario = site()
    outcome = simulate(episodes(scenario), unguarded(Mdop()))
    counted = np.arange(240) >= 180
    whole = outcome.during(np.flatnonzero(counted)).figures()
    figures = Days(counted, 60.0, 1800.0).figures(outcome)
    assert figures["late_bytes"] == pytest.approx(whole["late_bytes"][None] / 2)
    for key in ("mean_lateness_s", "max_lateness_s", "largest_excess_bytes", "longest_excess_s"):
        assert figures[key].item() == whole[key].item() > 0


def test_a_site_that_is_asked_by_states_starts_with_the_profile_of_its_past(site):
    trials = unbroken(site(), "evaluate")
    by_states = replace(trials, site=Site(reports_managed=False))
    assert simulate(by_states, Seasonal()).managed_bps == pytest.approx(
        simulate(trials, Seasonal()).managed_bps, abs=1e3
    )


def test_the_shaper_is_shown_beside_paced_senders_but_is_no_rival(site):
    comparison = evaluate(site(), seeds=2)
    assert comparison.mean("shaper").mean < min(
        comparison.mean(name).mean for name in ("bundled", "low class")
    )
    assert comparison.best("baseline") not in ("shaper", "low class")

    shaped = evaluate(site().changed(site=Site(enforces="yield")), seeds=2)
    for name, same in (("bundled", "shaper"), ("tuned rule", "tuned rule"), ("low class", "low class")):
        assert shaped.mean(name).mean == comparison.mean(same).mean


def test_a_short_trace_is_judged_whole_but_not_where_it_trained(site):
    scenario, policy = site(blocks=2), load_policy("laxity")
    assert "and 60 min are judged" in str(evaluate(scenario, {"fresh": policy}, seeds=1))
    policy.info = {"trained_on": trained_on(scenario)}
    for form in (policy, CellController(policy)):
        assert "and 15 min are judged" in str(evaluate(scenario, {"mine": form}, seeds=1))


@pytest.mark.parametrize("slot_s", [30.0, 60.0, 180.0])
def test_no_slot_that_trained_a_policy_judges_it(site, slot_s):
    """It learned from the first 3 h of 4, and then the trace is cut to 3.5 h, and to 3."""
    info = {"mine": {"trained_on": trained_on(site())}}
    counted, _ = judging(site(blocks=7).changed(slot_s=slot_s), info)
    assert np.flatnonzero(counted)[0] * slot_s == 3 * 3600
    with pytest.raises(EvaluationError, match="would judge it"):
        judging(site(blocks=6).changed(slot_s=slot_s), info)


def test_a_released_policy_is_judged_on_the_blocks_that_it_never_saw(site):
    scenario = site()
    claim = {
        "sha256": sha256(scenario.measured.rate_bps[:30].tobytes()).hexdigest(),
        "block_slots": 30,
        "blocks": 8,
    }
    counted, _ = judging(scenario, {"old": {"trained_on": claim}})
    assert np.flatnonzero(counted).tolist() == list(range(210, 240))
    for slot_s, slots in ((30.0, range(420, 480)), (240.0, range(53, 60))):
        counted, _ = judging(scenario.changed(slot_s=slot_s), {"old": {"trained_on": claim}})
        assert np.flatnonzero(counted).tolist() == list(slots)


def test_the_report_has_every_chart_and_keeps_names_as_text(site, tmp_path):
    policy = load_policy("laxity")
    policy.info = {"curves": {"loss": [[0, 2.0], [10, 1.0]]}}
    write_report(tmp_path / "report.html", "Report", [evaluate(site(), {"_$\\y$<u>": policy}, seeds=1)])
    page = (tmp_path / "report.html").read_text()
    for title in (
        "Load against the target",
        "Backlog and QoS levels",
        "Lateness by class",
        "Learning curves: _$",
    ):
        assert f'<img alt="{title}' in page
    assert "<i>" not in page and "<u>" not in page
    assert "&lt;i&gt;$\\x$" in page
