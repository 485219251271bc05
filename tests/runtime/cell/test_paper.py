"""The paper's inputs and allocation, on cases worked by hand."""

import numpy as np
import pytest

from ebbline import CellController, CellState
from ebbline.cell.paper import INPUTS, Paper, PaperByUe

SCALING = {"size_bytes": 1e6, "deadline_s": 100.0, "rate_bps": 10e6, "period_s": 600.0}


def scripted(levels):
    """A policy that gives these levels in the order of the UEs, and the inputs that it was shown."""
    shown = []

    def network(inputs):
        shown.append(inputs["row"])
        return [np.eye(4, dtype=np.float32)[np.array(levels) - 1] - 5]

    return Paper(network, **SCALING), shown


def state(rows, **fields):
    defaults = {
        "cell": "a",
        "time_s": 0.0,
        "slot_s": 1.0,
        "capacity_bps": 20e6,
        "target_bps": 10e6,
        "load_bps": 4e6,
        "ue": list(range(rows)),
        "remaining_bytes": [5e6] * rows,
        "deadline_s": [900.0] * rows,
        "link_bps": [8e6] * rows,
    }
    return CellState(**defaults | fields)


def test_the_twelve_inputs():
    policy, shown = scripted([4] * 4)
    sizes, deadlines = [3e6, 1e6, 8e6, 2e6], [50.0, 400.0, -10.0, 70.0]
    CellController(policy).decide(state(4, time_s=750.0, remaining_bytes=sizes, deadline_s=deadlines))
    shared = [8, 2.5, 1, 4, 0.6, -0.1, 0.6, 0.4, 1, 0.25]
    own = [[3, 0.5], [1, 4], [8, -0.1], [2, 0.7]]
    np.testing.assert_allclose(shown[0], [row + shared for row in own], rtol=1e-6)


def test_one_second_of_epoch_time_moves_the_time_input():
    policy, shown = scripted([4])
    controller = CellController(policy)
    for time_s in (1_798_000_200.0, 1_798_000_201.0):
        controller.decide(state(1, time_s=time_s))
    assert [row[0, INPUTS.index("time")] for row in shown] == pytest.approx([0, 1 / 600])


def test_load_counts_managed_traffic_and_available_bandwidth_does_not():
    policy, shown = scripted([1])
    controller = CellController(policy)
    for slot in range(150):
        controller.decide(state(1, time_s=float(slot), load_bps=10e6, managed_bps=6e6))
    assert shown[-1][0, 8:10] == pytest.approx([0.6, 1.0], abs=1e-3)


@pytest.mark.parametrize(
    ("levels", "links", "rates", "qos"),
    [
        ([1, 1, 1], [8, 8, 8], [2, 2, 2], [1, 1, 1]),
        ([2, 2, 2], [1, 8, 8], [1, 2.5, 2.5], [2, 2, 2]),
        ([3, 1, 2], [8, 1, 2], [3, 1, 2], [3, 1, 2]),
        ([2, 1, 2, 3], [8, 2, 8, 8], [2, 2, 2, 0], [2, 1, 2, 4]),
        ([4, 3], [8, 1], [0, 1], [4, 3]),
    ],
)
def test_levels_share_six_megabits_in_order(levels, links, rates, qos):
    plan = CellController(scripted(levels)[0]).decide(state(len(levels), link_bps=np.array(links) * 1e6))
    assert (plan.rate_bps / 1e6).tolist() == rates
    assert (plan.qos.tolist(), plan.source) == (qos, "policy")


def test_without_the_guard_only_an_overdue_row_is_forced():
    policy, _ = scripted([4, 4, 1])
    urgent = state(3, deadline_s=[-1.0, 5.5, 900.0], link_bps=[2e6, 8e6, 8e6])
    assert CellController(policy).decide(urgent).qos[1] == 0
    policy.guarded = False
    plan = CellController(policy).decide(urgent)
    assert (plan.qos.tolist(), plan.rate_bps.tolist()) == ([0, 4, 1], [2e6, 0, 4e6])


def test_nothing_is_shared_when_the_background_is_over_the_target():
    plan = CellController(scripted([1, 2])[0]).decide(state(2, load_bps=11e6))
    assert plan.rate_bps.tolist() == [0, 0]


def test_a_batch_equals_its_parts():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(12, 4))
    policy = Paper(lambda inputs: [np.sin(9 * (inputs["row"][:, :, None] * weights).sum(1))], **SCALING)
    states = [
        state(
            rows,
            cell=cell,
            time_s=rng.uniform(0, 2e9),
            load_bps=rng.uniform(0, 12e6),
            ue=rng.integers(0, 6, rows),
            remaining_bytes=rng.uniform(0, 2e6, rows),
            deadline_s=rng.uniform(-5, 200, rows),
            link_bps=rng.uniform(0, 3e6, rows),
        )
        for cell, rows in enumerate(rng.integers(0, 9, 60).tolist())
    ]
    together = CellController(policy).decide_many(states)
    assert {level for plan in together for level in plan.qos.tolist()} == {0, 1, 2, 3, 4}
    for one, plan in zip(states, together, strict=True):
        alone = CellController(policy).decide(one)
        assert (alone.qos.tolist(), alone.rate_bps.tolist()) == (plan.qos.tolist(), plan.rate_bps.tolist())
        assert alone.source == plan.source == "policy"


def test_a_scale_of_zero_is_refused():
    with pytest.raises(ValueError, match="above zero"):
        Paper(list, **SCALING | {"period_s": 0.0})


def test_a_ue_has_one_level_for_all_its_rows(state):
    shown = []

    def network(inputs):
        shown.append(inputs["row"])
        return [np.eye(4, dtype=np.float32)[[3, 0]]]

    rows = [(1, 3e6, 90, 4e6), (2, 5e6, 70, 4e6), (1, 1e6, 60, 4e6)]
    plan = CellController(PaperByUe(network, **SCALING)).decide(state(rows))
    assert plan.rate_bps.tolist() == [0, 4e6, 0]
    sizes_and_deadlines = shown[0][:, :2] * [SCALING["size_bytes"], SCALING["deadline_s"]]
    assert sizes_and_deadlines == pytest.approx(np.array([[4e6, 60], [5e6, 70]]))
