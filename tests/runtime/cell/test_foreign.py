from types import SimpleNamespace

import numpy as np
import pytest

from ebbline import CellController, PolicyError

ROWS = [(1, 49e6, 100, 4e6), (0, 20e6, 2000, 8e6), (0, 20e6, 1000, 8e6)]


class Answering:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    def decide(self, state):
        self.asked.append(state.cell)
        return self.answer(state)


def test_an_object_is_followed_within_the_guards(state):
    plan = CellController(Answering(lambda _: [0, 3e6, 0])).decide(state(ROWS))
    assert (plan.rate_bps.tolist(), plan.qos.tolist(), plan.source) == ([4e6, 3e6, 0], [0, 1, 4], "policy")


def test_it_gets_no_more_than_the_links_and_the_cell_have(state):
    greedy = CellController(Answering(lambda _: [1e300] * 3))
    assert greedy.decide(state(ROWS)).rate_bps.tolist() == [4e6, 0, 8e6]
    assert greedy.decide(state(ROWS, cell="b", load_bps=34e6)).rate_bps.tolist() == [4e6, 0, 2e6]


def test_its_floors_and_levels_count_where_the_enforcer_yields(state):
    answer = SimpleNamespace(rate_bps=[0, 3e6, 5e6], floor_bps=[0, 1e6, 0], qos=[4, 1, 3])
    plan = CellController(Answering(lambda _: answer)).decide(state(ROWS, load_bps=34e6, yields=True))
    assert plan.rate_bps.tolist() == [4e6, 3e6, 5e6]
    assert (plan.floor_bps.tolist(), plan.qos.tolist()) == ([4e6, 1e6, 0], [0, 0, 3])


@pytest.mark.parametrize("yields", [False, True])
@pytest.mark.parametrize(
    "wrong", [lambda: 1 / 0, lambda: None, lambda: [1, 2], lambda: [np.nan] * 3, lambda: [-1] * 3]
)
def test_the_rule_answers_for_just_the_cell_that_it_fails_on(state, caplog, wrong, yields):
    policy = Answering(lambda s: wrong() if s.cell == "b" else [0] * len(s.ue))
    states = [state(ROWS, cell="a"), state(ROWS, cell="b", yields=yields), state(cell="c")]
    plans = CellController(policy).decide_many(states)
    assert [plan.source for plan in plans] == ["policy", "fallback", "policy"]
    assert np.array_equal(plans[1].rate_bps, CellController("laxity").decide(states[1]).rate_bps)
    assert policy.asked == ["a", "b", "c"]
    assert "Answering" in caplog.text


def test_it_may_ask_the_controller_about_its_cell(state):
    controller = CellController(Answering(lambda s: [controller.background_bps(s.cell) or 0] * 3))
    assert controller.decide(state(ROWS)).source == "policy"


def test_a_class_is_told_from_an_object():
    with pytest.raises(PolicyError, match=r"as in Answering\(\)"):
        CellController(Answering)


@pytest.mark.parametrize("change", [list.sort, list.clear])
def test_what_it_does_to_its_state_reaches_neither_the_plan_nor_the_caller(state, change):
    s = state(ROWS)
    plan = CellController(Answering(lambda own: change(own.ue) or [0, 3e6, 0])).decide(s)
    assert plan.ue == s.ue == [1, 0, 0]
    assert (plan.rate_bps.tolist(), plan.source) == ([4e6, 3e6, 0], "policy")


@pytest.mark.parametrize(("rate_bps", "floor_bps"), [(1e6, 1e6), (8e6, 2e6)])
def test_its_floors_pass_neither_its_rates_nor_the_cell(state, rate_bps, floor_bps):
    answer = SimpleNamespace(rate_bps=[0, rate_bps, 0], floor_bps=[0, 8e6, 0])
    plan = CellController(Answering(lambda _: answer)).decide(state(ROWS, load_bps=34e6, yields=True))
    assert (plan.rate_bps.tolist(), plan.floor_bps.tolist()) == ([4e6, rate_bps, 0], [4e6, floor_bps, 0])
