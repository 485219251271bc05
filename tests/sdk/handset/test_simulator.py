from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from ebbline.handset.state import ACTIONS
from ebbline_sdk import load_scenario
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.handset.baselines import baselines
from ebbline_sdk.handset.bound import hindsight
from ebbline_sdk.handset.episodes import Journey, Transfer, links_of
from ebbline_sdk.handset.harness import follow, simulate, timeline
from ebbline_sdk.handset.links import Links, Recording
from ebbline_sdk.handset.scenario import Penalty, Price
from ebbline_sdk.handset.simulator import Simulation
from ebbline_sdk.schema import ScenarioError


def test_a_device_sees_the_last_slot_and_gets_this_one(traced):
    scenario = traced([1, 8, 4, 4], [2, 0, 4, 0])
    sim = Simulation(scenario, Recording(scenario).links, Journey(1, [Transfer(0, 2, 3e6)]), None)
    assert (sim.state().cellular_bps, sim.state().wifi_bps, sim.state().deadline_s) == (1e6, 2e6, 2.0)
    sim.step("cellular")
    sim.step("wifi")
    assert sim.over
    assert (sim.payment, sim.wifi_bytes, sim.penalty) == pytest.approx((1.0, 0.5e6, 100 + 10 * 1.5))


def test_the_unused_link_is_up_or_down_but_unmeasured(traced):
    scenario = traced([8] * 4, [2, 2, 0, 0], "hide_unused = true")
    sim, seen = Simulation(scenario, Recording(scenario).links, Journey(1, [Transfer(0, 9, 3e6)]), None), []
    for action in ("wifi", "cellular", "idle"):
        seen.append((sim.state().cellular_bps, sim.state().wifi_bps))
        sim.step(action)
    assert seen == [(None, None), (None, 2e6), (8e6, 0)]


def test_transfers_arrive_while_others_wait(traced):
    scenario = traced([8] * 9, [0] * 9, "transfers = 3")
    journey = Journey(0, [Transfer(0, 5, 2e6), Transfer(1, 3, 1e6), Transfer(7, 8, 1e6)])
    sim = Simulation(scenario, Recording(scenario).links, journey, None)
    sim.step("cellular")
    assert (sim.state().remaining_bytes, sim.state().deadline_s) == ([1e6, 1e6], [4.0, 2.0])
    with pytest.raises(EvaluationError, match="transfer 2, but 2 are waiting"):
        follow(sim, SimpleNamespace(decide=lambda _: SimpleNamespace(action="cellular", transfer=2)))
    sim.step("cellular")
    sim.step("cellular")
    assert (sim.slot, sim.missed, sim.state().deadline_s) == (7, 0, [1.0])


def test_the_past_trains_and_the_last_quarter_judges(traced):
    scenario = traced(np.arange(1, 81), [0] * 80)
    assert (links_of(scenario, "train").cellular_bps / 1e6).tolist() == [*range(1, 61)]
    assert (links_of(scenario, "evaluate").cellular_bps / 1e6).tolist() == [*range(61, 81)]
    with pytest.raises(ScenarioError, match="last 39 s; training needs 40 s"):
        links_of(traced([1] * 39, [0] * 39), "train")


def test_a_night_with_the_logger_off_is_left_out_and_not_made_up(traced, tmp_path):
    scenario = traced([1], [1])
    rows = [f"{t},{1 + t // 9000},{'' if 10 < t < 16 else 4}\n" for t in (*range(30), *range(9000, 9030))]
    (tmp_path / "links.csv").write_text("t,cellular,wifi\n" + "".join(rows))
    recording = Recording(scenario)
    assert recording.links.cellular_bps.tolist() == [1e6] * 30 + [2e6] * 30
    assert recording.interpolated == 5


def test_the_waiting_rules_wait_as_they_say(traced):
    scenario = traced([8] * 40, [0] * 40)
    links, journey = Recording(scenario).links, Journey(0, [Transfer(0, 10, 3e6)])
    starts = {}
    for name, make in baselines(scenario, links).items():
        steps = timeline(scenario, links, journey, make(links))
        starts[name] = next((slot for slot, (action, _) in steps.items() if action == "cellular"), None)
    assert (starts["half-window"], starts["wiffler"], starts["always-offload"]) == (5, 0, None)


def test_wiffler_waits_for_the_wifi_that_its_last_encounters_predict(traced):
    scenario = traced([8] * 400, [0, 0, 0, 40, 40] * 80)
    links = Recording(scenario).links
    wiffler = baselines(scenario, links)["wiffler"](links)
    assert simulate(scenario, links, [Journey(101, [Transfer(0, 10, 3e6)])], wiffler)["cost"] == [0]


@pytest.mark.parametrize("penalty", [Penalty(miss=20, linear=3), Penalty(quadratic=2)])
def test_no_sequence_of_actions_beats_the_bound(traced, penalty):
    scenario = traced([1, 1], [1, 1]).model_copy(
        update={"penalty": penalty, "price": Price(cellular=2, wifi=0.5)}
    )
    rng, gaps = np.random.default_rng(0), []
    for _ in range(25):
        links = Links(*rng.integers(0, 3, (2, 5)) * 8e6)
        journey, costs = Journey(0, [Transfer(0, 5, rng.integers(1, 9) * 1e6)]), []
        for actions in product(ACTIONS, repeat=5):
            sim = Simulation(scenario, links, journey, None)
            for action in actions:
                if not sim.over:
                    sim.step(action)
            costs.append(sim.payment + sim.penalty)
        gaps.append(min(costs) - hindsight(scenario, links, [journey])["cost"].item())
    assert min(gaps) > -1e-9
    assert np.median(gaps) < 0.6  # it is loose by a part of one slot at most


def test_synthetic_links_have_the_spells_and_rates_asked_for():
    demo = load_scenario("demo-handset")
    links = links_of(demo, "train")
    assert np.median(links.cellular_bps) == pytest.approx(6e6, rel=0.1)
    assert links.wifi_bps.mean() == pytest.approx(12e6 * 40 / 140 * np.exp((0.2**2 + 0.3**2) / 2), rel=0.1)
    assert not np.array_equal(links.wifi_bps, links_of(demo, "evaluate").wifi_bps)
