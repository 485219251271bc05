"""Outcomes that are inferred from a daemon's rows, against cases worked by hand. Slots are 10 s."""

import numpy as np
import pytest

from ebbline import CellController, CellState
from ebbline.events import Activity, Decided
from ebbline.server.rows import RowFollower


def outcomes(*slots):
    """Each slot is rows of (ue, MB left, deadline). Links and rates are 1 MB/s."""
    ended, controller = [], CellController("none")
    follower = RowFollower(ended.append)
    for slot, rows in enumerate(slots):
        ue, left, deadline_s = zip(*rows, strict=True) if rows else ((), (), ())
        cell = {
            "cell": "a",
            "time_s": 10 * slot,
            "slot_s": 10,
            "capacity_bps": 1e9,
            "target_bps": 1e9,
            "load_bps": 0,
        }
        columns = {
            "remaining_bytes": 1e6 * np.array(left),
            "deadline_s": deadline_s,
            "link_bps": [8e6] * len(ue),
        }
        state = CellState(**cell, ue=ue, **columns)
        plan = controller.decide(state)
        plan.rate_bps[:] = 8e6
        follower.observe(Activity([Decided(state, plan, "", bare=True)]))
    return [
        (u.device, u.start_s, u.size_bytes / 1e6, u.end_s, round(u.late_bytes / 1e6, 6), u.outcome)
        for u in ended
    ]


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        ([[(1, 14, 60)], [(1, 4, 50.3)], []], [(1, 0, 14, 14, 0, "in_time")]),
        ([[(1, 14, 60)], [(1, 0, 50)], []], [(1, 0, 14, 10, 0, "in_time")]),
        ([[(1, 24, 13)], [(1, 14, 3)], [(1, 4, -7)], []], [(1, 0, 24, 24, 11, "late")]),
        ([[(1, 8, 5)], []], [(1, 0, 8, 8, 3, "late")]),
        ([[(1, 35, 5)], [(1, 25, 0)], [(1, 15, 0)], [(1, 5, 0)], []], [(1, 0, 35, 35, 30, "late")]),
        ([[(1, 500, 900)], [(1, 490, 890)], []], [(1, 0, 500, 10, 490, "abandoned")]),
        ([[(1, 5, 60)], [(1, 5, 60)], []], [(1, 0, 5, 5, 0, "in_time"), (1, 10, 5, 15, 0, "in_time")]),
        (
            [[(1, 50, 900), (1, 3, 30), ("b", 9, 30)], [("b", 9, 20), (1, 43, 890)]],
            [(1, 0, 3, 3, 0, "in_time")],
        ),
        ([[(1, 50, 900), (1, 3, 900)], [(1, 43, 890)]], [(1, 0, 3, 3, 0, "in_time")]),
    ],
)
def test_an_upload_ends_when_its_row_goes(slots, expected):
    assert outcomes(*slots) == expected
