import subprocess
import sys
import time
from dataclasses import replace

import pytest

from ebbline import HandsetAgent, HandsetState
from ebbline.handset.learning import SHIPPED_SAMPLES
from ebbline.handset.policy import load_policy


def watch(agent, slots, **more):
    for slot in range(slots):
        clock = {"time_s": 10.0 * slot} if more else {}
        state = HandsetState(
            remaining_bytes=1e12 - 2e6 * slot,
            deadline_s=1e5 - 10 * slot,
            cellular_bps=1.6e6,
            wifi_bps=0,
            **clock,
            **more,
        )
        agent.decide(state)


@pytest.mark.parametrize("known", [{}, {"device": "phone"}])
def test_an_entry_moves_toward_the_mean_of_what_was_seen(tiny, tmp_path, known):
    agent, shipped = HandsetAgent(tiny, learn=True), tiny.table.q[:]
    watch(agent, 5, **known)
    agent.save(tmp_path / "learned.msgpack")
    learned = load_policy(tmp_path / "learned.msgpack")
    # Four slots of 2 MB. With 20 MB and one slot left, cellular costs 2 + 100 + 10 × 18, where 180 was shipped.
    swept = (SHIPPED_SAMPLES * 180 + 4 * 282) / (SHIPPED_SAMPLES + 4)
    assert learned.table.q[53] == pytest.approx((180 + swept) / 2, 1e-3)
    assert learned.table.q[:48] == shipped[:48]
    assert learned.info["learned_slots"] == 4
    assert tiny.table.q == shipped


def test_after_a_restart_what_was_learned_keeps_its_weight(tiny, tmp_path):
    path, values = tmp_path / "table.msgpack", []
    HandsetAgent(tiny).save(path)
    first = load_policy(path).sha256
    for _ in range(2):
        agent = HandsetAgent(path, learn=True)
        watch(agent, 17, device="phone")
        agent.save(path)
        values.append(load_policy(path).table.q[53])
    # Each life's sweep goes halfway to 282. It then counts for a half, and next for a third.
    assert values == pytest.approx([180 + 102 / 4, 205.5 + 76.5 / 6], 1e-3)
    info = load_policy(path).info
    assert (info["learned_slots"], info["learned_from"]) == (32, first)


def test_the_table_in_use_improves_without_a_save(tiny):
    agent = HandsetAgent(tiny, learn=True)
    watch(agent, 250, device="phone")
    assert agent.policy.table.q[53] > 220


def test_an_agent_that_does_not_learn_saves_what_it_loaded(agent, tmp_path):
    watch(agent, 250, device="phone")
    agent.save(tmp_path / "same.msgpack")
    assert load_policy(tmp_path / "same.msgpack").sha256 == load_policy().sha256


def test_the_guards_hold_when_the_wifi_that_it_learned_to_count_on_stops(bundled, live):
    agent = HandsetAgent(bundled, learn=True)

    def frequent(time_s):
        return (4e7, 4e7) if time_s % 40 >= 30 else (0, 0)

    for number in range(100):
        live(agent, [2e8], [600], lambda _: (4e6, 4e6), frequent, slot_s=5, device=number % 2)
    assert agent.policy.table != bundled.table
    assert live(agent, [2e8], [600], lambda _: (4e6, 4e6), lambda _: (0, 0), slot_s=5, device=2).late == 0


def test_a_kill_in_the_middle_of_a_save_leaves_a_whole_table(tmp_path):
    path = tmp_path / "table.msgpack"
    program = """
import ebbline, sys
agent = ebbline.HandsetAgent()
while True:
    agent.save(sys.argv[1])
    print(flush=True)
"""
    for delay_s in (0.0, 0.002, 0.005, 0.011):
        with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as saver:
            saver.stdout.readline()
            time.sleep(delay_s)
            saver.kill()
        assert load_policy(path).sha256 == load_policy().sha256


@pytest.mark.parametrize(("rush_bps", "unchanged"), [(1.5e6, True), (3e6, False)])
def test_a_table_is_left_alone_while_the_links_are_like_those_that_it_was_fitted_to(
    tiny, rush_bps, unchanged
):
    agent = HandsetAgent(
        replace(tiny, about={"fitted_to": {"wifi_bps": 0.0, "rush_bps": rush_bps}}), learn=True
    )
    watch(agent, 250, device="phone")
    assert (agent.policy.table == tiny.table) == unchanged


def test_a_table_that_has_begun_to_change_no_longer_claims_to_fit_its_first_links(tiny, tmp_path):
    agent = HandsetAgent(replace(tiny, about={"fitted_to": {"wifi_bps": 0.0, "rush_bps": 3e6}}), learn=True)
    watch(agent, 5, device="phone")  # too short for a move from the last row
    agent.save(tmp_path / "learned.msgpack")
    learned = load_policy(tmp_path / "learned.msgpack")
    assert learned.table != tiny.table
    assert learned.about["fitted_to"] is None
