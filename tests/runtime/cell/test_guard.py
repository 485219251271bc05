"""A target of zero leaves a policy no room, so whatever is sent here was forced by the guard."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from ebbline import CellController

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


@pytest.mark.parametrize(
    ("slot_s", "background_bps", "target_bps", "rows"),
    [
        (900, 21e6, 20e6, [(0, 500 * MB, 21_660, 4e6), (0, 100 * MB, 22_200, 4e6)]),
        (1, 21e6, 20e6, [(0, 20 * MB, 120.1, 4e6), (0, 0.3 * MB, 120.9, 4e6)]),
        (900, 19.2e6, 21.3e6, [(0, 352 * MB, 18.05 * 900, 17.2e6), (1, 21_036 * MB, 18.88 * 900, 24.1e6)]),
    ],
)
def test_deadlines_within_a_slot(controller, site, slot_s, background_bps, target_bps, rows):
    assert not site(controller, rows, slot_s, lambda _: background_bps, target_bps=target_bps).any()


def test_lateness_that_one_rate_a_slot_causes_is_foreseen(controller, state):
    """The link could carry both in time, but each needs more than half of it in the slot of their deadlines."""
    rows = [(0, 5.05 * MB, 10.15, 4e6), (0, 0.35 * MB, 10.9, 4e6)]
    assert controller.decide(state(rows)).at_risk.tolist() == [False, True]


def test_lateness_that_a_slow_link_and_a_rush_cause_together_is_foreseen(controller, state):
    """The slow row needs its link throughout, and the rush needs 38 of the cell's 40 Mbit/s for 50 s."""
    rows = [(0, 49 * MB, 100, 4e6), *((ue, 23.75 * MB, 50, 8e6) for ue in range(1, 11))]
    assert controller.decide(state(rows)).at_risk.sum() == 1


def test_bytes_that_must_go_over_the_target_go_with_time_in_hand(controller, site):
    def up(now_s):
        return now_s < 21_300

    assert not site(controller, [(0, 100 * MB, 21_600, 4e6)], 60, lambda _: 21e6, up=up).any()


def test_a_row_still_waits_for_room_through_most_of_its_time(controller, site):
    rows = [(0, 100 * MB, 21_600, 4e6)]
    assert site(controller, rows, 60, lambda _: 21e6, up=lambda now_s: now_s < 19_800) == 100 * MB


def test_a_row_keeps_no_time_in_hand_where_room_usually_comes_just_before_its_deadline(state):
    """The background is over the target but from 5:40 to 6:00, which is the last 6% of the row's time."""
    controller, sent_s = CellController("laxity"), []
    for now_s in range(0, 2 * 86400 + 21_600, 300):
        rows = [(0, 100 * MB, 2 * 86400 + 21_600 - now_s, 4e6)] if now_s >= 2 * 86400 else []
        load_bps = 5e6 if 20_400 < now_s % 86400 <= 21_600 else 35e6
        plan = controller.decide(state(rows, time_s=now_s, slot_s=300, load_bps=load_bps, managed_bps=0))
        sent_s += [now_s % 86400] * int(plan.floor_bps.any())
    assert 20_400 <= sent_s[0] <= 21_300  # with 5% in hand, it would be 20,100


@pytest.mark.parametrize("phase_s", [0, 500, 1100, 1700])
@pytest.mark.parametrize("due_s", [5400, 21_600])
def test_outages_that_were_seen_are_allowed_for(controller, site, phase_s, due_s):
    rows = [(ue, 300 * MB, due_s + 60 * ue, 4e6) for ue in range(9)]
    assert not site(
        controller, rows, 60, lambda _: 21e6, up=lambda now_s: (now_s + phase_s) % 1800 < 1200
    ).any()


@pytest.mark.parametrize(("ues", "size_bytes", "rush_bps"), [(8, 1e9, 36e6), (3, 2e9, 36e6), (1, 3e9, 39e6)])
def test_a_rush_that_comes_every_day_is_allowed_for(controller, site, ues, size_bytes, rush_bps):
    def background_bps(now_s):
        return rush_bps if 4 * 3600 <= now_s % 86400 < 7 * 3600 else 21e6

    rows = [(ue, size_bytes, 2 * 86400 + 6 * 3600, 4e6) for ue in range(ues)]
    assert not site(controller, rows, 300, background_bps, starts_s=2 * 86400).any()


def test_a_link_that_all_but_dies_has_an_outage_too(controller, state):
    for now in range(0, 1260, 60):
        plan = controller.decide(
            state(
                [(0, 100 * MB, 2400 - now, 4e6 if now == 1200 else 1e3)], time_s=now, slot_s=60, target_bps=0
            )
        )
    assert plan.qos.tolist() == [0]


def test_yesterdays_long_outage_hurries_little_today(state):
    controller = CellController("laxity")
    for now in range(0, 32 * 3600, 900):
        rows = [(0, 100 * MB, 38 * 3600 - now, 4e6 * (now >= 8 * 3600))]
        plan = controller.decide(state(rows, time_s=now, slot_s=900, target_bps=0))
    assert plan.qos.tolist() == [4]


def test_uploads_that_the_daily_rush_leaves_no_time_for_are_at_risk_at_once(controller, state):
    """By their deadline the cell usually has 19 Mbit/s free for 4 h, and 1 for 3 h: 35.5 GB."""
    for now in range(0, 2 * 86400, 600):
        controller.decide(
            state(time_s=now, slot_s=600, load_bps=39e6 if 4 * 3600 < now % 86400 <= 7 * 3600 else 21e6)
        )
    rows = [(ue, 5e9, 7 * 3600, 8e6) for ue in range(9)]
    plan = controller.decide(state(rows, time_s=2 * 86400, slot_s=600, load_bps=21e6))
    assert plan.at_risk.sum() == 2


def test_one_links_outages_hurry_no_other(state):
    controller = CellController("laxity")
    for now in range(0, 1260, 60):
        rows = [(ue, MB, 2400 - now, 4e6 * (ue or now == 1200)) for ue in (0, 1)]
        plan = controller.decide(state(rows, time_s=now, slot_s=60, target_bps=0))
    assert plan.qos.tolist() == [0, 4]


@pytest.mark.parametrize("link_bps", [4e6, 4e7])
@pytest.mark.parametrize(("size_bytes", "within_s", "every_s"), [(20 * MB, 13.5, 10), (2 * MB, 0.9, 1)])
def test_a_device_within_an_equal_share_is_not_made_late(
    controller, site, link_bps, size_bytes, within_s, every_s
):
    modest = [(ue, 100 * MB, 600, link_bps) for ue in range(8)]
    starts_s = [0] * 8 + list(range(0, 600, every_s))
    greedy = [(9, size_bytes, start_s + within_s, 4e7) for start_s in starts_s[8:]]
    late = site(controller, modest + greedy, 1, lambda _: 17e6, starts_s=starts_s)
    assert not late[:8].any()
    assert late[8:].sum() < 0.5 * size_bytes * len(greedy)  # the 12 Mbit/s that they leave are not wasted


@pytest.mark.parametrize("seed", range(25))
def test_modest_devices_are_in_time_beside_random_greedy_ones(site, seed):
    rng = np.random.default_rng(seed)
    modest, greedy = rng.integers(2, 9), rng.integers(1, 4)
    share_bytes, rows, starts_s = 23e6 / 8 / (modest + greedy), [], []
    for ue in range(modest):
        within_s = rng.uniform(100, 300)
        rows.append((ue, rng.uniform(0.4, 0.85) * share_bytes * within_s, within_s, rng.choice([8e6, 4e7])))
        starts_s.append(0)
    for ue in range(modest, modest + greedy):
        every_s, claim = 5 * rng.integers(1, 9), rng.uniform(1.5, 8)
        for start_s in range(0, 300, every_s):
            rows.append((ue, claim * share_bytes * every_s, start_s + 1.2 * every_s, 4e7))
            starts_s.append(start_s)
    assert not site(CellController("laxity"), rows, 5, lambda _: 17e6, starts_s=starts_s)[:modest].any()


def test_an_overdue_row_takes_nothing_that_a_deadline_needs(controller, late_bytes):
    assert late_bytes(controller, [(0, 50 * MB, -3, 4e6), (0, 4.9 * MB, 10, 4e6)])[1] == 0


def test_what_earliest_deadline_first_finishes_is_in_time(controller):
    """Or no plan of one rate a slot could. A long run of the benchmark finds rare cases that are missed."""
    oracle = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/cell_deadlines.py"))
    for seed in range(400):
        case = oracle["drawn"](np.random.default_rng((1, seed)))
        assert oracle["verdict"](case, controller) != "missed", seed


def test_rows_that_are_catching_up_stay_within_the_capacity(controller, state):
    rows = [(ue, 37 * MB, 100, 4e6) for ue in range(11)]  # 33 Mbit/s when paced, but 44 at link rate
    plan = controller.decide(state(rows, target_bps=0))
    assert (plan.rate_bps.sum(), plan.at_risk.any()) == (40e6, False)
