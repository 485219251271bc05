import json
from array import array
from dataclasses import replace
from hashlib import sha256

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import ebbline_sdk.environments  # noqa: F401
from ebbline.handset.policy import load_policy
from ebbline.handset.table import Table
from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.handset.charts import charts
from ebbline_sdk.handset.environment import HandsetEnv
from ebbline_sdk.handset.links import Recording
from ebbline_sdk.scenario import BUNDLED
from ebbline_sdk.schema import ScenarioError


class Always:
    def __init__(self, answer):
        self.decide = lambda state: answer


@pytest.fixture
def patchy(traced):
    return traced([8] * 120, [0, 0, 0, 0, 16] * 24)


def test_policies_and_baselines_meet_the_same_journeys(patchy):
    found = evaluate(patchy, {"on-the-spot": Always("cellular"), "bundled": None}, seeds=1)
    assert found.reference == "on-the-spot (baseline)"
    assert found.mean("on-the-spot").mean == found.mean("no-offload").mean == pytest.approx(3)
    assert found.mean("bound").mean == 0
    assert json.loads(json.dumps(found.to_json()))["episodes"] == 500
    assert all(chart.png.startswith(b"\x89PNG") for chart in charts(found))


def test_a_wrong_answer_is_named(patchy):
    with pytest.raises(EvaluationError, match="chose 'lte'"):
        evaluate(patchy, {"mine": Always("lte")})


def test_a_short_trace_still_judges_and_says_so(traced):
    found = evaluate(traced([8] * 15, [0] * 15), seeds=1)
    assert found.mean("bundled", "in_time_share").mean == 1
    assert "too short" in " ".join(found.notes)


def judged(scenario, trained_on):
    policy = replace(load_policy(), about={"trained_on": trained_on})
    return evaluate(scenario, {"mine": policy}, seeds=1, bound=False).detail.links.cellular_bps / 1e6


def test_no_change_of_slot_unit_or_trimming_gets_a_policy_judged_where_it_trained(traced, few):
    rates = np.random.default_rng(0).permutation(np.arange(1.0, 801))
    claim = Recording(traced(rates, [0] * 800)).trained_on()
    assert judged(traced(rates[:700], [0] * 700), claim).tolist() == rates[600:700].tolist()
    assert judged(traced(8 * rates[100:700], [0] * 600), claim).tolist() == (8 * rates[600:700]).tolist()
    coarse = traced(rates[:700], [0] * 700).model_copy(update={"slot_s": 2.0})
    assert judged(coarse, claim) == pytest.approx(rates[600:700].reshape(-1, 2).mean(axis=1))
    with pytest.raises(EvaluationError, match="mine was trained on the slots"):
        judged(traced(rates[1:590], [0] * 589), claim)
    assert len(judged(traced(rates[::-1][:400], [0] * 400), claim)) == 100


def test_a_released_policy_is_judged_on_the_blocks_that_it_has_not_seen(traced, few):
    digest = sha256(np.append(np.arange(1, 21) * 1e6, np.zeros(20)).tobytes()).hexdigest()
    scenario = traced(np.arange(1, 171), [0] * 170)
    assert judged(scenario, {"sha256": digest, "block_s": 20.0}).tolist() == [
        *range(61, 81),
        *range(141, 161),
    ]


def test_the_guard_can_be_switched_off(patchy):
    bundled = load_policy()
    never_spends = replace(
        bundled, table=Table(bundled.table.axes, array("f", bytes(4 * len(bundled.table.q))))
    )
    on, off = (evaluate(patchy, {"mine": never_spends}, guard=guard, seeds=1) for guard in (True, False))
    assert off.mean("mine", "cellular_bytes").mean == 0 < on.mean("mine", "cellular_bytes").mean
    assert "The guards are off for mine." in off.notes


@pytest.mark.parametrize("hidden", [False, True])
def test_the_bundled_table_saves_cellular_bytes_with_several_transfers(hidden):
    demo = load_scenario("demo-handset").model_copy(update={"transfers": 3, "hide_unused": hidden})
    found = evaluate(demo, seeds=1, bound=False)
    assert found.ratio("bundled", "on-the-spot", "cellular_bytes").high < 0.85
    assert found.difference("bundled", "on-the-spot", "in_time_share").mean > -0.01


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("wifi = 1 }", "wifi = 3 }", "price: wifi costs more than cellular"),
        ('"1 min"', '"1 s"', "a deadline of 1 s must be from 1 to 100,000 slots"),
        ('"10 Mbit"', "10", "data_unit: expected a size"),
        ('"2 Mbit/s", "1', '"1 Mbit/s", "2', "fastest first"),
        ("exponent = 4", "exponent = 2", "zones.path_loss_exponent"),
        ("[zones]", 'wifi = { trace = "a.csv", column = "b" }\n[zones]', "the links need"),
    ],
)
def test_a_mistake_in_a_scenario_is_named(tmp_path, old, new, words):
    (tmp_path / "mine.toml").write_text((BUNDLED / "paper-zones.toml").read_text().replace(old, new))
    with pytest.raises(ScenarioError, match=words):
        load_scenario(tmp_path / "mine.toml")


def test_the_environment_passes_the_checker():
    check_env(gymnasium.make("ebbline/Handset-v0").unwrapped)


def test_returns_are_on_the_scale_that_a_stock_learner_expects():
    """Returns in the scenario's own prices, 41 and 1,410 here, teach a stock PPO never to take cellular."""
    env = gymnasium.make("ebbline/Handset-v0", scenario="demo-handset")

    def mean_return(action):
        total = 0.0
        for seed in range(40):
            env.reset(seed=seed)
            ended = False
            while not ended:
                _, reward, ended, _, _ = env.step(action)
                total += reward
        return total / 40

    unit = (
        40 + (1000 + 10 * 40) / 10
    )  # the usual 40 MB over cellular, and a tenth of the penalty for missing it
    assert [mean_return(1), mean_return(0)] == pytest.approx([-41 / unit, -1410 / unit])


def test_rewards_add_up_to_the_cost_that_evaluate_finds(traced):
    scenario = traced([2] * 80, [0] * 80)
    env = HandsetEnv(scenario)
    seen, _ = env.reset(seed=0)
    assert seen == pytest.approx([*np.log10([4, 2, 3.4, 3, 1]), 0, 0])
    rewards = [env.step(1)[1] for _ in range(10)]
    assert env.simulation.over
    found = evaluate(scenario, {"mine": HandsetEnv.policy(lambda _: np.int64(1))}, seeds=1)
    assert (
        -sum(rewards) * env.reward_unit
        == pytest.approx(found.mean("mine").mean)
        == pytest.approx(2.5 + 100 + 5)
    )
