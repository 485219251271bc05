import numpy as np
import pytest
from scipy.optimize import linprog

from ebbline_sdk.cell import bound
from ebbline_sdk.cell.bound import Demand, unfitted_bytes


def random_case(seed):
    rng = np.random.default_rng(seed)
    slots, ues, contents = rng.integers(2, 14), rng.integers(1, 4), rng.integers(1, 9)
    arrival = rng.integers(0, slots, contents)
    demand = Demand(
        ue=rng.integers(0, ues, contents),
        arrival=arrival,
        due=rng.integers(arrival, slots + 1),
        size_bytes=rng.uniform(0, 9e6, contents),
        link_bytes=rng.uniform(0, 4e6, (slots, ues)),
    )
    return demand, rng.uniform(-1e6, 5e6, slots).clip(0)


def by_linear_programme(demand, room_bytes):
    (slots, ues), contents = demand.link_bytes.shape, len(demand.ue)
    content, slot = np.divmod(np.arange(contents * slots), slots)
    rows = [content == c for c in range(contents)]
    rows += [(slot == t) & (demand.ue[content] == u) for t in range(slots) for u in range(ues)]
    rows += [slot == t for t in range(slots)]
    limits = np.concatenate([demand.size_bytes, demand.link_bytes.ravel(), room_bytes])
    allowed = (demand.arrival[content] <= slot) & (slot < demand.due[content])
    solved = linprog(-np.ones(len(slot)), rows, limits, bounds=[(0, None if ok else 0) for ok in allowed])
    return demand.size_bytes.sum() + solved.fun


def test_two_contents_of_one_ue_share_its_link():
    demand = Demand(
        np.array([0, 0]), np.array([0, 1]), np.array([2, 3]), np.array([7.0, 7.0]), np.full((3, 1), 4.0)
    )
    assert unfitted_bytes(demand, np.array([9.0, 9.0, 9.0])) == pytest.approx(14 - 12, abs=1e-6)
    assert unfitted_bytes(demand, np.array([9.0, 1.0, 9.0])) == pytest.approx(14 - 9, abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_the_flow_equals_the_linear_programme(seed):
    case = random_case(seed)
    assert unfitted_bytes(*case) == pytest.approx(by_linear_programme(*case), abs=2)


def test_longer_periods_only_lower_the_bound(monkeypatch):
    cases = [random_case(seed) for seed in range(40)]
    exact = np.array([unfitted_bytes(*case) for case in cases])
    monkeypatch.setattr(bound, "MOST_EDGES", 5)
    coarse = np.array([unfitted_bytes(*case) for case in cases])
    assert (coarse <= exact + 2).all()
    assert 0.3 * exact.sum() < coarse.sum() < exact.sum()


def test_what_fits_gives_exactly_nothing():
    demand = Demand(
        np.array([0, 1]), np.array([0, 0]), np.array([3, 3]), np.array([1e12, 3.0]), np.full((3, 2), 1e13)
    )
    assert unfitted_bytes(demand, np.full(3, (1e12 + 3) / 3)) == 0
