"""Policies and records of every released format keep opening, and keep deciding as they did."""

from pathlib import Path

import pytest

import ebbline
from ebbline.record.files import read_entries
from ebbline.record.replay import replay
from ebbline.wire.messages import cell_state, handset_state

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("cell-*.onnx")), ids=lambda path: path.name)
def test_a_cell_policy_sends_into_room_and_holds_without(path):
    controller = ebbline.CellController(path)
    cell = {"time_s": 0, "slot_s": 60, "capacity_bps": 8e7, "target_bps": 3e7}
    rows = {"ue": [1], "remaining_bytes": [7.5e6], "deadline_s": [1800], "link_bps": [4e6]}
    for load_bps, rate_bps in ((3e6, 1e6), (6e7, 0)):
        plan = controller.decide(ebbline.CellState(cell=str(load_bps), load_bps=load_bps, **cell, **rows))
        assert (plan.source, plan.rate_bps[0]) == ("policy", rate_bps)


def test_the_first_cell_policy_keeps_the_headroom_that_it_was_released_with():
    """Under a background that moves, the plan depends on every feature and on how the outputs are read."""
    controller = ebbline.CellController(FIXTURES / "cell-1.onnx")
    cell = {"cell": "a", "slot_s": 60, "capacity_bps": 8e7, "target_bps": 3e7, "managed_bps": 0}
    rows = {"ue": [1, 2], "remaining_bytes": [3e8, 9e8], "deadline_s": [900, 7200], "link_bps": [4e6, 2e7]}
    for slot, load_bps in enumerate([12e6, 19e6, 14e6, 22e6, 16e6]):
        plan = controller.decide(ebbline.CellState(time_s=60 * slot, load_bps=load_bps, **cell, **rows))
    assert plan.rate_bps == pytest.approx([4_000_000, 4_242_966], rel=1e-3)


def test_a_record_that_begins_mid_run_keeps_its_memories():
    path = FIXTURES / "record-1-mid-run.rec"
    result = replay(path, [FIXTURES])
    assert (result.same + result.different, result.other_versions) == (11, {"0.1.0": 11})
    handset, cell = (entry for entry, _ in read_entries(path) if "memory" in entry)

    # Only the last slot's rows can tell how much of this load was managed.
    controller = ebbline.CellController("laxity")
    controller.restore("enb-1", cell["memory"])
    assert controller.decide(cell_state(cell)).background_bps == 24e6 != cell["load_bps"]

    # Only the memory knows the links' rates, once the device leaves them unsaid.
    def action(memory):
        agent = ebbline.HandsetAgent(FIXTURES / "handset-1.msgpack")
        agent.restore("phone", memory)
        return agent.decide(handset_state(handset | {"wifi_bps": None, "cellular_bps": None}))

    assert action(handset["memory"]) != action(None)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("handset-*.msgpack")), ids=lambda path: path.name)
def test_a_handset_policy_takes_wifi_and_waits_without(path):
    agent = ebbline.HandsetAgent(path)
    for wifi_bps, action in ((2e6, "wifi"), (0.0, "idle")):
        state = ebbline.HandsetState(remaining_bytes=2e7, deadline_s=600, cellular_bps=6e6, wifi_bps=wifi_bps)
        choice = agent.decide(state)
        assert (choice.action, choice.reason) == (action, "policy")
