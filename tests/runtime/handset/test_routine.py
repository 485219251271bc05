"""A device's routine, its budget and its cell, each on a few made-up days."""

import random
from dataclasses import replace
from math import inf
from pathlib import Path

import msgpack
import pytest

from ebbline import HandsetAgent, HandsetState, StateError
from ebbline.handset.budget import Needs
from ebbline.handset.routine import Routine

MONDAY_S, HOUR_S, DAY_S = 1_799_020_800, 3600, 86_400


def nights(hour):
    return not 5.5 <= hour % 24 < 22.5


def state(hour, wifi, sizes=(), hours_left=(), **more):
    return HandsetState(
        device="bus",
        time_s=MONDAY_S + HOUR_S * hour,
        remaining_bytes=list(sizes),
        deadline_s=[HOUR_S * left for left in hours_left],
        cellular_bps=8e6,
        wifi_bps=4e7 if wifi(hour) else 0,
        **more,
    )


def watch(agent, wifi, until_hour, from_hour=0):
    for quarter in range(int(4 * from_hour), int(4 * until_hour)):
        agent.decide(state(quarter / 4, wifi))
    return agent


def send(agent, wifi, hour, due_hour, size=5e9, room=lambda hour: None):
    """The bytes left at the deadline, and for each minute on cellular its hour, reason and bytes."""
    paid = []
    for minute in range(round(60 * hour), round(60 * due_hour)):
        hour = minute / 60
        choice = agent.decide(state(hour, wifi, [size], [due_hour - hour], cell_room_bps=room(hour)))
        rate_bps = {"idle": 0, "cellular": 8e6, "wifi": 4e7}[choice.action]
        moved = min(size, 60 / 8 * (room(hour) if choice.reason == "cell_room" else rate_bps))
        size -= moved
        if choice.action == "cellular":
            paid.append((hour, choice.reason, moved))
    return size, paid


def counts_on(agent, wifi, hour):
    """Whether it holds back 5 GB that cellular could only just finish, an hour before Wi-Fi would come."""
    return agent.decide(state(hour - 1, wifi, [5e9], [1.75])).action == "idle"


def test_a_file_due_soon_after_a_punctual_arrival_needs_no_cellular(agent):
    assert send(watch(agent, nights, 180), nights, 180, 168 + 23.25) == (0, [])
    assert sum(moved for *_, moved in send(HandsetAgent(), nights, 180, 168 + 23.25)[1]) > 3e9


def test_it_turns_to_cellular_when_expected_wifi_fails_to_come_and_does_not_count_on_the_next(agent):
    def fails(hour):
        return nights(hour) and hour < 180

    left, paid = send(watch(agent, fails, 180), fails, 180, 168 + 23.25, size=2e9)
    assert (left, paid[0][0]) == (0, pytest.approx(168 + 22.5, abs=0.04))
    assert not counts_on(watch(agent, fails, 192 + 21.5, 191.25), fails, 192 + 22.5)


def test_what_no_wifi_ever_came_for_goes_at_once_unless_wifi_also_comes_at_odd_times():
    def also_once(hour):
        return nights(hour) or 110 <= hour < 111

    choices = [
        watch(HandsetAgent(), wifi, 180).decide(state(180, wifi, [2e8], [2])) for wifi in (nights, also_once)
    ]
    assert [(choice.action, choice.reason) for choice in choices] == [
        ("cellular", "routine"),
        ("idle", "policy"),
    ]


def test_a_changed_routine_is_learned_in_three_days(agent):
    def changed(hour):
        return nights(hour) if hour < 246 else 12 <= hour % 24 < 18

    assert counts_on(watch(agent, changed, 13 * 24 + 11), changed, 13 * 24 + 12)
    assert not counts_on(watch(agent, changed, 13 * 24 + 21.5, 13 * 24 + 11), changed, 13 * 24 + 22.5)


def test_weekends_are_told_from_weekdays(agent):
    def weekdays(hour):
        return nights(hour) and (hour - 12) // 24 % 7 < 5

    counted, hour = [], 0
    for day in range(14, 21):
        counted.append(counts_on(watch(agent, weekdays, 24 * day + 21.5, hour), weekdays, 24 * day + 22.5))
        hour = 24 * day + 21.5
    assert counted == [True] * 5 + [False] * 2


def test_wifi_at_random_times_is_hardly_ever_counted_on():
    counted = []
    for seed in range(4):
        rng, ups, agent = random.Random(seed), [False], HandsetAgent()
        for _ in range(4 * 24 * 21):
            ups.append(ups[-1] != (rng.random() < 0.1))
        for quarter, up in enumerate(ups):
            choice = agent.decide(state(quarter / 4, lambda _, up=up: up, [5e9], [1.75]))
            counted += [] if up else [choice.action == "idle"]
    assert sum(counted) < 0.01 * len(counted)


def test_a_start_in_1970_neither_erases_the_routine_nor_goes_by_it(agent):
    watch(agent, nights, 180)
    for time_s in (10, 20, 30):  # nor is it known then that no Wi-Fi will come
        assert agent.decide(replace(state(12, nights, [2e8], [24]), time_s=time_s)).action == "idle"
    assert agent.decide(state(180, nights, [2e8], [2])).reason == "routine"
    assert counts_on(agent, nights, 168 + 22.5)


def test_a_clock_set_back_a_little_does_not_erase_the_night(agent):
    watch(agent, nights, 172)
    for back_s in (30, 29, 28):
        agent.decide(state(171.75 - back_s / HOUR_S, nights))
    assert counts_on(watch(agent, nights, 189.5, 172), nights, 190.5)


def test_what_was_learned_outlasts_a_restart_by_snapshot_and_by_file(agent, tmp_path):
    watch(agent, nights, 180).save(tmp_path / "bus.msgpack")
    restored = HandsetAgent()
    restored.restore("bus", msgpack.unpackb(msgpack.packb(agent.snapshot("bus"))))
    assert restored.snapshot("bus") == agent.snapshot("bus")
    HandsetAgent(tmp_path / "bus.msgpack").save(tmp_path / "again.msgpack")
    for each in (restored, HandsetAgent(tmp_path / "again.msgpack")):
        assert counts_on(each, nights, 168 + 22.5)
    restored.restore("bus", None)
    assert restored.snapshot("bus") is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda s: [],
        lambda s: s | {"format": 3},
        lambda s: s | {"memory": ["1", *s["memory"][1:]]},
        lambda s: s | {"memory": [*s["memory"][:7], [inf, 1.0, 1.0, 1, 1]]},
    ],
)
def test_a_snapshot_that_cannot_be_read_is_refused(agent, damage):
    with pytest.raises(StateError, match="not a snapshot"):
        agent.restore("bus", damage(watch(agent, nights, 1).snapshot("bus")))


@pytest.mark.parametrize("days", [0, 7])
def test_bytes_that_no_wifi_will_take_go_while_the_cell_has_room(agent, days):
    hour = 24 * days + 9
    watch(agent, nights, hour, 0 if days else hour)
    left, paid = send(agent, nights, hour, hour + 4, size=1e9, room=lambda at: 2e6 * (at < hour + 3))
    assert (left, {reason for _, reason, _ in paid}) == (0, {"cell_room"})


def test_bytes_that_wifi_may_take_do_not(agent):
    assert send(watch(agent, nights, 68), nights, 68, 72, size=1e9, room=lambda _: 2e6) == (0, [])


def test_a_full_cell_does_not_cost_a_deadline(agent):
    assert send(agent, nights, 9, 13, size=1e9, room=lambda _: 1e5)[0] == 0


@pytest.mark.parametrize("priorities", [(0, 1), (None, None)])
def test_a_budget_keeps_back_what_more_important_or_smaller_transfers_have_needed(agent, priorities):
    def ask(hour, size, priority, budget):
        more = {"priority": priority, "cellular_budget_bytes": budget, "budget_renews_s": 10 * DAY_S}
        return agent.decide(state(hour, lambda _: False, [size], [1.1 * size / 3.6e9], **more))

    for quarter in range(4 * 24 * 5):  # 100 MB each six hours, so 4 GB in ten days
        size = 1e8 * (quarter % 24 == 0)
        assert ask(quarter / 4, size, priorities[0], 2e10).action == ("cellular" if size else "idle")
    refused = ask(120, 5e9, priorities[1], 9e9)
    assert (refused.action, refused.reason, refused.at_risk) == ("idle", "budget", [True])
    assert ask(120, 5e9, priorities[1], 1.3e10).action == "cellular"
    assert ask(120, 1e8, priorities[0], 2e8).action == "cellular"


@pytest.mark.parametrize("short_of", [{"cellular_budget_bytes": 4e8}, {}])
def test_higher_numbers_are_given_up_first(agent, short_of):
    hours_left = [1, 1.1] if short_of else [0.1, 0.11]
    for priority, at_risk in (([1, 0], [True, False]), ([0, 1], [False, True])):
        choice = agent.decide(state(9, nights, [3e8, 3e8], hours_left, priority=priority, **short_of))
        assert choice.at_risk == at_risk
        assert short_of or choice.transfer == at_risk.index(False)


def test_a_budget_that_renews_in_time_is_waited_for(agent):
    choice = agent.decide(state(9, nights, [1e9], [8], cellular_budget_bytes=0, budget_renews_s=900))
    assert (choice.action, choice.at_risk, choice.recheck_s) == ("idle", [False], 900)


def test_unmetered_cellular_is_used_at_once_unless_the_cell_is_full(agent):
    free = {"cellular_metered": False, "cellular_budget_bytes": 0}
    assert agent.decide(state(9, nights, [1e8], [8], **free)).reason == "unmetered"
    assert agent.decide(state(9, nights, [1e8], [8], **free, cell_room_bps=0)).action == "idle"
    assert agent.decide(state(9, nights, [1e8], [8], **free, cell_room_bps=1e6)).reason == "cell_room"
    assert agent.decide(state(23, nights, [1e8], [8], **free, wifi_metered=True)).action == "cellular"


def test_stored_snapshots_of_each_format_keep_their_meaning(agent):
    def restored(device, name):
        agent.restore(device, msgpack.unpackb((Path(__file__).parents[2] / "fixtures" / name).read_bytes()))
        return agent

    stalled = HandsetState(
        remaining_bytes=5e7, deadline_s=885, cellular_bps=6e6, wifi_bps=5e7, device="a", time_s=15
    )
    assert restored("a", "device-1.snapshot").decide(stalled).reason == "wifi_stalled"
    assert counts_on(restored("bus", "device-2.snapshot"), nights, 168 + 22.5)


def test_a_habit_is_counted_on_from_its_latest_arrival_and_at_its_lowest_rate():
    routine = Routine()
    for quarter in range(4 * 90):
        day, hour = divmod(quarter / 4, 24)
        up = (2.5 if day == 1 else 2) <= hour < 10
        routine.see(MONDAY_S + 900 * quarter, up * (1e7 if day == 2 else 4e7), 4e7)
    window = routine.windows[0]
    assert 2.5 < (window.start_s - MONDAY_S) / HOUR_S - 96 < 2.75
    assert window.rate_bps == pytest.approx(9e6)


def test_metered_wifi_is_no_habit(agent):
    for quarter in range(4 * 180):
        agent.decide(state(quarter / 4, nights, wifi_metered=True))
    assert not counts_on(agent, nights, 168 + 22.5)


def test_a_link_that_was_held_to_the_cells_room_is_not_taken_for_slow(agent):
    for minute in range(3):
        paced = state(9 + minute / 60, nights, [1e9 - 3.75e6 * minute], [4 - minute / 60], cell_room_bps=5e5)
        assert agent.decide(paced).reason == "cell_room"
    assert agent.decide(state(9.05, nights, [1e9], [1])).at_risk == [False]


def test_what_fell_due_unpaid_is_kept_back_for_in_the_next_period(agent):
    def ask(hour, sizes, hours_left, priority, budget):
        more = {"priority": priority, "cellular_budget_bytes": budget, "budget_renews_s": 10 * DAY_S}
        return agent.decide(state(hour, lambda _: False, sizes, hours_left, **more))

    assert ask(0, [1e8], [0.001], 0, 0).reason == "budget"
    ask(0.002, [], [], 0, 0)
    assert ask(0.004, [1e9], [0.3], 1, 2e9).reason == "budget"


def test_a_long_silence_does_not_wash_out_what_was_needed():
    needs = Needs()
    needs.add((0, 1), 1e8)
    needs.advance(100.5 * DAY_S)
    assert needs.ahead_of((1, 1), DAY_S)[0] == 1e8
