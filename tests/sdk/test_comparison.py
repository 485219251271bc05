import json

import numpy as np
import pytest
from scipy import stats

from ebbline_sdk.comparison import Comparison, EvaluationError, Figure, Result
from ebbline_sdk.intervals import mean_of, ratio_of
from ebbline_sdk.tables import Table


def compare(costs, draws=None):
    return Comparison(
        kind="cell",
        scenario="site",
        episode="a day",
        figures=[Figure("cost_bytes", "cost", "bytes")],
        results={
            name: Result("policy" if name == "ours" else "baseline", {"cost_bytes": np.array(cost, float)})
            for name, cost in costs.items()
        },
        reference="old",
        draws=draws,
    )


def test_a_difference_has_the_interval_of_a_paired_t_test():
    ours, old = np.random.default_rng(0).gamma(2, size=(2, 12))
    found = compare({"ours": ours, "old": old}).difference("ours", "old")
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(ours, old).confidence_interval()))


def test_a_ratio_covers_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    luck = rng.gamma(8, size=(1000, 20))
    found = [ratio_of(0.6 * row * rng.uniform(0.8, 1.2, 20), row * rng.uniform(0.8, 1.2, 20)) for row in luck]
    assert 0.92 < np.mean([ratio.low < 0.6 < ratio.high for ratio in found]) < 0.97
    assert np.mean([ratio.high - ratio.low for ratio in found]) < 0.12  # 0.28 if the pairs were ignored


@pytest.mark.parametrize("seed", range(5))
def test_at_a_ratios_ends_the_paired_t_test_is_on_the_edge(seed):
    ours, old = np.random.default_rng(seed).gamma(3, size=(2, 8))
    for end in ratio_of(ours, old)[1:]:
        assert stats.ttest_rel(ours, end * old).pvalue == pytest.approx(0.05)


def test_a_ratio_to_what_may_be_zero_has_no_interval():
    mean, *ends = ratio_of(np.array([1.0, 1.0, 1.0]), np.array([0.0, 0.0, 6.0]))
    assert mean == 0.5 and np.isnan(ends).all()
    assert "0.50 (no interval)" in str(compare({"ours": [1, 1, 1], "old": [0, 0, 6]}))


def test_episodes_of_one_draw_are_one_sample():
    found = compare({"old": [1, 101, 3, 103]}, draws=np.array([0, 0, 1, 1])).mean("old")
    assert found == pytest.approx(mean_of(np.array([51.0, 53.0])))


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ([99, 100, 101], "100 B a day: 50.0% less than old, and 25.0% more than rule, the best baseline."),
        ([70, 170, 240], "160 B a day: no clear difference from old, and"),
        ([198, 200, 202], "200 B a day: the same as old, and"),
        ([1100, 1200, 1300], "1.2 kB a day: 1 kB more than old, and"),
    ],
)
def test_the_answer_says_who_wins(ours, expected):
    old, rule = [198, 200, 202], [79, 80, 81]
    assert compare({"ours": ours, "old": old, "rule": rule}).answer.startswith(
        f"On site, ours costs {expected}"
    )


def test_one_episode_and_no_cost_give_valid_json():
    comparison = compare({"ours": [0], "old": [0]})
    results = json.loads(json.dumps(comparison.to_json(), allow_nan=False))["results"]
    assert results["ours"]["figures"]["cost_bytes"] == {"mean": 0, "low": None, "high": None}
    assert results["ours"]["cost_ratio"]["old"]["mean"] is None
    assert "nan" not in str(comparison)


def test_nearly_all_is_not_shown_as_all():
    share = Figure("in_time_share", "in time", "share")
    assert [share.text(value) for value in (0, 1e-5, 0.5, 0.99999, 1)] == [
        "0%",
        "0.1%",
        "50.0%",
        "99.9%",
        "100%",
    ]


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(EvaluationError, match="there are old"):
        compare({"old": [1]}).mean("new")
    with pytest.raises(EvaluationError, match="it has cost_bytes"):
        compare({"old": [1]}).mean("old", "cost")


def test_a_table_is_aligned_and_sends_no_control_codes():
    table = Table("T", ["", "cost"], [["a\x1b[2J", "1"], ["b", "12345"]])
    assert str(table).splitlines() == [
        "T",
        "           cost",
        "--------  -----",
        "a\\x1b[2J      1",
        "b         12345",
    ]
