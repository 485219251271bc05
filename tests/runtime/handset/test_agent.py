import subprocess
import sys
from array import array
from dataclasses import replace

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbline import HandsetAgent, HandsetState, PolicyError, StateError
from ebbline.handset.guard import reserve_s
from ebbline.handset.table import Table
from ebbline.handset.trust import Link


def steady(reported, true=None):
    return lambda _: (reported, reported if true is None else true)


def ask(agent, size=50e6, deadline=600.0, cellular=6e6, wifi=0.0, **more):
    return agent.decide(
        HandsetState(remaining_bytes=size, deadline_s=deadline, cellular_bps=cellular, wifi_bps=wifi, **more)
    )


@pytest.mark.parametrize(
    ("state", "action", "reason"),
    [
        ({}, "idle", "policy"),
        ({"wifi": 20e6}, "wifi", "wifi_best"),
        ({"wifi": 3e6}, "wifi", "policy"),
        ({"wifi": None}, "wifi", "policy"),
        ({"deadline": 70}, "cellular", "policy"),
        ({"deadline": -1, "wifi": 3e6}, "cellular", "late"),
        ({"deadline": 0, "wifi": 9e6}, "wifi", "late"),
        ({"deadline": 1, "cellular": 0}, "idle", "no_link"),
        ({"size": 0}, "idle", "done"),
        ({"size": [], "deadline": []}, "idle", "done"),
        ({"size": 1e3, "deadline": 3}, "cellular", "policy"),
        ({"size": 1e3, "deadline": 86400}, "idle", "policy"),
        ({"size": 4e10, "deadline": 3 * 86400, "cellular": 2e7}, "idle", "policy"),
        ({"deadline": 30 * 86400}, "idle", "outside_table"),
        ({"size": 1e13, "deadline": 30 * 86400}, "cellular", "outside_table"),
        ({"cellular": 5e9}, "idle", "outside_table"),
        ({"wifi": 20e6, "wifi_metered": True}, "idle", "policy"),
        ({"wifi": 20e6, "wifi_metered": True, "deadline": 25}, "wifi", "policy"),
        ({"wifi": 20e6, "wifi_metered": True, "deadline": 25, "cellular_budget_bytes": 0}, "idle", "budget"),
        ({"wifi": 20e6, "low_power": True}, "idle", "low_power"),
        ({"wifi": 20e6, "low_power": True, "deadline": 100}, "wifi", "wifi_best"),
        ({"wifi": 1e5, "deadline": 70, "cellular_budget_bytes": 0}, "wifi", "budget"),
    ],
)
def test_the_bundled_table_chooses_and_says_why(agent, state, action, reason):
    choice = ask(agent, **state)
    assert (choice.action, choice.reason) == (action, reason)


def test_the_guard_overrides_idling_and_a_slow_link_one_step_before_it_is_too_late(tiny):
    # 4 MB takes 16 s at 2 Mbit/s. Ten seconds on Wi-Fi lose all ten if it turns out dead.
    agent = HandsetAgent(tiny)
    assert [ask(agent, 4e6, due, 2e6, 1e6).action for due in (26, 25.9)] == ["wifi", "cellular"]
    agent.reload(replace(tiny, table=Table(tiny.table.axes, array("f", [0] * 72))))
    assert [ask(agent, 4e6, due, 2e6).reason for due in (26, 25.9)] == ["policy", "deadline"]


@pytest.mark.parametrize("device", ["phone", None])
@pytest.mark.parametrize("slot_s", [None, 1, 10, 30])
@pytest.mark.parametrize(
    ("sizes", "deadlines", "cellular", "wifi"),
    [
        pytest.param(
            [90e6] * 4, [630, 600, 620, 610], steady(6e6), steady(0), id="slack alone, not together"
        ),
        pytest.param([1e8], [600], steady(4e6), steady(5e4), id="a trickle of Wi-Fi"),
        pytest.param([1e8], [600], steady(4e6), steady(None, 5e4), id="an unmeasured trickle"),
        pytest.param([5e7], [600], steady(None, 1.5e6), steady(0), id="cellular never measured"),
        pytest.param([2e8], [600], steady(None, 5e6), steady(1e6), id="the same, beside slow Wi-Fi"),
        pytest.param([2e4], [120], steady(1e6), steady(0), id="a small file"),
        pytest.param(
            [1e8], [900], lambda t: (6e6, 6e6) if t < 500 else (2.5e6, 2.5e6), steady(0), id="a fade"
        ),
    ],
)
def test_hard_cases_finish_in_time(agent, live, sizes, deadlines, cellular, wifi, slot_s, device):
    assert live(agent, sizes, deadlines, cellular, wifi, slot_s=slot_s, device=device).late == 0


@pytest.mark.parametrize("slot_s", [None, 1, 10, 30])
@pytest.mark.parametrize("wifi", [steady(3e7, 0), steady(3e7, 4e5), steady(None, 0)])
@pytest.mark.parametrize("deadline_s", [210, 1800])
def test_wifi_that_does_not_move_what_it_reports_is_found_out(agent, live, slot_s, wifi, deadline_s):
    assert live(agent, [1e8], [deadline_s], steady(6e6), wifi, slot_s=slot_s).late == 0


def flapping(time_s):
    return (5e7, 0) if time_s % 17 < 15 else (0, 0)


@pytest.mark.parametrize("slot_s", [None, 1, 5, 10])
@pytest.mark.parametrize(
    ("size", "cellular_bps", "wifi", "device"),
    [
        pytest.param(3e8, 5e6, steady(6e6, 3.2e6), "phone", id="it moves half of what it reports"),
        pytest.param(5e7, 2e6, flapping, "phone", id="it is dead, and drops often"),
        pytest.param(5e7, 2e6, steady(5e7, 0), None, id="it is dead, and nothing is remembered"),
    ],
)
def test_wifi_is_counted_on_only_for_what_it_moves(agent, live, size, cellular_bps, wifi, device, slot_s):
    assert live(agent, [size], [600], steady(cellular_bps), wifi, slot_s=slot_s, device=device).late == 0


def test_a_short_drop_does_not_restore_trust_but_a_long_one_does(agent):
    def reason(time_s, wifi):
        return ask(agent, deadline=900 - time_s, wifi=wifi, device="a", time_s=time_s).reason

    assert [reason(time_s, 5e7) for time_s in (0, 5, 10)][-1] == "wifi_stalled"
    assert [reason(11, 0), reason(13, 5e7)][-1] == "wifi_stalled"
    assert [reason(14, 0), reason(200, 5e7)][-1] == "wifi_best"


def test_with_no_memory_sound_wifi_is_not_given_up(agent, live):
    assert live(agent, [5e7], [300], steady(2e6), steady(5e7), device=None).cellular_bytes == 0


@pytest.mark.parametrize(("deadline_s", "outage_s"), [(86400, 120), (86400, 3000), (6 * 3600, 600)])
def test_the_reserve_grows_with_the_deadline(agent, live, deadline_s, outage_s):
    def cellular(time_s):
        return (6e6, 6e6) if time_s < deadline_s - outage_s else (0, 0)

    assert live(agent, [5e6], [deadline_s], cellular, steady(0)).late == 0


def test_much_is_not_paid_to_be_a_little_less_late(agent, live):
    assert live(agent, [5e9], [3600], steady(8e6), steady(7e6)).cellular_bytes == 0
    assert ask(agent, 5e9, 3600, 8e6, 2e6).action == "cellular"


def test_stalled_wifi_is_used_again_once_it_recovers(agent, live):
    life = live(agent, [1e8], [3600], steady(6e6), lambda t: (3e7, 3e7 * (t > 200)))
    assert (life.late, life.cellular_bytes) == (0, 0)


def test_stalled_cellular_gives_way_to_slower_wifi(agent, live):
    assert live(agent, [1e8], [500], steady(2e7, 0), steady(2e6), slot_s=5).late == 0


def test_a_new_transfer_like_the_last_is_not_taken_for_a_stall(agent):
    choices = [ask(agent, 1e6, 600, 6e6, 2e7, device="meter", time_s=30.0 * n) for n in range(10)]
    assert {choice.reason for choice in choices} == {"wifi_best"}


@pytest.mark.parametrize(("stagger_s", "arrivals"), [(0.0, False), (0.1, False), (0.0, True)])
def test_nor_is_the_next_of_a_batch_of_like_files(agent, stagger_s, arrivals):
    due_s = [900 + stagger_s * number for number in range(12)]
    for now_s in range(0, 50, 5):
        choice = ask(
            agent, [1e6] * len(due_s), [due - now_s for due in due_s], 6e6, 2e7, device="a", time_s=now_s
        )
        assert choice.reason == "wifi_best"
        due_s = due_s[1:] + [now_s + 1000] * arrivals


def test_a_retry_or_an_old_state_changes_nothing_and_a_clock_set_back_starts_afresh(agent):
    def stuck(time_s):
        return ask(agent, deadline=9000 - time_s, wifi=2e7, device=7, time_s=time_s).reason

    assert [stuck(1000) for _ in range(5)] == ["wifi_best"] * 5
    assert [stuck(1005), stuck(1010), stuck(1010)] == ["wifi_best", "wifi_stalled", "wifi_stalled"]
    assert [stuck(900), stuck(1015)] == ["wifi_best", "wifi_stalled"]
    agent.reload()
    assert [stuck(1020), stuck(10), stuck(15), stuck(20)] == ["wifi_stalled", *["wifi_best"] * 3]
    assert stuck(25) == "wifi_stalled"


def test_a_refused_reload_keeps_the_policy_and_a_wrong_state_is_named(agent, bundled, tmp_path):
    with pytest.raises(PolicyError, match="cannot read"):
        agent.reload(tmp_path / "none.msgpack")
    assert agent.policy is bundled
    with pytest.raises(StateError, match="must be a HandsetState"):
        agent.decide({"remaining_bytes": 1})


def test_the_longest_silent_device_is_forgotten_first(agent, monkeypatch):
    monkeypatch.setattr("ebbline.handset.agent.MAX_REMEMBERED", 2)
    for time_s, device in enumerate("abac"):
        ask(agent, device=device, time_s=time_s)
    assert list(agent._memories) == ["a", "c"]


@pytest.mark.parametrize(
    ("cellular", "slot_s"),
    [(steady(6e6), None), (steady(6e6, 11e6), None), (steady(None, 9e7), None), (steady(6e6), 10)],
)
def test_a_budget_is_not_spent_on_what_it_cannot_finish(agent, live, cellular, slot_s):
    life = live(agent, [5e9, 3e7], [5400, 5500], cellular, steady(0), budget=1e9, slot_s=slot_s)
    assert (life.late, life.cellular_bytes) == (1, pytest.approx(3e7))


@pytest.mark.parametrize("slot_s", [None, 10])
def test_a_budget_is_kept_when_the_wifi_that_would_have_helped_goes(agent, live, slot_s):
    def wifi(time_s):
        return (2e6, 2e6) if time_s < 100 else (0, 0)

    life = live(agent, [1e8], [300], steady(6e6, 11e6), wifi, budget=4.5e7, slot_s=slot_s)
    assert 0 < life.cellular_bytes <= 4.5e7


def test_a_budget_that_just_suffices_meets_the_deadline(agent, live):
    assert live(agent, [4e7], [300], steady(6e6), steady(0), budget=4e7 + 1).late == 0


def test_at_risk_counts_the_budget_and_earlier_transfers(agent):
    assert ask(agent, cellular_budget_bytes=4e7).at_risk == [True]
    assert ask(agent, cellular_budget_bytes=4e7, wifi=1e6).at_risk == [False]
    assert ask(agent, [6e7, 0, 6e7, 1e6], [110, -5, 100, 120]).at_risk == [True, False, False, False]


def test_a_lost_transfer_keeps_its_turn_only_until_another_needs_it(agent, live):
    assert ask(agent, [1e9, 5e6], [-10, 3000]).transfer == 0
    assert ask(agent, [1e9, 5e6], [-10, 3000], cellular_budget_bytes=6e6).action == "idle"
    assert ask(agent, [1e9, 5e6], [-10, 12], cellular_budget_bytes=6e6).transfer == 1
    assert live(agent, [1e10, 5e7], [10, 600], steady(6e6), steady(0)).late == 1


def test_a_device_with_a_day_to_wait_sleeps_through_it(agent, live):
    life = live(agent, [2e7], [86400], steady(6e6), steady(0))
    assert life.late == 0
    assert life.choices < 60


def test_low_power_sends_late_but_in_time(agent, live):
    assert live(agent, [5e7], [3600], steady(6e6), steady(2e7), low_power=True).late == 0


def test_low_power_does_not_sleep_through_the_wifi_that_a_small_budget_needs(agent, live):
    life = live(agent, [4e8], [2000], steady(5e7), steady(2e6), low_power=True, budget=1e8)
    assert (life.late, life.cellular_bytes <= 1e8) == (0, True)
    assert ask(agent, 4e8, 2000, 5e7, 2e6, low_power=True, cellular_budget_bytes=4e8).reason == "low_power"


amounts = st.floats(0, 1e300) | st.floats(1, 1e9)
states = st.builds(
    lambda transfers, **more: HandsetState(
        remaining_bytes=[size for size, _ in transfers], deadline_s=[due for _, due in transfers], **more
    ),
    st.lists(st.tuples(amounts, st.floats(-1e300, 1e300) | st.floats(1, 1e4)), max_size=4),
    cellular_bps=st.none() | amounts,
    wifi_bps=st.none() | amounts,
    device=st.sampled_from([None, "a"]),
    time_s=st.floats(0, 60) | amounts | st.floats(1.8e9, 1.8e9 + 900),
    budget_renews_s=st.none() | amounts,
    priority=st.none() | st.integers(-1, 1),
    cellular_metered=st.booleans(),
    cell_room_bps=st.none() | amounts,
    cellular_budget_bytes=st.none() | amounts,
    wifi_metered=st.booleans(),
    low_power=st.booleans(),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(states, max_size=5), st.booleans())
def test_any_states_get_choices_that_can_be_carried_out(bundled, sequence, learn):
    agent = HandsetAgent(bundled, learn=learn)
    for state in sequence:
        twin = HandsetAgent(agent.policy)
        twin.restore(state.device, msgpack.unpackb(msgpack.packb(agent.snapshot(state.device))))
        choice = agent.decide(state)
        assert twin.decide(state) == choice
        assert len(choice.at_risk) == len(state.remaining_bytes)
        assert 0 <= choice.recheck_s <= 3600
        assert (choice.transfer is None) == (choice.action == "idle")
        if choice.action != "idle":
            rate_bps, budget = getattr(state, f"{choice.action}_bps"), state.cellular_budget_bytes
            assert rate_bps != 0
            assert state.remaining_bytes[choice.transfer] > 0
            if budget is not None and getattr(state, f"{choice.action}_metered"):
                assert choice.recheck_s * (rate_bps or 0) / 8 <= budget * (1 + 1e-9)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_agent_needs_only_msgpack_and_under_25_mb_even_to_learn_and_save(tmp_path):
    program = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "onnxruntime", "pydantic", "zmq", "structlog", "click"]))
import ebbline
agent = ebbline.HandsetAgent(learn=True)
for slot in range(1000):
    links = {"cellular_bps": 2e6 + slot % 7 * 1e6, "wifi_bps": slot // 9 % 3 * 4e6}
    choice = agent.decide(ebbline.HandsetState(remaining_bytes=5e7, deadline_s=60, time_s=5 * slot, **links))
agent.save(sys.argv[1])
print(choice.action, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    command = [sys.executable, "-c", program, tmp_path / "learned.msgpack"]
    action, peak_kib = subprocess.check_output(command, text=True).split()
    assert action == "cellular"
    assert int(peak_kib) * 1024 < 25e6


def test_a_choice_to_idle_stands_until_something_changes_for_the_worse(bundled):
    def second(size=5e7, deadline=595, **more):
        agent = HandsetAgent(bundled)
        first = ask(agent, device="a", time_s=0)
        choice = ask(agent, size, deadline, device="a", time_s=5, **more)
        return choice.action, choice.recheck_s == first.recheck_s - 5

    assert second() == second(cellular=9e6) == ("idle", True)
    worse = [second(size=5e8), second(deadline=60), second(cellular=7e5), second(cell_room_bps=1e6)]
    assert worse == [("cellular", False)] * 4
    assert second(wifi=2e7) == ("wifi", False)


def test_a_sleep_ends_when_one_deadline_comes_forward_as_another_goes_back(agent):
    assert ask(agent, [2e7, 2e7], [1000, 1000], device="a", time_s=0).action == "idle"
    assert ask(agent, [2e7, 2e7], [35, 1955], device="a", time_s=5).action == "cellular"


def test_a_sleep_ends_when_the_budget_no_longer_pays(agent):
    assert ask(agent, device="a", time_s=0, cellular_budget_bytes=1e9).at_risk == [False]
    assert ask(agent, deadline=595, device="a", time_s=5, cellular_budget_bytes=0).at_risk == [True]


def test_a_budget_that_could_be_overrun_allows_for_a_rate_that_doubles(agent):
    choice = ask(agent, 3e6, 4, 8e6, 4e6, cellular_budget_bytes=2e6)
    assert (choice.action, choice.recheck_s) == ("cellular", 1)


def test_and_for_a_remembered_rate_that_is_back_to_the_usual(agent):
    ask(agent, [], [], 1e5, device="a", time_s=0)
    choice = ask(agent, 1e5, 9, None, device="a", time_s=5, cellular_budget_bytes=1e5)
    assert (choice.action, choice.recheck_s) == ("cellular", 8e5 / agent.policy.margins.cellular_bps)


def test_the_reserve_is_a_twentieth_beyond_twenty_minutes_and_at_most_an_hour():
    assert [reserve_s(deadline_s) for deadline_s in (600, 3200, 5 * 86400)] == [0, 100, 3600]


def test_eight_priorities_are_told_apart(agent):
    choice = ask(agent, [1e6] * 8, [600] * 8, priority=range(8, 0, -1), cellular_budget_bytes=7e6)
    assert choice.at_risk == [True] + [False] * 7


def test_a_drop_does_not_count_against_a_links_rate():
    link = Link()
    for now_s in (5, 10):
        link.believed(now_s - 5, 8e6)
        link.credit(now_s, 0, 5, dropped=True)
    assert link.believed(15, 8e6) == 8e6
