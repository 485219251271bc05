"""Policy files of every released format keep opening, and keep deciding as they did."""

from pathlib import Path

import pytest

import ebbline

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("cell-*.onnx")), ids=lambda path: path.name)
def test_a_cell_policy_sends_into_room_and_holds_without(path):
    controller = ebbline.CellController(path)
    cell = {"time_s": 0, "slot_s": 60, "capacity_bps": 8e7, "target_bps": 3e7}
    rows = {"ue": [1], "remaining_bytes": [7.5e6], "deadline_s": [1800], "link_bps": [4e6]}
    for load_bps, rate_bps in ((3e6, 1e6), (6e7, 0)):
        plan = controller.decide(ebbline.CellState(cell=str(load_bps), load_bps=load_bps, **cell, **rows))
        assert (plan.source, plan.rate_bps[0]) == ("policy", rate_bps)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("handset-*.msgpack")), ids=lambda path: path.name)
def test_a_handset_policy_takes_wifi_and_waits_without(path):
    agent = ebbline.HandsetAgent(path)
    for wifi_bps, action in ((2e6, "wifi"), (0.0, "idle")):
        state = ebbline.HandsetState(remaining_bytes=2e7, deadline_s=600, cellular_bps=6e6, wifi_bps=wifi_bps)
        choice = agent.decide(state)
        assert (choice.action, choice.reason) == (action, "policy")
