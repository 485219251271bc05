import numpy as np
import pytest

from ebbline import HandsetAgent, HandsetState
from ebbline.handset.policy import load_policy
from ebbline.handset.table import Table
from ebbline_sdk import load_scenario
from ebbline_sdk.handset.episodes import journeys, links_of
from ebbline_sdk.handset.harness import simulate
from ebbline_sdk.handset.links import Links, Recording
from ebbline_sdk.handset.optimum import expect, listed, solve, tabulate, zone_chain
from ebbline_trainer import export, train
from ebbline_trainer.handset import reproduction, training
from ebbline_trainer.handset.fitting import Recipe, fit
from ebbline_trainer.runs import TrainingError

TRACED = """
kind = "handset"
slot = "5 s"
data_unit = "1 MB"
sizes = ["20 MB"]
deadlines = ["300 s"]
price = { cellular = 1, wifi = 0 }
penalty = { miss = 500, linear = 10 }
cellular = { trace = "links.csv", time_column = "t", column = "cellular", unit = "Mbit/s" }
wifi = { trace = "links.csv", time_column = "t", column = "wifi", unit = "Mbit/s" }
"""


@pytest.fixture
def traced(tmp_path):
    """Makes a scenario whose Wi-Fi comes in spells of 20 s, at random. `held` scales its last quarter."""

    def make(held=1.0):
        slots = np.arange(1920)
        up = (np.random.default_rng(0).random(480) < 0.12).repeat(4)
        scale = np.where(slots >= 1440, held, 1.0)
        rows = np.transpose([5 * slots, 4 * scale, 24 * up * scale])
        np.savetxt(tmp_path / "links.csv", rows, "%g", ",", header="t,cellular,wifi", comments="")
        (tmp_path / "traced.toml").write_text(TRACED)
        return tmp_path / "traced.toml"

    return make


@pytest.fixture(scope="module")
def zones():
    return load_scenario("paper-zones")


@pytest.fixture(scope="module")
def zone_table(zones, tmp_path_factory):
    path = tmp_path_factory.mktemp("zones") / "zones.msgpack"
    train(zones, path)
    return path


def exact_costs(scenario, policy):
    chain = zone_chain(scenario)
    actions = solve(chain).argmin(axis=1) if policy is None else tabulate(chain, HandsetAgent(policy))
    return listed(scenario, chain, expect(chain, actions)["cost"])


def test_through_its_guards_the_zone_table_is_at_the_optimum_everywhere(zones, zone_table):
    assert (exact_costs(zones, zone_table) / exact_costs(zones, None)).max() < 1.002


@pytest.mark.parametrize(
    ("wifi_mhz", "size_bytes", "most"), [(1, 5e7, 0.6), (10, 5e7, 1.005), (40, 7.5e7, 0.997)]
)
def test_a_device_learns_worse_or_better_wifi_and_is_not_harmed_by_the_same(
    zones, zone_table, tmp_path, wifi_mhz, size_bytes, most
):
    wifi = zones.zones.wifi.model_copy(update={"bandwidth_mhz": wifi_mhz})
    world = {
        "zones": zones.zones.model_copy(update={"wifi": wifi}),
        "sizes_bytes": [size_bytes],
        "deadlines_s": [480.0],
    }
    world = zones.model_copy(update=world)
    agent, links = HandsetAgent(zone_table, learn=True), links_of(world, "train")
    simulate(world, links, journeys(world, links, 60, np.random.default_rng(0)), agent)
    agent.save(tmp_path / "learned.msgpack")
    assert exact_costs(world, tmp_path / "learned.msgpack") < most * exact_costs(world, zone_table)


def test_on_a_steady_link_the_fit_finds_the_hand_worked_values(traced):
    steady = Links(np.full(500, 4e6), np.zeros(500))
    table = fit(load_scenario(traced()), steady, Recipe(paths=2000, variants=0), np.random.default_rng(0))
    link = table.axes.link_state(4e6, 0.0)
    # A slot sends 2.5 MB. Idling through the last one with 2 MB left costs 500 + 20, and sending costs 2.
    q = np.reshape(table.q, table.axes.shape)[link]
    savings = [np.interp(2e6, table.axes.sizes_bytes[row], q[row, :, 0] - q[row, :, 1]) for row in (0, 5)]
    assert savings == pytest.approx([518, 0], abs=0.01)


def test_training_on_a_trace_beats_the_bundled_table_and_never_reads_the_time_that_follows(traced, tmp_path):
    info = train(traced(), tmp_path / "a.msgpack", effort=0.1, run_dir=tmp_path / "run")
    assert info["scores"]["learned"] < min(info["scores"]["bundled"], info["scores"]["on-the-spot"] / 2)
    assert Recording(load_scenario(traced())).seen_by(info).mean() == 0.75
    assert (tmp_path / "run/curves.csv").read_text().startswith("step,validation_cost")
    assert export(tmp_path / "run", tmp_path / "b.msgpack") == info
    train(traced(held=0.1), tmp_path / "c.msgpack", effort=0.1)
    assert load_policy(tmp_path / "c.msgpack").table == load_policy(tmp_path / "a.msgpack").table
    (tmp_path / "run/checkpoint.msgpack").write_bytes(b"")
    with pytest.raises(TrainingError, match="no usable checkpoint"):
        export(tmp_path / "run", tmp_path / "b.msgpack")
    assert load_policy(tmp_path / "b.msgpack").sha256 == info["sha256"]


@pytest.mark.parametrize("rival", ["bundled table", "as a table"])
def test_a_table_that_learned_badly_gives_way_to_a_rival_named_for_what_it_is(
    traced, tmp_path, monkeypatch, rival
):
    def spendthrift(*arguments):
        table = fit(*arguments)
        np.asarray(table.q).reshape(-1, 2)[:] = 1, 0
        return Table(table.axes, table.q)

    monkeypatch.setattr(training, "fit", spendthrift)
    if rival == "bundled table":
        monkeypatch.setattr(training.Validation, "of_rules", lambda _: {"no-offload": training.Score(20, 20)})
    info = train(traced(), tmp_path / "a.msgpack", effort=0.02)
    assert rival in info["method"]
    assert rival in info["verdict"]
    assert info["scores"]["policy"] < info["scores"]["learned"]


def test_the_paper_preset_exports_its_own_table_from_a_trace_too(traced, tmp_path):
    info = train(traced(), tmp_path / "paper.msgpack", preset="paper", effort=0.005)
    assert info["method"] == "Q-learning, as in the handset paper"
    state = HandsetState(remaining_bytes=2e7, deadline_s=40, cellular_bps=4e6, wifi_bps=0)
    assert HandsetAgent(tmp_path / "paper.msgpack").decide(state).action == "cellular"


def test_the_papers_learner_starts_14_per_cent_above_the_optimum_and_learns(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "EPISODES", 20_000)
    [section] = reproduction.reproduce(tmp_path, seed=0, quick=True, say=len, progress=False)
    assert "from 14.0% above the optimum's cost to 1." in section.answer
    assert len(section.content) == 7
    assert load_policy(tmp_path / "paper-zones.msgpack").info["scenario"] == "paper-zones"
