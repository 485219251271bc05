from itertools import islice

import numpy as np
import pytest
from scipy.optimize import linprog

from ebbline_sdk.cell import bound
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import Episode
from ebbline_sdk.cell.workload import Workload

SLOT_S = 8.0  # so that a rate in bit/s is also the bytes of a slot
TARGET_BPS = 5e6


def episode_of(background_bps, ue, arrival, slots_allowed, size_bytes, link_bps, fading=0.0):
    workload = Workload(
        ue=np.array(ue, int),
        traffic=np.zeros(len(ue), int),
        arrival=np.array(arrival, int),
        tolerance_s=np.array(slots_allowed) * SLOT_S,
        size_bytes=np.array(size_bytes, float),
        link_bps=np.array(link_bps, float),
        fading=np.full(len(link_bps), fading),
    )
    return Episode(np.array([0.0, *background_bps]), workload, start_s=0.0, block=0, draw=0, gaps=0, seed=1)


def random_episode(seed):
    rng = np.random.default_rng(seed)
    slots, ues, contents = rng.integers(2, 14), rng.integers(1, 4), rng.integers(1, 9)
    arrival = rng.integers(0, slots, contents)
    return episode_of(
        rng.uniform(0, 6e6, slots),
        rng.integers(0, ues, contents),
        arrival,
        rng.integers(1, slots + 1 - arrival) - rng.choice([0, 0.3], contents),
        rng.uniform(0, 9e6, contents),
        rng.uniform(0, 4e6, ues),
        fading=0.5 * (seed % 2),
    )


def by_linear_programme(episode):
    load, room = episode.workload, (TARGET_BPS - episode.background_bps[1:]).clip(0)
    slots, ues, contents = len(room), len(load.link_bps), len(load.ue)
    content, slot = np.divmod(np.arange(contents * slots), slots)
    rows = [content == c for c in range(contents)]
    rows += [(slot == t) & (load.ue[content] == u) for t in range(slots) for u in range(ues)]
    rows += [slot == t for t in range(slots)]
    limits = np.concatenate([load.size_bytes, *islice(episode.links_bps(), 1, slots + 1), room])
    waited_s = (slot - load.arrival[content]) * SLOT_S
    usable = (waited_s >= 0) * ((load.tolerance_s[content] - waited_s) / SLOT_S).clip(0, 1)
    most = usable * limits[contents + slot * ues + load.ue[content]]
    solved = linprog(-np.ones(len(slot)), rows, limits, bounds=[(0, amount) for amount in most])
    return load.size_bytes.sum() + solved.fun


def test_two_contents_of_one_ue_share_its_link():
    hindsight = Hindsight(episode_of([0, 8, 0], [0, 0], [0, 1], [2, 2], [7, 7], [4]), SLOT_S)
    assert hindsight.unfitted_bytes(99) == pytest.approx(14 - (4 + 4 + 4), abs=1e-6)
    assert hindsight.unfitted_bytes(9) == pytest.approx(14 - (4 + 1 + 4), abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_the_flow_equals_the_linear_programme(seed):
    episode = random_episode(seed)
    found = Hindsight(episode, SLOT_S).unfitted_bytes(TARGET_BPS)
    assert found == pytest.approx(by_linear_programme(episode), abs=2)


def test_longer_periods_only_lower_the_bound(monkeypatch):
    def bounds():
        return np.array(
            [Hindsight(random_episode(seed), SLOT_S).unfitted_bytes(TARGET_BPS) for seed in range(40)]
        )

    exact = bounds()
    monkeypatch.setattr(bound, "MOST_EDGES", 5)
    coarse = bounds()
    assert (coarse <= exact + 2).all()
    assert 0.3 * exact.sum() < coarse.sum() < exact.sum()


def test_what_just_fits_gives_exactly_nothing():
    episode = episode_of([0, 0, 0], [0, 1], [0, 0], [3, 3], [1e12, 3], [1e13, 1e13])
    assert Hindsight(episode, SLOT_S).unfitted_bytes((1e12 + 3) / 3) == 0


def test_an_episode_without_uploads_costs_nothing():
    assert Hindsight(episode_of([1, 1], [], [], [], [], []), SLOT_S).unfitted_bytes(0) == 0
