"""What happens between two loads."""

import pickle

import pytest


@pytest.fixture
def busy(live):
    """A cell with 100 s slots and no room under its target, which leaves 10 Mbit/s."""

    def load():
        return live.load(30e6, slot_s=100, managed_bps=0)

    live.wait(1)
    load()
    live.next_slot = lambda wait_s: live.wait(wait_s) or load()
    return live


@pytest.mark.parametrize("news", [{"remaining_bytes": 700e6}, {"link_bps": 3e6}, {"deadline_s": 300}])
def test_a_change_of_size_link_or_deadline_is_not_left_to_the_next_plan(busy, news):
    """Each upload would still fit the link alone."""
    first = {"content": "a", "remaining_bytes": 200e6, "deadline_s": 350 if "deadline_s" in news else 800}
    second = {"content": "b", "remaining_bytes": 200e6, "deadline_s": 800}
    busy.upload(**first), busy.upload(**second)
    busy.next_slot(2)
    assert not busy.upload(**first).at_risk
    busy.upload(**second | news)
    assert any(upload.at_risk for upload in busy.coordinator.waiting())


def test_devices_recheck_together_and_are_back_just_after_the_load(busy):
    valid_s = [busy.wait(wait_s) or busy.upload(deadline_s=1e5).valid_s for wait_s in (1, 13, 77)]
    assert valid_s == pytest.approx([10, 7, 10])


def test_the_wait_for_an_overdue_load_grows(busy):
    valid_s = [busy.wait(wait_s) or busy.upload(deadline_s=1e5).valid_s for wait_s in (101, 2, 4)]
    assert valid_s == pytest.approx([2, 4, 8])


def test_a_device_that_asks_early_makes_way_at_once(busy):
    """Senders ask every few seconds, whatever a grant says."""
    long = {"content": "long", "remaining_bytes": 900e6, "deadline_s": 1000}
    for _ in range(4):
        busy.wait(1)
        assert busy.upload(**long).rate_bps > 0
    assert busy.upload(content="urgent", remaining_bytes=4e6, deadline_s=5).rate_bps >= 6.4e6
    assert busy.upload(**long).rate_bps <= 1.6e6


def test_the_room_of_an_upload_that_has_gone_is_free_for_a_joiner(live):
    live.upload(content="first")
    live.slots(1)
    live.upload(content="first"), live.upload(content="first", remaining_bytes=0)
    assert live.upload(content="second").rate_bps == pytest.approx(6e6)  # half of what the plan left


def test_a_gateway_that_restarts_with_several_uploads_soon_has_its_link_back(busy):
    for content in ("old a", "old b"):
        busy.upload(content=content, remaining_bytes=400e6)
    busy.wait(1)
    for content in ("old a", "old b"):
        busy.upload(content=content, remaining_bytes=400e6, deadline_s=999)
    for _ in range(3):
        busy.wait(10)
        grants = [busy.upload(content=content, remaining_bytes=400e6, deadline_s=970) for content in "ab"]
    assert not any(grant.at_risk for grant in grants)
    assert [upload.content for upload in busy.coordinator.waiting()] == ["a", "b"]


def test_a_joiner_that_a_deadline_presses_soon_asks_again(busy):
    assert busy.upload("calm", deadline_s=1e5).valid_s == pytest.approx(11)
    assert busy.upload("pressed", remaining_bytes=1e6, deadline_s=300).valid_s == pytest.approx(1)


def test_a_joiner_gets_no_room_that_the_policy_kept_from_others(live, monkeypatch):
    def hold(state):
        plan = live.controller.decide(state)
        plan.rate_bps[:], plan.qos[:] = 0, 4
        return plan

    live.upload("held")
    monkeypatch.setattr(live, "decide", hold)
    live.slots(1)
    assert live.upload("joiner").rate_bps == 0


def test_a_joiner_is_judged_by_what_the_background_leaves_from_the_first_load(simulated):
    simulated.load(36e6)
    assert simulated.upload(remaining_bytes=75e6, deadline_s=100).at_risk  # 6 Mbit/s, of 4


def test_an_unknown_link_is_probed_and_then_paced_once_it_has_fallen_short(busy):
    clip = {"link_bps": None, "deadline_s": 1000}
    assert busy.upload(**clip, remaining_bytes=100e6).rate_bps == pytest.approx(2 * 800e6 / 899.5)
    busy.wait(1)
    clip["deadline_s"] = 999
    assert busy.upload(**clip, remaining_bytes=100e6 - 1e6 / 8).rate_bps == pytest.approx(799e6 / 898.6)


def test_a_device_that_seldom_asks_is_paced_evenly_and_takes_no_turn_in_a_tight_cell(live, monkeypatch):
    def turn(state):
        plan = live.controller.decide(state)
        plan.rate_bps[:], plan.qos[:] = 8e6, 0
        return plan

    live.slots(20, 39e6)
    monkeypatch.setattr(live, "decide", turn)
    for second in range(0, 15, 5):
        grant = live.upload(deadline_s=1000 - second)
        for _ in range(5):
            live.wait(1)
            live.load(39e6, managed_bps=0)
    assert grant.rate_bps == pytest.approx(800e6 / 890.5)


@pytest.mark.parametrize("claim", [{"time_s": 5000 + 120 + 100}, {"deadline_s": 5}])
def test_a_fast_clock_or_a_deadline_that_is_brought_forward_does_not_move_the_others_time(live, claim):
    """The cell has 10 Mbit/s for uploads, of which the gate needs 8 for 80 of its 90 s."""
    live.time_s = 5000 + 60
    live.load(30e6, slot_s=60)
    live.wait(60)
    live.load(30e6, slot_s=60)
    live.upload("gate", owner="gate", remaining_bytes=80e6, deadline_s=90)
    live.upload("van", owner="van", remaining_bytes=1e5)
    live.upload("van", owner="van", **{"remaining_bytes": 1e5} | claim)
    listed = {upload.device: upload for upload in live.coordinator.waiting()}
    assert not listed["gate"].at_risk
    assert listed["van"].waited_s == 0
    live.upload("van", owner="van", **claim | {"remaining_bytes": 0})
    assert [(ended.end_s, ended.outcome) for ended in live.ended] == [(5000 + 120, "in_time")]


def test_a_link_is_no_longer_tight_once_the_upload_that_filled_it_has_gone(busy):
    busy.upload(content="first", remaining_bytes=800e6)
    busy.upload(content="first", remaining_bytes=0)
    assert busy.upload(content="second", deadline_s=1e5).rate_bps == 0


def test_nothing_is_kept_of_the_devices_that_come_and_go_within_a_slot(live):
    small = {"remaining_bytes": 1e6, "link_bps": 1e5}
    assert live.upload("stays", **small).rate_bps == 1e5
    for number in range(50):
        live.upload(f"visitor {number}", **small)
        live.upload(f"visitor {number}", remaining_bytes=0)
    assert pickle.dumps(live.coordinator._rosters).count(b"visitor") <= 1
    assert live.upload("stays", content="second", **small).rate_bps == 0  # its link is still taken
