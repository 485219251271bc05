from dataclasses import replace

import numpy as np
import pytest

from ebbline.cell.policy import load_policy
from ebbline_sdk import evaluate
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.growth import Growth
from ebbline_sdk.cell.headline import Headline, Side
from ebbline_sdk.cell.sampling import SAMPLE_SLOTS, sampled
from ebbline_sdk.cell.scenario import CellScenario


def cameras(ues, duration="1000 s", slot="10 s", **traffic):
    """Each sends 8 Mbit at once, due in 100 s, every 100 s: 80 kbit/s, under a target of 2 Mbit/s."""
    each = {
        "name": "c",
        "ues": ues,
        "size": "1 MB",
        "every": "100 s",
        "tolerance": "100 s",
        "link": "800 kbit/s",
    }
    cell = {
        "kind": "cell",
        "name": "c",
        "slot": slot,
        "duration": duration,
        "capacity": "1 Gbit/s",
        "target": "2 Mbit/s",
    }
    return CellScenario.model_validate(cell | {"traffic": [each | {"start": "together"} | traffic]})


def test_a_case_worked_by_hand():
    """With no control, ten cameras load the cell with 8 Mbit/s for 10 s in every 100. Two fit, and 25 if spread."""
    comparison = evaluate(cameras(10), {"rule": "laxity"}, seeds=2, bound=False)
    (uncontrolled,) = (side for side in comparison.headline.others if side.name == "no control")
    found = comparison.to_json()["headline"]
    assert (uncontrolled.over_target_s, uncontrolled.late_uploads, found["uploads"]) == (8640, 0, 8640)
    assert (found["with"]["over_target_s"], found["with"]["more_devices"]) == (0, 15)
    assert Growth(episodes(cameras(10)), in_step=True).most_devices(load_policy("none")) == 2
    assert (
        "the cell is over its target for 0 min a day, 0 of 8,640 uploads are late, and it could take 15 more"
        in str(comparison).splitlines()[0]
    )


@pytest.mark.parametrize(("ues", "most"), [(50, 25), (2, 16)])
def test_an_overloaded_cell_has_an_answer_and_the_search_has_an_end(ues, most):
    assert Growth(episodes(cameras(ues)), in_step=True).most_devices(load_policy("laxity")) == most


def test_uploads_that_no_cell_could_carry_in_time_are_not_held_against_it():
    assert Growth(episodes(cameras(10, link="40 kbit/s"))).most_devices(load_policy("laxity")) >= 49


def test_a_sample_of_a_long_episode_is_short_and_offers_as_much():
    whole = episodes(cameras(10, "24 h", "1 s", start="spread"))
    sample = sampled(whole)

    def offered_bps(trials):
        return np.mean([8 * e.workload.size_bytes.sum() for e in trials.each]) / (
            trials.slots * trials.slot_s
        )

    assert (sample.slots * len(sample.each) <= SAMPLE_SLOTS, sample.slot_s) == (True, 10)
    assert offered_bps(sample) == pytest.approx(offered_bps(whole), rel=0.02)


PACE = Side("even pace", 600, 5e9, 3, 2e6, 5e9, 40)
GOOD = Headline(
    ours=Side("Ebbline", 60, 1e9, 3, 2e6, 1e9, 55),
    others=[Side("no control", 6000, 9e9, 30, 9e9, 27e9, 20), PACE],
    background_over_s=0,
    uploads=1000,
    offered_bytes=5e10,
    target_bytes=2e11,
    devices=50,
)


@pytest.mark.parametrize(
    ("change", "start"),
    [
        (
            {},
            "With Ebbline, the cell is over its target for 1 min a day, 3 of 1,000 uploads are late, and it could",
        ),
        (
            {"late_uploads": 4},
            "Lateness rises with Ebbline: late uploads number 4 a day, against 3 with even pace.",
        ),
        (
            {"late_uploads": 1, "late_bytes": 4e9},
            "Lateness rises with Ebbline: late bytes come to 4 GB a day, against 2 MB",
        ),
        ({"cost_bytes": 4.8e9}, "Ebbline is not worth installing here: even pace does about as well."),
        ({"cost_bytes": 6e9}, "Ebbline is not worth installing here: even pace does better."),
    ],
)
def test_bad_news_comes_first(change, start):
    text = replace(GOOD, ours=GOOD.ours._replace(**change)).text
    assert text.startswith(start)
    assert text.endswith(
        "over its target for 10 min a day, 3 of 1,000 uploads are late, and it has 10 devices too many."
    )


def test_saving_all_of_next_to_nothing_is_not_worth_it():
    idle = replace(GOOD, ours=Side("Ebbline", 0, 0, 0, 0, 0), others=[Side("no control", 9, 5e6, 0, 0, 5e6)])
    assert idle.text.startswith("Ebbline is not worth installing here")


def test_a_poor_rule_of_the_users_is_not_blamed_on_ebbline():
    class AtOnce:
        def decide(self, state):
            return state.link_bps

    answer = evaluate(cameras(10), {"mine": AtOnce()}, seeds=1, bound=False).answer
    assert "The policy mine is not worth installing here" in answer
    assert "With the policy mine," in answer and "Ebbline is not" not in answer
