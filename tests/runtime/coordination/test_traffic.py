"""Which of a load is the uploads'."""

import random
import statistics

import pytest


def follow(site, crosses, slots, noise_bps=0.0, link_bps=15e6):
    """The grants of a device on a background of 13 Mbit/s, under a target of 16. `crosses` is by slot."""
    rng, left_bytes, rates_bps = random.Random(0), 1e10, [0.0]
    for slot in range(slots):
        site.load(rng.gauss(13e6, noise_bps) + crosses(slot) * rates_bps[-1], target_bps=16e6)
        rates_bps.append(
            site.upload(remaining_bytes=left_bytes, deadline_s=1e6 - slot, link_bps=link_bps).rate_bps
        )
        left_bytes -= rates_bps[-1] / 8
        site.wait(1)
    return rates_bps[1:]


@pytest.mark.parametrize("leaves", [0, 30])
def test_bytes_that_do_not_show_in_the_load_free_no_room(site, leaves):
    rates_bps = follow(site, lambda slot: slot < leaves, leaves + 60)
    assert max(rates_bps) <= 9e6
    assert rates_bps[leaves + 5 :] == pytest.approx([3e6] * 55, rel=0.05)
    assert site.controller.background_bps("c") == pytest.approx(13e6, rel=0.01)


@pytest.mark.parametrize("link_bps", [8e6, 15e6])
def test_nor_do_they_under_a_background_that_moves(live, link_bps):
    assert statistics.fmean(follow(live, lambda slot: slot < 30, 200, 3e5, link_bps)[45:]) < 4.5e6


def test_more_bytes_than_the_whole_load_are_not_believed(live):
    for slot in range(5):
        live.upload(remaining_bytes=1e9 - 2e6 * slot, deadline_s=500 - slot, link_bps=16e6)
        live.slots(1, 10e6)
    assert live.states[-1].managed_bps == 0


def test_bytes_that_show_again_count_again(live):
    rates_bps = follow(live, lambda slot: not 10 <= slot < 30, 60)
    assert rates_bps[40:] == pytest.approx([3e6] * 20, rel=0.05)


def test_bytes_that_show_are_all_taken_off_a_background_that_moves(live):
    rates_bps = follow(live, lambda _: True, 300, 1e6)
    doubted = [
        state.managed_bps < 0.9 * rate_bps
        for state, rate_bps in zip(live.states[3:], rates_bps[:-1], strict=True)
    ]
    assert sum(doubted) <= 3


def test_a_full_cell_casts_no_doubt_on_them(live):
    left_bytes = 1e9
    for slot in range(12):
        live.upload(remaining_bytes=left_bytes, deadline_s=1 - slot, link_bps=8e6)
        left_bytes -= 1e6 * (slot % 4 > 1)
        live.wait(0.999)
        live.upload(remaining_bytes=left_bytes, deadline_s=-slot, link_bps=8e6)
        live.wait(0.001)
        live.load(40e6)
    assert live.states[-1].managed_bps == pytest.approx(8e6)


def test_a_load_that_says_what_was_managed_is_believed(live):
    live.upload()
    live.wait(1)
    live.load(10e6, managed_bps=1e6)
    assert live.states[-1].managed_bps == 1e6


@pytest.mark.parametrize("link_bps", [8e6, None])
def test_behind_an_enforcer_that_yields_senders_take_what_is_left_and_are_in_time(site, link_bps):
    """The background leaves 6 Mbit/s in one slot of four. The link carries 8."""
    left_bytes, floor_bps, load_bps, taken_bps = 40e6, 0.0, 20e6, []
    for slot in range(100):
        plan = site.load(load_bps, yields=True)
        floor_bps = sum(plan.floor_bps)
        grant = site.upload(remaining_bytes=left_bytes, deadline_s=100 - slot, link_bps=link_bps)
        room_bps = 6e6 * (slot % 4 == 0)
        taken_bps.append(min(grant.rate_bps, max(floor_bps, room_bps), 8e6, 8 * left_bytes))
        assert not grant.at_risk
        left_bytes, load_bps = left_bytes - taken_bps[-1] / 8, 20e6 - room_bps + taken_bps[-1]
        site.wait(1)
    assert taken_bps[4:12] == [6e6, 0, 0, 0] * 2
    assert left_bytes < 1


def test_a_joiner_behind_an_enforcer_that_yields_is_granted_its_link(live):
    live.wait(1)
    live.load(25e6, yields=True)
    assert live.upload()[:2] == (3, 8e6)


def test_starting_over_takes_back_no_bytes(live):
    live.upload("steady"), live.upload("restarts", remaining_bytes=1e6, link_bps=0)
    live.wait(1)
    live.upload("steady", remaining_bytes=99e6, deadline_s=999), live.upload("restarts", link_bps=0)
    live.load(10e6)
    assert live.states[-1].managed_bps == pytest.approx(8e6)


def test_a_device_that_seldom_asks_is_taken_to_go_on_sending(live):
    live.upload()
    live.slots(5, 8e6)
    rate_bps = live.upload(remaining_bytes=95e6, deadline_s=995).rate_bps
    live.slots(4, 8e6)
    assert live.states[-1].managed_bps == pytest.approx(rate_bps) != 0
