"""The paper's learner: its network, reward and transitions, its file, and the tables that it goes into."""

import numpy as np
import pytest
import torch

from ebbline import CellController, CellState
from ebbline.cell.policy import load_policy
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.scenario import load_scenario
from ebbline_trainer.cell import paper, reproduction
from ebbline_trainer.runs import train

SMALL = """
kind = "cell"
slot = "1 s"
duration = "{duration} s"
capacity = "10 MB/s"
target = "1 MB/s"
traffic = [{traffic}]
"""


def scenario(folder, duration, *classes):
    """One content for each (size, tolerance, link), in MB, s and MB/s."""
    traffic = ", ".join(
        f'{{ name = "{place}", ues = 1, size = "{size} MB", every = "{duration} s", '
        f'tolerance = "{tolerance} s", link = "{link} MB/s", start = "together" }}'
        for place, (size, tolerance, link) in enumerate(classes)
    )
    (folder / "small.toml").write_text(SMALL.format(duration=duration, traffic=traffic))
    return load_scenario(folder / "small.toml")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The shortest run, on a cell with one upload."""
    folder = tmp_path_factory.mktemp("paper")
    small = scenario(folder, 8, (4, 4, 8))
    info = train(small, folder / "paper.onnx", preset="paper", effort=0.01)
    return small, info, load_policy(folder / "paper.onnx")


def test_the_towers_have_the_papers_shapes_and_q_is_their_sum():
    network, row = paper.PaperNetwork().eval(), torch.ones(3, 12)
    for tower, outputs in ((network.value, 1), (network.advantage, 4)):
        shapes = [tuple(weight.shape) for weight in tower.parameters() if weight.dim() == 2]
        assert shapes == [(400, 12), (200, 400), (100, 200), (outputs, 100)]
    assert torch.equal(network(row), network.value(row) + network.advantage(row))


@pytest.mark.parametrize(
    ("load", "excused", "slot", "expected"),
    [
        (0.5, False, 0, 1.0),
        (1.0, False, 40, 1.04),
        (0.9, True, 40, 1.04),
        (1.25, False, 40, -0.31),
        (1.25, False, 99, -0.251),
        (1.25, True, 40, 0.0),
    ],
)
def test_the_reward_is_algorithm_1(load, excused, slot, expected):
    assert paper.reward(np.array(load), excused, np.array(slot), 100) == pytest.approx(expected)


def test_transitions_follow_each_content_and_its_last_is_paid_the_rest(tmp_path):
    """Both are held. The first falls due after a slot, then goes at twice the target. The second waits on."""
    trials = episodes(scenario(tmp_path, 4, (2, 1, 2), (1, 4, 2)))
    network = paper.PaperNetwork().eval()
    network.advantage[-1].bias.data[3] = 100.0
    found, metrics = paper.collect(network, paper.scaling_for(trials), trials, 0.0, np.random.default_rng(0))
    rest = 0.96 * 1.002 + 0.96**2 * 1.003
    assert found.action.tolist() == [3] * 6
    assert found.reward.tolist() == pytest.approx([1, 1, rest - 1.003, -1.003, 1.002, 1.003], abs=1e-6)
    assert found.discount.tolist() == pytest.approx([0.96, 0.96, 0, 0.96, 0.96, 0])
    assert torch.equal(found.next_row[[0, 1, 3, 4]], found.row[[2, 3, 4, 5]])
    assert metrics["total_reward"] == pytest.approx(1 - 1.003 + 1.002 + 1.003)


def test_it_learns_the_values_worked_by_hand(tmp_path, monkeypatch):
    """4 MB are due after one slot. Sending 1 MB leaves a slot at three times the target, and holding four."""
    # At the paper's own learning rate the values never settle.
    for name, value in {
        "MAX_EPISODES": 100,
        "LEARNING_RATE": 0.002,
        "UPDATES": 300,
        "BATCH_SIZE": 128,
    }.items():
        monkeypatch.setattr(paper, name, value)
    small, rng = scenario(tmp_path, 2, (4, 1, 8)), np.random.default_rng(0)
    trials = episodes(small)
    scaling = paper.scaling_for(trials)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = paper.PaperNetwork()
        next(paper.learn(network, scaling, small, 2, rng))
    q = network(paper.collect(network, scaling, trials, 0.0, rng)[0].row)[0]
    assert q.tolist() == pytest.approx([1 - 0.96 * 2.001] * 3 + [1 - 0.96 * 3.001], abs=0.25)


def test_the_file_scores_as_it_says(trained):
    small, info, policy = trained
    assert (info["design"], info["scaling"]["period_s"]) == ("paper-ue", 8)
    for name, played in (("policy", policy), ("unguarded", unguarded(policy))):
        assert simulate(episodes(small), played).cost_bytes[0] == pytest.approx(info["scores"][name])


def test_the_file_plans_a_batch_as_it_does_its_parts(trained):
    rng, policy = np.random.default_rng(0), trained[2]
    states = [
        CellState(
            cell=cell,
            time_s=float(cell),
            slot_s=1.0,
            capacity_bps=80e6,
            target_bps=8e6,
            load_bps=0.0,
            ue=np.arange(rows),
            remaining_bytes=rng.uniform(0, 4e6, rows),
            deadline_s=rng.uniform(2, 6, rows),
            link_bps=np.full(rows, 64e6),
        )
        for cell, rows in enumerate(rng.integers(0, 5, 50).tolist())
    ]
    for state, plan in zip(states, CellController(policy).decide_many(states), strict=True):
        assert plan.source == "policy"
        assert plan.rate_bps.tolist() == CellController(policy).decide(state).rate_bps.tolist()


def test_table_4_has_the_figures_worked_by_hand(trained):
    """40 MB at 625 kB/s take 64 s, a fifth of it over the target. Under MDOP, 10 MB are late."""
    table = reproduction.basic(trained[2]).content[0]
    rows = {name: cells for name, *cells in table.rows}
    assert table.columns[1:] == ["excess, MB", "printed", "within target, MB", "printed", "late, MB"]
    assert rows["no control"] == ["8.0", "24.7", "32.0", "21.4", "2.5"]
    assert rows["MDOP"] == ["2.0", "-", "38.0", "-", "10.0"]
