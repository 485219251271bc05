from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ebbline import CellController, EbblineError
from ebbline.cell.policy import load_policy
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.scenario import Site

ID = "ebbline_sdk.environments:ebbline/Cell-v0"


def act(observation):
    return int(observation.sum() * 50) % 7


@pytest.fixture
def env():
    scenario = load_scenario("demo-cell")
    traffic = scenario.traffic[0].model_copy(update={"size": 2e8, "fading": 0.3})
    return gymnasium.make(ID, scenario=scenario.changed(duration_s=7200.0, traffic=(traffic,)))


@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_checker():
    check_env(gymnasium.make(ID).unwrapped, skip_render_check=True)


def test_rewards_add_up_to_the_cost_that_evaluation_finds(env):
    observation, _ = env.reset(seed=3)
    rewards, late_bytes, truncated = [], 0.0, False
    while not truncated:
        observation, reward, terminated, truncated, info = env.step(act(observation))
        rewards.append(reward)
        late_bytes += info["late_bytes"]
        assert not terminated
    assert len(rewards) == 60 and late_bytes > 0

    agent, episodes = env.unwrapped.policy(act), env.unwrapped.queue.episodes
    for policy in (agent, CellController(agent)):
        assert simulate(episodes, policy).cost_bytes == pytest.approx(
            -sum(rewards) * 20e6 * 120 / 8, rel=1e-6
        )
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_action_zero_is_the_laxity_rule(env):
    env.reset(seed=0)
    episodes = env.unwrapped.queue.episodes
    agent, rule = (
        simulate(episodes, env.unwrapped.policy(lambda _: 0)),
        simulate(episodes, load_policy("laxity")),
    )
    assert np.array_equal(agent.managed_bps, rule.managed_bps)


@pytest.mark.parametrize("action", [-1, 7, 0.5, [1], None])
def test_a_wrong_action_is_refused_and_no_slot_passes(env, action):
    env.reset(seed=0)
    with pytest.raises(EbblineError, match="one of 0 to 6"):
        env.unwrapped.step(action)
    assert env.unwrapped.queue.now == 0


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (Site(), r"the agent failed: ZeroDivisionError.*test_environment.py"),
        (Site(lost_replies=0.1), "agent failed"),
    ],
)
def test_an_agent_that_fails_is_not_judged_by_a_fallback(env, site, message):
    env.reset(seed=0)
    with pytest.raises(EbblineError, match=message):
        simulate(replace(env.unwrapped.queue.episodes, site=site), env.unwrapped.policy(lambda _: 1 / 0))


def test_a_handset_scenario_is_refused():
    with pytest.raises(EbblineError, match="is a handset scenario"):
        gymnasium.make(ID, scenario="demo-handset")
