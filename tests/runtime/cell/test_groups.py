import numpy as np
import pytest

from ebbline.cell.groups import Groups, OneGroup


@pytest.mark.parametrize("sizes", [[9], [400], [5, 0, 9], [300, 1, 0, 200], [2] * 300])
def test_order_is_pythons_own_sort(sizes):
    rng = np.random.default_rng(0)
    groups = Groups(np.array(sizes)) if len(sizes) > 1 else OneGroup(sizes[0])
    values = [0.0, -0.0, -1e-60, 1e-30, -3e30, *rng.normal(0, 100, 50)]
    rank = rng.choice(values, sum(sizes))
    expected = sorted(range(len(rank)), key=lambda row: (groups.index[row], np.float32(rank[row])))
    assert groups.order(rank).tolist() == expected


def test_a_huge_group_does_not_round_the_next_ones_sums():
    sums = Groups(np.array([2000, 3])).before(np.array([8e13] * 2000 + [1.0, 2.0, 3.0]))
    assert sums[-3:].tolist() == [0, 1, 3]


def test_each_row_is_read_off_its_own_groups_curve():
    knots, values = np.array([[0.0, 1.0, 3.0], [-8.0, 0.0, 0.5]], np.float32), np.array([10.0, 6.0, 0.0])
    found = Groups(np.array([3, 3])).interpolate(np.array([-5, 2, 1e9, -1e9, -2, 2]), knots, values)
    assert found.tolist() == [10, 3, 0, 10, 7, 0]
