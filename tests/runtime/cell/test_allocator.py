import numpy as np

from ebbline.cell import allocator
from ebbline.cell.groups import Groups, OneGroup


def test_rows_are_served_in_order_each_within_its_own_room():
    wish, room = np.array([4.0, 4, 4, 4]), np.array([9.0, 12, 6, 10])
    rate, qos = allocator.in_order(OneGroup(4), np.array([1, 3, 0, 2]), wish, room)
    assert rate.tolist() == [1, 4, 0, 4]
    assert qos[[1, 3, 0]].tolist() == [1, 2, 3]


def test_equal_shares_pass_on_what_small_rows_leave():
    wish = np.array([8.0, 1, 9, 2, 3, 7])
    rate = allocator.equally(Groups(np.array([3, 0, 2, 1])), wish, np.array([11.0, 5, 100, -1]))
    assert rate.tolist() == [5, 1, 5, 2, 3, 0]
