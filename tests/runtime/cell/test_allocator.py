import random

import pytest

from ebbline.cell import allocator
from ebbline.cell.slot import new_link, new_row, sort


def wishing(*wishes_bps, ranks=None):
    rows = [new_row(place, new_link(place, 100), 0, 0) for place in range(len(wishes_bps))]
    for row, wish_bps, rank in zip(rows, wishes_bps, ranks or wishes_bps, strict=True):
        row.rate_bps, row.wish_bps, row.rank, row.link.left_bps = 0, wish_bps, rank, 100
    return rows


def test_rows_are_served_in_order_and_levels_follow_their_turns():
    rows = wishing(4, 4, 4, 4, ranks=[2, 0, 3, 1])
    assert allocator.in_order(rows, 10) == 10
    assert [(row.rate_bps, row.qos) for row in rows] == [(2, 3), (4, 1), (0, 3), (4, 2)]


@pytest.mark.parametrize(
    ("wishes", "room", "rates"),
    [((8, 1, 9), 11, [5, 1, 5]), ((2, 3), 100, [2, 3]), ((7,), -1, [0]), ((), 5, [])],
)
def test_equal_shares_pass_on_what_small_rows_leave(wishes, room, rates):
    rows = wishing(*wishes)
    assert allocator.equally(rows, room) == sum(rates)
    assert [row.rate_bps for row in rows] == rates


@pytest.mark.parametrize("count", [0, 1, 20, 49, 700])
@pytest.mark.parametrize("kinds", [1, 5, 10**6])
def test_rows_sort_as_python_sorts_them(count, kinds):
    draw = random.Random(count)
    rows = wishing(*(draw.randrange(kinds) - 2 for _ in range(count)))
    expected = sorted(rows, key=lambda row: row.rank)
    sort(rows)
    assert rows == expected


def test_ranks_of_every_size_sort():
    draw = random.Random(0)
    rows = [new_row(place, new_link(0, 1), 1, 1) for place in range(3000)]
    for row in rows:
        row.rank = draw.choice([-1, 0, 1]) * 10.0 ** draw.randrange(-320, 30)
    expected = sorted(rows, key=lambda row: row.rank)
    sort(rows)
    assert rows == expected
