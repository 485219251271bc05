from contextlib import nullcontext

import numpy as np
import pytest

from ebbline import CellController
from ebbline.cell.policy import load_policy
from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.cell import evaluation
from ebbline_sdk.cell.episodes import trained_on
from ebbline_sdk.cell.scenario import Relative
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
    assert len(bound) == 16 and bound.any()
    for result in results.values():
        assert (result.episodes["cost_bytes"] >= bound).all()


def test_the_answer_starts_from_no_control_and_a_cut_trace_is_said(site):
    comparison = evaluate(
        site().changed(capacity=Relative(5.5e6, "bit/s")), {"mine": "laxity"}, seeds=3, planning=False
    )
    loss = comparison.mean("mine").mean / comparison.mean("no control").mean - 1
    assert f": {loss:.1%} more than no control, " in comparison.answer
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
        assert shown.episodes.each[0].block == 7
        assert shown.cost_bytes == pytest.approx(comparison.results["MDOP"].episodes["cost_bytes"][1])


def test_a_short_trace_judges_only_policies_that_never_saw_it(site):
    scenario, policy = site(blocks=2), load_policy("laxity")
    assert "too short to hold a block back" in str(evaluate(scenario, {"fresh": policy}, seeds=1))
    policy.info = {"trained_on": trained_on(scenario)}
    for form in (policy, CellController(policy)):
        with pytest.raises(EvaluationError, match="mine was trained on slots of site's trace"):
            evaluate(scenario, {"mine": form})


@pytest.mark.parametrize(
    ("blocks", "minutes", "refused"),
    [(8, 30, False), (8, 15, True), (8, 60, True), (2, 15, True), (2, 30, False), (2, 60, False)],
)
def test_no_slot_that_trained_a_policy_judges_it(site, blocks, minutes, refused):
    """It learned from so many blocks of 30 min, and is judged on 4 h of the same trace."""
    policy = load_policy("laxity")
    policy.info = {"trained_on": trained_on(site(blocks=blocks))}
    with pytest.raises(EvaluationError, match="would judge it") if refused else nullcontext():
        assert (
            evaluate(site().changed(duration_s=60.0 * minutes), {"mine": policy}, seeds=1).mean("mine").mean
        )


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
