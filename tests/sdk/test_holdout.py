import json

import numpy as np
import pytest

from ebbline_sdk import holdout
from ebbline_sdk.comparison import EvaluationError
from ebbline_sdk.traces import Trace

DATED = 1.7e9
RATES = np.random.default_rng(0).lognormal(14, 1, 2000)


def trace(rates, start_s=0.0, step_s=60.0):
    return Trace(start_s + step_s * np.arange(len(rates)), np.asarray(rates), step_s)


def seen_samples(other, start_s=0.0):
    claim = json.loads(json.dumps(holdout.trained_on(trace(RATES, start_s), start_s + 1500 * 60)))
    return holdout.seen(other, claim, other.time_s, other.step_s).tolist()


def test_the_last_quarter_judges_in_whole_days():
    assert holdout.training_slots(100, 60) == 75
    assert holdout.training_slots(24 * 9 + 5, 3600) == 24 * 7 + 5


@pytest.mark.parametrize("start_s", [0.0, DATED])
@pytest.mark.parametrize(("first", "end"), [(0, 2000), (1, 2000), (700, 2000), (0, 1200), (1400, 1600)])
@pytest.mark.parametrize("unit", [1, 8 / 1000])
def test_no_unit_or_trimming_hides_the_span(start_s, first, end, unit):
    kept_clock = trace(unit * RATES[first:end], start_s + 60 * first)
    restarted_clock = trace(unit * RATES[first:end], 0.0, 5.0)
    for other in (kept_clock, restarted_clock):
        assert seen_samples(other, start_s) == [row < 1500 for row in range(first, end)]


def test_nor_does_a_coarser_export():
    assert seen_samples(trace(RATES.reshape(-1, 8).mean(axis=1), DATED, 480), DATED).count(True) == 188


@pytest.mark.parametrize("start_s", [0.0, DATED])
def test_another_series_of_the_same_days_was_not_seen(start_s):
    assert not any(seen_samples(trace(np.random.default_rng(1).lognormal(14, 1, 1000), start_s), start_s))


def test_what_judges_is_later_and_unseen_or_else_earlier_and_unseen():
    slots = np.arange(8)
    flags, notes = holdout.judging(6, 8, {"mine": slots < 7})
    assert (slots[flags].tolist(), notes) == ([7], ["The slots that mine was trained on are left out."])
    assert slots[holdout.judging(6, 8, {"mine": slots != 3})[0]].tolist() == [3]
    with pytest.raises(EvaluationError, match="mine was trained on the slots"):
        holdout.judging(6, 8, {"mine": slots < 7}, least=2)


def test_intervals_go_by_days_or_by_sixths_of_a_short_run():
    assert holdout.days(DATED + 43_200 * np.arange(8)).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert holdout.days(np.arange(12.0)).tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


@pytest.mark.parametrize("repeats", [2, 3, 4, 12])
def test_an_export_that_repeats_each_reading_is_known_again_and_taken_for_no_other(repeats):
    def held(seed):
        return np.random.default_rng(seed).lognormal(14, 1, 2400 // repeats).repeat(repeats)

    claim = holdout.trained_on(trace(held(0)), 1800 * 60)
    trimmed = trace(held(0)[700:])
    assert holdout.seen(trimmed, claim, trimmed.time_s, 60).tolist() == [n < 1800 for n in range(700, 2400)]
    for other in map(trace, map(held, range(1, 20))):
        assert not holdout.seen(other, claim, other.time_s, 60).any()


@pytest.mark.parametrize("start_s", [0.0, DATED])
def test_a_series_that_never_changes_is_known_by_its_clock(start_s):
    steady = trace(np.full(200, 5e6), start_s)
    claim = holdout.trained_on(steady, start_s + 150 * 60)
    assert holdout.seen(steady, claim, steady.time_s, 60).tolist() == [n < 150 for n in range(200)]


def test_days_that_are_all_alike_do_not_move_the_span():
    alike = trace(np.tile(RATES[:200], 10))
    claim = holdout.trained_on(alike, 1500 * 60)
    assert not claim["landmarks"]
    assert holdout.seen(alike, claim, alike.time_s, 60).tolist() == [n < 1500 for n in range(2000)]
