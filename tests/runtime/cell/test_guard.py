"""A target of zero leaves a policy no room, so whatever is sent here was forced by the guard."""

import numpy as np
import pytest

MB = 1e6


@pytest.mark.parametrize("background_bps", [0, 16e6])
def test_rows_that_fit_alone_but_only_just_together(controller, late_bytes, background_bps):
    size = 0.99 * (40e6 - background_bps) / 8 * 100 / 80
    rows = [(ue, size, 100, 4e6) for ue in range(80)]
    assert late_bytes(controller, rows, target_bps=0, background_bps=background_bps).sum() == 0


def test_crowded_rows_still_wait_while_they_can(controller, state, late_bytes):
    rows = [(ue, 3 * MB, 100, 4e6) for ue in range(80)]  # 48 s of the cell
    assert not controller.decide(state(rows, cell="b", target_bps=0)).rate_bps.any()
    assert late_bytes(controller, rows, target_bps=0).sum() == 0


def test_six_rows_on_one_link(controller, late_bytes):
    rows = [(7, 4.9 * MB, 55 + n, 4e6) for n in range(6)]  # 58.8 s of the link, by 60 s
    assert late_bytes(controller, rows, target_bps=0).sum() == 0


def test_a_slow_row_starts_before_the_rush_that_would_shut_it_out(controller, late_bytes):
    rows = [(0, 40 * MB, 100, 4e6), *((ue, 2.7 * MB, 50, 4e6) for ue in range(1, 81))]
    assert late_bytes(controller, rows, target_bps=0).sum() == 0


@pytest.mark.parametrize("shared_link", [False, True])
def test_savable_rows_come_before_hopeless_ones(controller, state, late_bytes, shared_link):
    hopeless = [(ue, 500 * MB, 10, 8e6) for ue in range(10)]
    savable = [(ue if shared_link else 10 + ue, 12 * MB, 30, 8e6) for ue in range(10)]
    plan = controller.decide(state(hopeless + savable, cell="b"))
    assert plan.at_risk.tolist() == [True] * 10 + [False] * 10
    assert (plan.rate_bps[10:] >= 12 * MB * 8 / 30).all()
    assert late_bytes(controller, hopeless + savable)[10:].sum() == 0


def test_only_the_rows_that_do_not_fit_are_given_up(controller, state, late_bytes):
    rows = [(0, 30 * MB, 10, 4e7), (1, 30 * MB, 11, 4e7), (2, 10 * MB, 11.0, 4e7), (3, 9 * MB, 12, 4e7)]
    assert controller.decide(state(rows, cell="b")).at_risk.tolist() == [False, True, False, False]
    assert (late_bytes(controller, rows) > 0).tolist() == [False, True, False, False]


def test_overdue_rows_keep_their_share(controller, state):
    plan = controller.decide(state([(0, 50 * MB, -3, 4e7), (1, 49 * MB, 10, 4e7)]))
    assert plan.rate_bps.tolist() == [2e6, 38e6]
    assert plan.qos.tolist() == [0, 0]


def test_a_row_due_within_the_slot_is_paced_to_its_deadline(controller, state):
    plan = controller.decide(state([(0, 100e3, 0.25, 4e6), (1, 200e3, 0.25, 4e6)], target_bps=0))
    assert plan.rate_bps.tolist() == [3.2e6, 4e6]
    assert plan.at_risk.tolist() == [False, True]


def test_links_that_fade(controller, late_bytes):
    rows = [(ue, (5 + 2 * ue) * MB, 100 + ue, 4e6) for ue in range(8)]
    assert late_bytes(controller, rows, target_bps=0, fading=0.3).sum() < 1e-4 * sum(row[1] for row in rows)


def test_devices_that_send_part_of_a_grant(controller, late_bytes):
    rows = [(ue, 10 * MB, 60 + 20 * ue, 4e6) for ue in range(8)]
    assert late_bytes(controller, rows, target_bps=0, use=0.7).sum() < 0.002 * 80 * MB


@pytest.mark.parametrize("background_bps", [0, 21e6, 31e6, 36e6])
def test_no_headroom_until_a_background_has_moved(controller, state, background_bps):
    managed_bps = 0.0
    for now in range(5):
        rows = [(ue, 50 * MB, 6000 + ue - now, 8e6) for ue in range(8)]
        s = state(rows, time_s=now, load_bps=background_bps + managed_bps, managed_bps=managed_bps)
        managed_bps = controller.decide(s).rate_bps.sum()
        assert managed_bps == max(32e6 - background_bps, 0)


def test_any_plan_keeps_its_limits(controller, random_state):
    rng = np.random.default_rng(1)
    for slot in range(300):
        s = random_state(rng, time_s=slot)
        plan = controller.decide(s)
        assert plan.source == "policy"
        span_s = np.where((s.deadline_s > 0) & (s.deadline_s < 1), s.deadline_s, 1.0)
        assert (plan.rate_bps >= 0).all()
        assert (plan.rate_bps * span_s / 8 <= s.remaining_bytes * (1 + 1e-12)).all()
        owner = np.unique(s.ue, return_inverse=True)[1].astype(int)
        assert (np.bincount(owner, plan.rate_bps)[owner] <= s.link_bps).all()
        assert plan.rate_bps.sum() <= s.capacity_bps - controller.background_bps("a") + 1e-3
        assert ((plan.qos == 4) == (plan.rate_bps == 0)).all()
        assert plan.at_risk[s.remaining_bytes * 8 > s.link_bps * s.deadline_s.clip(0) + 2].all()
        assert not plan.at_risk[s.remaining_bytes == 0].any()


@pytest.mark.parametrize("seed", range(12))
def test_whatever_a_known_schedule_fits_is_in_time(controller, late_bytes, seed):
    """Sizes are what a random schedule sends within 85% of each link and of the cell."""
    rng = np.random.default_rng(seed)
    ue, due = rng.integers(0, 12, 30), rng.integers(3, 60, 30)
    link_bps = rng.uniform(2e6, 2e7, 12)
    rates = rng.random((60, 30)) ** 4 * (np.arange(60)[:, None] < due)
    for rate in rates:
        rate *= 0.85 * link_bps[ue] / np.maximum(np.bincount(ue, rate)[ue], 1e-9)
        rate *= min(1, 0.85 * 40e6 / max(rate.sum(), 1))
    rows = list(zip(ue, rates.sum(0) / 8, due, link_bps[ue], strict=True))
    assert late_bytes(controller, rows, target_bps=0).sum() == 0


def test_rows_that_are_catching_up_stay_within_the_capacity(controller, state):
    rows = [(ue, 37 * MB, 100, 4e6) for ue in range(11)]  # 33 Mbit/s when paced, but 44 at link rate
    plan = controller.decide(state(rows, target_bps=0))
    assert (plan.rate_bps.sum(), plan.at_risk.any()) == (40e6, False)
