import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbline_sdk.traces import Trace, TraceError


def trace(times, rates, step_s):
    return Trace(np.array(times, float), np.array(rates, float), step_s)


def test_a_coarser_trace_is_held_and_its_gaps_are_interpolated():
    slots = trace([100, 110, 130], [1, 2, 5], 10).slots(5)
    assert slots.start_s == 100
    assert slots.rate_bps.tolist() == [1, 1, 2, 2, 3, 4, 5, 5]
    assert slots.gaps.tolist() == [False] * 4 + [True] * 2 + [False] * 2


def test_uneven_steps_are_weighted_by_time_and_leave_no_gap():
    slots = trace([0, 4, 6, 9], [6, 12, 3, 3], 3).slots(6)
    assert (slots.rate_bps.tolist(), slots.gaps.any()) == ([8, 3], False)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.dictionaries(st.integers(0, 40), st.integers(0, 99), min_size=1), st.integers(1, 5), st.integers(1, 9)
)
def test_slots_agree_with_a_count_second_by_second(samples, step_s, slot_s):
    steps = sorted(samples)
    seconds = {(step - steps[0]) * step_s + s: samples[step] for step in steps for s in range(step_s)}
    slots = trace([1.7e9 + step * step_s for step in steps], [samples[step] for step in steps], step_s).slots(
        slot_s
    )
    assert len(slots.gaps) == max(seconds) // slot_s + 1
    for slot, (rate, gap) in enumerate(zip(slots.rate_bps, slots.gaps, strict=True)):
        inside = [value for second, value in seconds.items() if second // slot_s == slot]
        assert gap == (not inside)
        assert gap or rate == pytest.approx(np.mean(inside))


def test_one_wild_stamp_does_not_ask_for_all_the_memory():
    with pytest.raises(TraceError, match="the limit is 50,000,000"):
        trace([0, 1.7e9, 1.7e9 + 1], [1, 1, 1], 1).slots(1)
