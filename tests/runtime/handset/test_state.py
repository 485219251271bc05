from dataclasses import replace

import numpy as np
import pytest

from ebbline import HandsetState, StateError
from ebbline.errors import LimitError

GOOD = HandsetState(remaining_bytes=5e7, deadline_s=600.0, cellular_bps=6e6, wifi_bps=0.0)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("remaining_bytes", -1.0, "remaining_bytes is -1.0; it must be at least 0"),
        ("remaining_bytes", [float("nan")], r"remaining_bytes\[0\] is nan"),
        ("remaining_bytes", "5", "must be a number"),
        ("remaining_bytes", {1: 2}, "must be a number"),
        ("remaining_bytes", np.ones((1, 1)), "must be a number"),
        ("remaining_bytes", [1, 2], "deadline_s has 1 values but remaining_bytes has 2"),
        ("deadline_s", float("-inf"), "must be finite"),
        ("deadline_s", None, "deadline_s is None"),
        ("cellular_bps", True, "cellular_bps is True"),
        ("wifi_bps", 10**400, "must be finite"),
        ("device", "x" * 257, "the limit is 256"),
        ("device", 1.5, "text or a 64-bit integer"),
        ("time_s", float("inf"), "time_s is inf"),
        ("cellular_budget_bytes", -1, "at least 0"),
        ("wifi_metered", "no", "true or false"),
        ("low_power", 2, "true or false"),
        ("budget_renews_s", -1, "at least 0"),
        ("priority", [0, 1], "priority has 2 values but remaining_bytes has 1"),
        ("priority", [0.5], r"priority\[0\] is 0.5; it must be a 32-bit integer"),
        ("priority", "high", "must be a number"),
        ("cellular_metered", "no", "true or false"),
        ("cell_room_bps", float("nan"), "cell_room_bps is nan"),
    ],
)
def test_a_bad_value_is_refused_by_name(field, value, words):
    with pytest.raises(StateError, match=words):
        replace(GOOD, **{field: value})


def test_too_many_transfers_are_refused():
    with pytest.raises(LimitError, match="100,000"):
        replace(GOOD, remaining_bytes=[1.0] * 100_001, deadline_s=[1.0] * 100_001)


def test_integers_and_arrays_become_floats_that_the_caller_cannot_change():
    sizes = np.array([3, 4])
    state = replace(GOOD, remaining_bytes=sizes, deadline_s=(-5, np.float32(2)), wifi_bps=np.int64(7))
    sizes[0] = 9
    assert (state.remaining_bytes, state.deadline_s, state.wifi_bps) == ([3.0, 4.0], [-5.0, 2.0], 7.0)
    assert replace(GOOD, remaining_bytes=50_000_000, deadline_s=np.array(600.0).item()) == GOOD
