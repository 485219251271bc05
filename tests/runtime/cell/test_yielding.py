import numpy as np
import pytest

from ebbline import CellController, CellPlan, Client, StateError

ROWS = [(0, 49e6, 100, 4e6), *((ue, 20e6, 1000.0 * ue, 4e6) for ue in range(1, 9))]


def test_every_row_may_take_its_link_and_levels_follow_laxity(controller, state):
    plan = controller.decide(state(ROWS, load_bps=16e6, yields=True))  # which leaves a room of 16
    assert plan.rate_bps.tolist() == [4e6] * 9
    assert plan.floor_bps.tolist() == [4e6] + [0] * 8
    assert plan.qos.tolist() == [0, 1, 2, 2, 2, 3, 3, 3, 3]


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("lent_bps", [15.84e6, 12e6])  # of 16: all that the shaper lends, and the least
def test_links_that_are_known_only_by_their_shares_do_not_stay_tied(controller, state, count, lent_bps):
    shown_bps = np.full(count, lent_bps / count)
    for now in range(5):
        rows = [(ue, 200e6, 1000.0 * 4**ue, link_bps) for ue, link_bps in enumerate(shown_bps)]
        plan = controller.decide(state(rows, time_s=now, load_bps=16e6, managed_bps=0, yields=True))
        first = plan.qos == plan.qos.min()
        shown_bps = np.maximum(shown_bps, first * lent_bps / first.sum())
    assert first.tolist() == [True] + [False] * (count - 1)


def test_floors_are_the_guards_whoever_enforces_them(controller, random_state):
    rng = np.random.default_rng(0)
    for cell in range(100):
        seed = rng.integers(2**32)
        paced, yielding = (
            controller.decide(
                random_state(np.random.default_rng(seed), cell=f"{cell} {yields}", yields=yields)
            )
            for yields in (False, True)
        )
        assert np.array_equal(paced.floor_bps, yielding.floor_bps)
        for plan in (paced, yielding):
            assert (plan.floor_bps <= plan.rate_bps).all()
            assert np.array_equal(plan.floor_bps > 0, plan.qos == 0)


def test_room_that_the_background_took_is_not_held_against_devices(state):
    controller = CellController()
    for now in range(50):  # nothing is sent, and nothing had to be
        rows = [(0, 4e6, 65 - now, 4e6)]
        plan = controller.decide(state(rows, time_s=now, load_bps=33e6, yields=True))
    assert (plan.floor_bps[0], plan.rate_bps[0]) == (0, 4e6)


def test_cancelled_rows_are_not_taken_to_have_sent_their_ceilings(state):
    controller = CellController()
    controller.decide(state(ROWS[1:], load_bps=35e6, yields=True))
    controller.decide(state(ROWS[:0], time_s=1, load_bps=35e6, yields=True))
    assert controller.background_bps("a") == 35e6


def test_the_wire_carries_yields_and_floors(server, state):
    asked = state(ROWS, load_bps=16e6, yields=True)
    with Client(server.endpoint, timeout_s=20, fallback=False) as client:
        served, own = client.decide(asked), CellController("laxity").decide(asked)
    for column in ("rate_bps", "floor_bps", "qos"):
        assert np.array_equal(getattr(served, column), getattr(own, column))


def test_a_plan_made_without_floors_has_level_0_forced():
    plan = CellPlan([1, 2], np.array([0, 1]), np.array([5.0, 7.0]), np.zeros(2, bool), "policy")
    assert plan.floor_bps.tolist() == [5, 0]


def test_yields_is_true_or_false(state):
    with pytest.raises(StateError, match="yields is 'no'; it must be true or false"):
        state(yields="no")
