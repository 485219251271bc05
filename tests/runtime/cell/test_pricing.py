from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ebbline import CellController
from ebbline.cell.features import ROW
from ebbline.cell.policy import load_policy
from ebbline.cell.pricing import HEADROOMS, Pricing


class Network:
    """Sending costs less with each swing kept clear, and holding costs more the sooner a row is due."""

    def __call__(self, inputs):
        self.rows = len(inputs["row"])
        send = np.tile(-np.array(HEADROOMS, np.float32), (len(inputs["cell"]), 1))
        return [send, 2 - inputs["row"][:, [ROW.index("wait")]]]


def test_among_many_rows_a_few_speak_for_the_rest(state):
    rng, plans, asked = np.random.default_rng(0), [], []
    rows = [(ue, 1e5, rng.uniform(50, 500), 1e5) for ue in range(1000)]
    for most in (1000, 16):
        controller = CellController(Pricing(network := Network(), most))
        for time_s, load_bps in enumerate([4e6, 12e6, 10e6]):
            plan = controller.decide(state(rows, time_s=time_s, load_bps=load_bps, capacity_bps=1e9))
        plans.append(plan.rate_bps)
        asked.append(network.rows)
    assert asked[0] == 1000 and asked[1] <= 16
    assert 10e6 < plans[0].sum() == pytest.approx(plans[1].sum(), rel=0.02)
    soonest = np.argsort([deadline_s for _, _, deadline_s, _ in rows])
    assert plans[1][soonest[:100]].all() and not plans[1][soonest[300:]].any()


def test_threads_that_share_a_policy_get_the_plans_of_a_fresh_one(state):
    def states(seed):
        rng = np.random.default_rng(seed)
        for time_s in range(150):
            rows = [(ue, rng.uniform(1e6, 9e6), rng.uniform(30, 300), 8e6) for ue in range(6)]
            yield state(rows, time_s=time_s, load_bps=rng.uniform(1e7, 3e7))

    def rates(seed, policy):
        controller = CellController(policy)
        return [controller.decide(one).rate_bps for one in states(seed)]

    shared, fresh = load_policy(), load_policy()
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(rates, range(4), [shared] * 4))
    for seed in range(4):
        batched = CellController(fresh)  # two cells at once are never on a kept sheet
        twins = [(one, type(one)(**vars(one) | {"cell": "b"})) for one in states(seed)]
        expected = [batched.decide_many(pair)[0].rate_bps for pair in twins]
        assert np.array(found[seed]) == pytest.approx(np.array(expected), abs=500)


@pytest.mark.parametrize(("slot_s", "swings"), [(60, 3), (600, 1)])
def test_patience_keeps_more_clear_and_most_on_a_first_day_of_short_slots(state, slot_s, swings):
    """The network's risks fall by one for each swing, and a swing counts as at most a tenth of the target."""
    cell = {"slot_s": slot_s, "target_bps": 30e6, "capacity_bps": 1e9, "managed_bps": 0}

    def network(inputs):
        return [Network()(inputs)[0], np.zeros((1, 1), np.float32)]

    def rate_bps(*patiences):
        controller = CellController(Pricing(network, 32, *patiences))
        controller.decide(state(load_bps=0, **cell))
        return controller.decide(state([(0, 1e10, 1e6, 3e7)], time_s=slot_s, load_bps=16e6, **cell)).rate_bps[
            0
        ]

    assert (rate_bps(), rate_bps(1, 3)) == pytest.approx((18e6, 18e6 - swings * 3e6), abs=2)


@pytest.mark.parametrize("output", [0, 1])
def test_an_answer_that_is_not_finite_falls_back(state, output):
    def network(inputs):
        answer = Network()(inputs)
        answer[output][0, -1] = np.nan
        return answer

    policy = Pricing(network)
    policy.name = "broken"
    assert CellController(policy).decide(state([(0, 1e6, 100, 1e6)])).source == "fallback"
