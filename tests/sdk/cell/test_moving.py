from dataclasses import replace

import numpy as np
import pytest

from ebbline.cell.policy import load_policy
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.moving import homes, roam, wander

SITE = """
kind = "cell"
slot = "1 s"
duration = "60 s"
capacity = "10 MB/s"
target = "4 MB/s"
[site]
enforces = "yield"
[[traffic]]
name = "clips"
link = "2 MB/s"
"""
ONE = 'ues = 1\nsize = "8 MB"\nevery = "60 s"\ntolerance = "50 s"\nstart = "together"'
MANY = 'ues = 5\nsize = "3 MB"\nevery = "8 s"\ntolerance = "12 s"\nspread = 0.5\narrivals = "random"'


@pytest.fixture
def cell(tmp_path):
    def make(traffic, background_bytes_per_s, seed=0):
        (tmp_path / "site.toml").write_text(SITE + traffic)
        made = episodes(load_scenario(tmp_path / "site.toml"), seed=seed)
        return made.only(replace(made.each[0], background_bps=np.full(61, 8.0 * background_bytes_per_s)))

    return make


def test_an_upload_that_is_held_in_a_busy_cell_goes_in_the_quiet_one(cell):
    """Each cell's UE has 8 MB. The first cell has no room at all, so a UE that stays sends it all as excess."""
    cells, places = [cell(ONE, 5e6), cell(ONE, 0)], np.tile([0, 1], (60, 1))
    assert np.array(roam(cells, places, load_policy("laxity"))) == pytest.approx(
        np.array([[8e6, 8e6], [8e6, 0], [0, 0]])
    )
    places[10:13, 0] = 1  # three seconds at 2 MB/s
    assert np.array(roam(cells, places, load_policy("laxity"))) == pytest.approx(
        np.array([[2e6, 14e6], [2e6, 0], [0, 0]])
    )


def test_with_nobody_moving_each_cell_fares_as_it_does_alone(cell):
    cells, policy = [cell(MANY, 3e6, seed=1), cell(MANY, 2.5e6, seed=2)], load_policy("laxity")
    roamed = roam(cells, wander(cells, np.inf, np.random.default_rng(0)), policy)
    alone = [simulate(each, policy).excess_bytes.sum() for each in cells]
    assert min(alone) > 0 and roamed.excess_bytes == pytest.approx(alone)


@pytest.mark.parametrize("seed", range(5))
def test_moving_neither_loses_nor_repeats_a_byte(cell, seed):
    cells = [cell(MANY, background, seed + place) for place, background in enumerate((4e6, 2e6, 0))]
    places = wander(cells, 5.0, np.random.default_rng(seed))
    assert (places[0] == homes(cells)).all() and np.mean(places[1:] != places[:-1]) == pytest.approx(
        0.2, abs=0.05
    )
    offered_bytes = sum(each.each[0].workload.size_bytes.sum() for each in cells)
    assert roam(cells, places, load_policy("none")).sent_bytes.sum() == pytest.approx(offered_bytes)
