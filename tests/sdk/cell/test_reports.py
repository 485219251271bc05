import re
from types import SimpleNamespace

import numpy as np
import pytest

from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.comparison import EvaluationError


@pytest.fixture(scope="module")
def basic():
    return load_scenario("paper-basic")


@pytest.mark.parametrize(
    "plan",
    [
        lambda rates: rates,
        list,
        lambda rates: SimpleNamespace(rate_bps=rates, qos=None),
        lambda rates: SimpleNamespace(rate_bps=rates, floor_bps=None),
        lambda rates: SimpleNamespace(rate_bps=rates, qos=[2] * len(rates)),
    ],
)
def test_a_plan_is_its_rates_or_an_object_that_has_them(basic, plan):
    """At link rate, 40 MB leave at the cap of 625 kB/s, a fifth of it over the target."""
    outcome = simulate(episodes(basic), SimpleNamespace(decide=lambda state: plan(state.link_bps)))
    assert outcome.excess_bytes.sum() == pytest.approx(8e6)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "rate_bps is None; expected a list or array of 2"),
        (1e6, "rate_bps is 1000000.0; expected a list or array of 2"),
        ({"rate_bps": [0, 0]}, "rate_bps is {'rate_bps'"),
        ([1e6], "rate_bps has shape (1,); expected a list or array of 2"),
        (([1, 1], [1, 1]), "rate_bps has shape (2, 2)"),
        ([0, np.nan], "rate_bps[1] is nan"),
        ([np.inf, 0], "rate_bps[0] is inf"),
        (["1", "2"], "rate_bps is ['1', '2']"),
        (np.ones(2) * 1j, "rate_bps is array("),
        ([10**400, 0], "rate_bps is [1000"),
        ([0, -1], "rate_bps[1] is -1"),
        (SimpleNamespace(rate_bps=[1, 1], qos=[1]), "qos has shape (1,)"),
        (SimpleNamespace(rate_bps=[1, 1], qos=[1, 5]), "qos[1] is 5; expected a level from 0 to 4"),
        (SimpleNamespace(rate_bps=[1, 1], qos=[-1, 1]), "qos[0] is -1"),
        (SimpleNamespace(rate_bps=[1, 1], qos=[1.5, 1]), "qos[0] is 1.5"),
        (SimpleNamespace(rate_bps=[1, 1], qos=[np.nan, 1]), "qos[0] is nan"),
    ],
)
def test_a_wrong_plan_names_its_policy_slot_and_value(basic, answer, message):
    with pytest.raises(EvaluationError, match=re.escape(f"mine: in its plan at time_s 0, {message}")):
        evaluate(basic, {"mine": SimpleNamespace(decide=lambda state: answer)}, seeds=1)


@pytest.mark.parametrize("answers", [None, [[0, 0]]])
def test_decide_many_must_answer_every_state(basic, answers):
    policy = SimpleNamespace(decide=print, decide_many=lambda states: answers)
    with pytest.raises(EvaluationError, match=r"mine: decide_many gave .*expected a list of 2 plans"):
        evaluate(basic, {"mine": policy}, seeds=2)
