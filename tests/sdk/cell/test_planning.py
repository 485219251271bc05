from dataclasses import replace

import pytest

from ebbline import CellController
from ebbline.cell.policy import load_policy
from ebbline_sdk import evaluate
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.planning import STEP, Planner
from ebbline_sdk.cell.scenario import CellScenario


def scenario_of(tolerance, **more):
    traffic = {"name": "logs", "ues": 2, "size": "5 MB", "every": "200 s", "link": "2 Mbit/s"}
    return CellScenario.model_validate(
        {
            "kind": "cell",
            "name": "small",
            "slot": "10 s",
            "duration": "200 s",
            "capacity": "10 Mbit/s",
            "target": "1 Mbit/s",
            "traffic": [traffic | {"tolerance": tolerance, "start": "together"}],
            **more,
        }
    )


def test_the_lowest_targets_of_a_case_worked_by_hand():
    """80 Mbit are due in 100 s, over links of 4 Mbit/s in all, and 1% of them may go over the target."""
    comparison = evaluate(scenario_of("100 s"), {}, seeds=1, planning=True)
    lowest = comparison.to_json()["lowest_target_bps"]
    for tolerances, rate_bps in {"halved": 1.6e6, "as given": 0.8e6, "doubled": 0.4e6}.items():
        assert 0.99 * rate_bps <= lowest["bound"][tolerances] < 0.99 * rate_bps / STEP
        assert lowest["MDOP"][tolerances] == pytest.approx(rate_bps, rel=0.021)
        assert lowest["MDOP"][tolerances] >= rate_bps  # any lower, and it is late
        assert 0.99 * 4e6 <= lowest["no control"][tolerances] < 0.99 * 4e6 / STEP
    assert comparison.tables()[-1].rows[-1][-1] == "80%"


def test_what_a_link_is_too_slow_for_does_not_hide_the_answer():
    """With tolerances halved, the links carry only 60 of the 80 Mbit in time, and that takes all 4 Mbit/s."""
    planner = Planner(episodes(scenario_of("30 s")))
    for lowest in (planner.bound, planner.lowest(load_policy("laxity"))):
        assert 2.9e6 < lowest["halved"] < 4e6 / STEP  # the bound's slots are 10 s, and the deadline is at 15
        assert lowest["as given"] > 0.99 * 80e6 / 30


def test_an_overloaded_cell_is_told_the_capacity_that_it_needs():
    cell = {"capacity": "0.3 Mbit/s", "target": "0.2 Mbit/s"}
    comparison = evaluate(scenario_of("100 s", **cell), {}, seeds=1, planning=True)
    lowest = comparison.to_json()["lowest_target_bps"]
    for name in ("bound", "no control", "MDOP"):
        assert 0.8e6 <= lowest[name]["as given"] < 0.8e6 / STEP
    assert "its capacity of 300 kbit/s would have to rise" in comparison.tables()[-1].caption


def test_a_target_that_is_found_is_kept_and_the_next_is_not():
    trials = episodes(scenario_of("100 s", synthetic={"mean": "1 Mbit/s", "period": "200 s"}), draws=3)
    planner = Planner(trials)
    lowest = planner.lowest(load_policy("laxity"))
    assert lowest == planner.lowest(CellController("laxity"))
    for target_bps, kept in ((lowest["as given"], True), (lowest["as given"] * STEP, False)):
        outcome = simulate(replace(trials, target_bps=target_bps), load_policy("laxity"))
        assert (outcome.excess_bytes.sum() <= 0.01 * 30e6 and not outcome.late_bytes.any()) == kept
