import dataclasses
import pickle
import subprocess
import sys

import msgpack
import numpy as np
import pytest

from ebbline import CellController, EbblineError
from ebbline.cell import memory

ROWS = [(ue, 20e6, 100.0 + 40 * ue, 8e6) for ue in range(6)]


def same(one, other):
    return all(
        np.array_equal(getattr(one, name), getattr(other, name)) for name in ("qos", "rate_bps", "at_risk")
    )


def warmed(state, policy=None):
    controller = CellController(policy)
    for slot, load in enumerate([5e6, 25e6, 8e6, 22e6]):
        controller.decide(state(ROWS, time_s=1000 + slot, load_bps=load))
    return controller


@pytest.mark.parametrize("policy", [None, "laxity", "mdop"])
def test_many_at_once_equal_each_in_turn(random_state, policy, caplog):
    rng, together, apart = np.random.default_rng(2), CellController(policy), CellController(policy)
    for slot in range(12):
        states = [
            random_state(
                rng,
                cell=f"cell-{rng.integers(25)}",
                time_s=slot + 2 - rng.integers(3),
                load_window_s=None if rng.random() < 0.8 else 4.0,
            )
            for _ in range(40)
        ]
        for plan, s in zip(together.decide_many(states), states, strict=True):
            assert same(plan, apart.decide(s))
    assert "model failed" not in caplog.text


def test_the_order_of_rows_changes_nothing(random_state):
    rng, plain, shuffled = np.random.default_rng(3), CellController(), CellController()
    for slot in range(100):
        s = random_state(rng, time_s=slot)
        order = rng.permutation(len(s.ue))
        if len(set(s.remaining_bytes)) == 1:
            continue  # of two equal rows, the one given first goes first
        columns = {
            name: np.asarray(getattr(s, name))[order]
            for name in ("ue", "remaining_bytes", "deadline_s", "link_bps")
        }
        expected, found = plain.decide(s), shuffled.decide(dataclasses.replace(s, **columns))
        assert np.array_equal(expected.rate_bps[order], found.rate_bps)
        assert np.array_equal(expected.qos[order], found.qos)


@pytest.mark.parametrize("time_s", [1004, 990], ids=["replaced", "older"])
def test_a_repeated_or_older_state_leaves_no_trace(state, time_s):
    clean, disturbed = warmed(state), warmed(state)
    for _ in range(5):
        disturbed.decide(state(ROWS[:2], time_s=time_s, load_bps=39e6))
    for slot in (1004, 1004, 1005):
        s = state(ROWS, time_s=slot, load_bps=15e6)
        assert same(clean.decide(s), disturbed.decide(s))


@pytest.mark.parametrize(
    ("before", "fields"),
    [((), {"time_s": 1004, "slot_s": 2.0}), ((), {"time_s": 2000}), ((10, 11), {"time_s": 12})],
    ids=["new slot", "long gap", "clock set back"],
)
def test_the_history_starts_afresh(state, before, fields):
    controller, s = warmed(state), state(ROWS, load_bps=15e6, **fields)
    for time_s in before:
        controller.decide(state(ROWS, time_s=time_s))
    fresh = CellController().decide(s)
    assert same(controller.decide(s), fresh)
    assert not same(warmed(state).decide(state(ROWS, load_bps=15e6, time_s=1004)), fresh)


def test_a_reload_keeps_the_history(state):
    kept, reloaded = warmed(state), warmed(state)
    reloaded.reload()
    with pytest.raises(EbblineError):
        reloaded.reload("no-such-file.onnx")
    s = state(ROWS, time_s=1004, load_bps=15e6)
    assert same(kept.decide(s), reloaded.decide(s))


def test_a_snapshot_carries_a_cell_to_another_controller(state):
    kept, moved = warmed(state), CellController()
    moved.restore("a", msgpack.unpackb(msgpack.packb(kept.snapshot("a"))))
    for time_s in (1003, 1004):
        s = state(
            [(ue, size - 1e5, due - 1, link) for ue, size, due, link in ROWS], time_s=time_s, load_bps=15e6
        )
        assert same(kept.decide(s), moved.decide(s))
    assert not same(kept.decide(s), CellController().decide(s))
    moved.restore("a", None)
    assert moved.snapshot("a") is None


@pytest.mark.parametrize("snapshot", [{}, 7, {"format": 99}, {"is": "cell", "of": {}}])
def test_what_is_no_snapshot_is_refused(snapshot):
    with pytest.raises(ValueError, match="no cell's memory"):
        CellController("laxity").restore("a", snapshot)


@pytest.mark.parametrize(
    "damage",
    [
        {"history": {"mean": np.inf}},
        {"history": {"slots": -1}},
        {"time_s": np.nan},
        {"rows": b"\xff" * 48},
        {"outages": [[np.nan] * 6]},
    ],
)
def test_a_damaged_history_is_refused(state, damage):
    controller = warmed(state, "laxity")
    snapshot = controller.snapshot("a")
    with pytest.raises(ValueError, match="history is damaged"):
        controller.restore("a", snapshot | {"newest": snapshot["newest"] | damage})
    assert controller.snapshot("a") == snapshot


def test_a_cell_that_is_moved_in_every_slot_fares_as_one_that_stays(state):
    """It has a link with outages, a load that comes late, and a clock that is set back."""
    kept, moved = CellController("laxity"), CellController("laxity")
    for slot, time_s in enumerate([*range(100, 120), *range(50, 56)]):
        rows = [(0, 9e6 - 2e5 * slot, 50 - slot, 4e6 * (slot % 9 > 2))]
        s = state(rows, time_s=time_s, load_bps=15e6, target_bps=0, load_window_s=3, load_age_s=2)
        snapshot, moved = moved.snapshot("a"), CellController("laxity")
        moved.restore("a", msgpack.unpackb(msgpack.packb(snapshot)))
        expected, found = kept.decide(s), moved.decide(s)
        assert same(expected, found) and expected.background_bps == found.background_bps


def test_older_states_out_of_order_do_not_set_the_clock_back(state):
    controller = warmed(state, "laxity")
    plans = [controller.decide(state(time_s=time_s)) for time_s in (12, 11, 10, 11, 12)]
    assert [plan.background_bps for plan in plans] == [None, None, None, None, 0]


def test_a_lone_state_is_not_many(state):
    with pytest.raises(EbblineError, match="must be a list"):
        CellController("laxity").decide_many(state(ROWS))


def test_a_policy_may_be_reloaded_by_name(state):
    controller, s = CellController(), state(ROWS, load_bps=15e6)
    controller.reload("mdop")
    assert same(controller.decide(s), CellController("mdop").decide(s))


def test_managed_traffic_is_what_the_rows_show(state):
    controller = CellController("laxity")
    controller.decide(state([(1, 5e6, 50, 8e6), (2, 2e5, 20, 8e6), (3, 9e6, 900, 0)]))
    # Row 1 used half of its grant, row 2 ended, row 3 was withdrawn unsent, and UE 1 has a new row.
    controller.decide(state([(1, 3e6, 10, 8e6), (1, 4.5e6, 49.1, 8e6)], time_s=1, load_bps=20e6))
    assert controller.background_bps("a") == 20e6 - 8 * (5e5 + 2e5)


@pytest.mark.parametrize("deadlines_s", [(60, 90), (60, 60), (60, 60.3), (-60, -3)])
def test_a_cancelled_row_is_not_taken_as_sent(state, deadlines_s):
    controller = CellController("laxity")
    rate_bps = controller.decide(state([(1, 5e6, due, 4e6) for due in deadlines_s], load_bps=20e6)).rate_bps
    left = [(1, 5e6 - rate_bps[1] / 8, deadlines_s[1] - 1, 4e6)]
    controller.decide(state(left, time_s=1, load_bps=20e6 + rate_bps.sum()))
    assert controller.background_bps("a") == 20e6


@pytest.mark.parametrize(
    "rows", [[(n % 10, 5e6, 60, 4e6) for n in range(20)], [(1, 10, 86400, 0)]], ids=["twins", "dead link"]
)
def test_other_cells_in_a_batch_change_nothing(state, rows):
    states = [state(rows, cell=n, load_bps=1e7) for n in range(7)] + [state([(1, 5e6, -1, 4e6)])]
    for plan, s in zip(CellController().decide_many(states), states, strict=True):
        assert same(plan, CellController().decide(s))


def test_any_spelling_of_a_name_is_one_ue(state):
    plan = CellController().decide(state([("a", 5e6, 5, 4e6), (np.str_("a"), 5e6, 5, 4e6)]))
    assert plan.rate_bps.sum() == 4e6


def test_neither_a_copy_nor_a_plan_can_change_a_state(state):
    s = pickle.loads(pickle.dumps(state(ROWS)))
    with pytest.raises(ValueError, match="read-only"):
        s.remaining_bytes[0] = 0
    CellController("laxity").decide(s).ue.reverse()
    assert s.ue == list(range(6))


def test_managed_traffic_is_subtracted_over_the_loads_own_window(state):
    controller, left, sent = CellController("laxity"), 1e9, [0.0] * 20
    for now in range(400):
        age = now % 5
        window = sent[len(sent) - age - 10 : len(sent) - age]
        s = state(
            [(1, left, 9000 - now, 3e7)],
            time_s=now,
            load_bps=9e6 + sum(window) / 10,
            load_window_s=10,
            load_age_s=age,
        )
        sent.append(controller.decide(s).rate_bps[0] * (now % 3) / 2)
        left -= sent[-1] / 8
        assert controller.background_bps("a") == pytest.approx(9e6)


def test_so_it_is_over_a_window_of_many_slots(state):
    controller = CellController("laxity")
    for now in range(1300):
        rows = [(1, 1e9 - 1e5 * now, 9000 - now, 3e7)]
        controller.decide(state(rows, time_s=now, load_bps=9e6 + 8e5 * min(now / 600, 1), load_window_s=600))
        assert controller.background_bps("a") == pytest.approx(9e6)
    assert len(controller.snapshot("a")["newest"]["ledger"]) <= 256


@pytest.mark.parametrize("links_bps", [(8e6, 2e6, 5e6), (2e6, 8e6, 5e6), (8e6, 5e6, 2e6)])
@pytest.mark.parametrize("ues", [(1, 1, 1, 2), (1, 1, 2, 1)])
def test_where_a_ues_rows_disagree_about_its_link_the_least_counts(state, links_bps, ues):
    links = iter(links_bps)
    rows = [(ue, 9e6, 500, next(links) if ue == 1 else 4e6) for ue in ues]
    plan = CellController("laxity").decide(state(rows))
    assert plan.rate_bps[np.equal(ues, 1)].sum() == 2e6


def test_only_the_latest_outages_are_remembered(state):
    controller = CellController("laxity")
    for now, ues in enumerate([range(6000), range(6000, 12_000)]):
        controller.decide(state([(ue, 1e6, 500, 0) for ue in ues], time_s=now))
    assert [ue for ue, *_ in controller.snapshot("a")["newest"]["outages"]] == list(range(2000, 12_000))


def test_the_longest_silent_cell_is_forgotten(state, monkeypatch):
    monkeypatch.setattr(memory, "MAX_REMEMBERED", 2)
    controller = CellController("laxity")
    for slot, cell in enumerate("abac"):
        controller.decide(state(cell=cell, time_s=slot))
    assert [controller.background_bps(cell) for cell in "abc"] == [0, None, 0]


def test_so_is_one_whose_rows_take_the_room(state, monkeypatch):
    monkeypatch.setattr(memory, "MAX_KEPT_ROWS", 15)
    controller = CellController("laxity")
    controller.decide_many([state(ROWS, cell=cell) for cell in "abc"])
    assert [controller.background_bps(cell) for cell in "abc"] == [None, 0, 0]


def test_a_failing_model_gives_way_to_the_rule(state, caplog):
    def broken(inputs):
        raise RuntimeError("no memory")

    controller, s = CellController(), state(ROWS, load_bps=15e6)
    controller.policy._network = broken
    plans = controller.decide_many([s, dataclasses.replace(s, cell="b")])
    assert [plan.source for plan in plans] == ["fallback"] * 2
    assert same(plans[0], CellController("laxity").decide(s))
    assert caplog.text.count("no memory") == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"load_bps": float("nan")}, "load_bps is nan; it must be finite"),
        ({"slot_s": 0}, "slot_s is 0.0; it must be at least 1e-06"),
        ({"target_bps": "32"}, "target_bps is '32'; it must be a number"),
        ({"managed_bps": -1}, "managed_bps is -1.0; it must be at least 0"),
        ({"remaining_bytes": [1, -2]}, r"remaining_bytes\[1\] is -2.0; it must be at least 0"),
        ({"deadline_s": np.array([-np.inf, 1])}, r"deadline_s\[0\] is -inf"),
        ({"link_bps": [1.0, None]}, r"link_bps\[1\] is None"),
        ({"link_bps": [1, 10**400]}, r"link_bps\[1\] is an integer of"),
        ({"link_bps": [1.0]}, "link_bps has 1 rows but ue has 2"),
        ({"link_bps": np.ones((2, 1))}, "link_bps has shape"),
        ({"ue": [1, 2.5]}, "ue is 2.5"),
        ({"ue": ["a", [2]]}, r"ue is \[2\]; it must be text or a 64-bit integer"),
        ({"ue": "ab"}, "ue is 'ab'; it must be a list"),
        ({"ue": [0] * 100_001}, "ue has 100,001 rows; the limit is 100,000"),
    ],
)
def test_bad_input_names_the_field(state, fields, message):
    with pytest.raises(EbblineError, match=message):
        state(ROWS[:2], **fields)


@pytest.mark.filterwarnings("error")
def test_extreme_values_get_a_plan(state):
    controller, rng = CellController(), np.random.default_rng(4)
    values = [0.0, 5e-324, 1e-9, 1.0, 1e7, 1e13, 1e308]
    for slot in range(400):
        fields = dict(zip(("capacity_bps", "target_bps", "load_bps"), rng.choice(values, 3), strict=True))
        rows = [(n % 3, *(rng.choice(values, 3) * [1, rng.choice([1, -1]), 1])) for n in range(5)]
        slot_s = [1e-6, 1.0, 1e308][slot // 10 % 3]
        plan = controller.decide(state(rows, time_s=slot * min(slot_s, 1e300), slot_s=slot_s, **fields))
        assert plan.source == "policy"
        assert 0 <= plan.rate_bps.min() <= plan.rate_bps.sum() <= fields["capacity_bps"]


def test_the_most_rows_allowed(state):
    rng, rows = np.random.default_rng(5), 100_000
    columns = {"remaining_bytes": rng.uniform(1, 1e4, rows), "deadline_s": rng.uniform(-1, 100, rows)}
    plan = CellController().decide(
        state(ue=rng.integers(0, rows, rows), link_bps=np.full(rows, 1e6), **columns)
    )
    assert 0.99 * 40e6 < plan.rate_bps.sum() <= 40e6


def test_nothing_heavy_is_imported_and_nothing_is_written(tmp_path):
    script = (
        "import sys, ebbline; assert not {'numpy', 'onnxruntime', 'zmq', 'pydantic'} & set(sys.modules);"
        "ebbline.CellController(); assert not {'torch', 'ebbline_sdk'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, env={"HOME": str(tmp_path)})
    assert not list(tmp_path.iterdir())
