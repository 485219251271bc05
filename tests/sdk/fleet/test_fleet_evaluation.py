"""The fleet's own logic, with the tasks run in this process. `test_cluster` has the real workers."""

import json
import pickle
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from ebbline import EbblineError
from ebbline.cli import main
from ebbline.files import BUNDLED
from ebbline.server.folder import policy_file_name
from ebbline_sdk.evaluation import evaluate
from ebbline_sdk.fleet import evaluation, tasks
from ebbline_sdk.fleet.cells import split
from ebbline_sdk.fleet.journal import Journal
from ebbline_sdk.fleet.policies import Choice
from ebbline_sdk.fleet.ranking import KEPT, Ranking


@pytest.fixture
def ran(monkeypatch):
    """The cells that were run. A `None` put in the list beforehand interrupts the run at its second cell."""
    names = []

    def run_each(work, arguments, **_):
        for name, make in arguments.items():
            if None in names and len(names) == 2:
                names.clear()
                raise KeyboardInterrupt
            names.append(name)
            yield name, tasks.attempt(work, pickle.loads(pickle.dumps(make())))

    monkeypatch.setattr(evaluation, "run_each", run_each)
    return names


def judged(seeds=2):
    return evaluation.evaluate_fleet("fleet.toml", ["cell"], {"rule": "laxity"}, seeds=seeds)


def test_a_cell_fares_as_it_does_alone_and_unusable_ones_are_skipped(site, ran):
    ranking = judged()
    text = (
        (site / "fleet.toml").read_text().replace("[background]", '[background]\nwhere = { cell = "south" }')
    )
    (site / "south.toml").write_text(text)
    alone = evaluate("south.toml", {"rule": "laxity"}, seeds=2)
    costs = {name: result["cost_bytes"] for name, result in ranking.cells["south"]["results"].items()}
    assert costs == {
        name: alone.mean(name).mean for name, result in alone.results.items() if not result.aside
    }
    assert list(ranking.cells) == ["north", "../<b>x", "south"]
    assert "'5x'" in ranking.skipped["garbled"]
    assert "4% of its time" in ranking.skipped["sparse"]
    assert "zero" in ranking.skipped["idle"]


def test_an_interrupted_run_resumes_and_leaves_nothing_behind(site, ran):
    whole = judged().to_json()
    ran[:] = [None]
    with pytest.raises(KeyboardInterrupt):
        judged()
    assert judged().to_json() == whole
    assert ran == ["../<b>x", "south", "idle"]
    assert not list((site / "cache" / "ebbline").iterdir())


@pytest.mark.parametrize(
    ("file", "old", "new"), [("fleet.toml", "0.2\n", "0.3\n"), ("cells.csv", "north,9.", "north,8.")]
)
def test_nothing_is_resumed_once_its_inputs_change(site, ran, file, old, new):
    ran.append(None)
    with pytest.raises(KeyboardInterrupt):
        judged(1)
    (site / file).write_text((site / file).read_text().replace(old, new))
    judged(1)
    assert ran[0] == "north"


def test_the_report_ranks_cells_and_keeps_their_names_as_text(site, ran):
    options = ["--each", "cell", "--seeds", "1", "--report", "fleet.html"]
    result = CliRunner().invoke(main, ["evaluate", "fleet.toml", *options], catch_exceptions=False)
    assert "Over the 3 cells of fleet, bundled costs" in result.stdout
    page = (site / "fleet.html").read_text()
    assert "../&lt;b&gt;x" in page and "<b>" not in page and "garbled" in page


def test_a_starter_made_on_a_small_cell_suits_a_large_one(site, ran):
    result = CliRunner().invoke(main, ["init", "cells.csv", "--where", "cell=south", "-o", "new.toml"])
    assert "ebbline evaluate new.toml -o report.html --each cell" in result.stdout
    cells = split("new.toml", ["cell"]).cells
    assert cells["south"].capacity_bps == pytest.approx(2 * 2.5 * 4e6, rel=0.01)
    assert cells["../<b>x"].capacity_bps == pytest.approx(2 * 2.5 * 20e6, rel=0.01)


def test_load_that_is_cut_to_the_capacity_is_said_to_be(site, ran):
    (site / "fleet.toml").write_text((site / "fleet.toml").read_text().replace("100 Mbit/s", "30 Mbit/s"))
    assert "is cut to it: 1." in judged(1).notes[-1]


def test_the_seed_reaches_each_cell_of_a_wide_table(site, ran):
    rows = [f"{3600 * hour},{5 + hour % 7},{9 + hour % 5}" for hour in range(48)]
    (site / "cells.csv").write_text("\n".join(["time,load_mbps,other_mbps", *rows]))
    options = ["evaluate", "fleet.toml", "--seeds", "1", "--seed", "3", "--no-planning", "--json"]
    alone = json.loads(CliRunner().invoke(main, options).stdout)["results"]["bundled"]["figures"]
    cells = json.loads(CliRunner().invoke(main, [*options, "--each", "column"]).stdout)["cells"]
    costs = {cell["cell"]: cell["results"]["bundled"]["cost_bytes"] for cell in cells}
    assert costs["load_mbps"] == alone["cost_bytes"]["mean"] != costs["other_mbps"]


def test_wins_and_gains_by_hand():
    def cell(episode_s, none, ours, rule):
        costs = {"ours": ("policy", ours), "none": ("baseline", none), "rule": ("baseline", rule)}
        rest = dict.fromkeys(KEPT, 0.0)
        results = {
            name: rest | {"role": role, "cost_bytes": 1e6 * cost} for name, (role, cost) in costs.items()
        }
        same = {"target_bps": 1, "mean_load_bps": 1, "held_out": True, "uncontrolled": "none"}
        return same | {"episode_s": episode_s, "over_capacity": False, "results": results}

    cells = {"a": cell(86400, 10, 4, 5), "b": cell(43200, 5, 1, 1.0001), "c": cell(86400, 2, 3, 0)}
    found = Ranking("s", cells, {}).to_json()
    gains = [(cell["cell"], cell["gain_bytes_per_day"]) for cell in found["cells"]]
    assert gains == [("b", 8e6), ("a", 6e6), ("c", -1e6)]
    assert found["records"]["ours"]["rule"] == {"won": 1, "tied": 1, "lost": 1}
    assert "costs 9 MB a day, against 22 MB" in found["answer"]


def test_a_folder_gives_a_cell_its_own_policy_or_the_bundled_one(tmp_path):
    shutil.copy(BUNDLED / "cell.onnx", own := tmp_path / policy_file_name("a/b"))
    choice = Choice(str(tmp_path))
    assert (choice.of("a/b").unpack().name, choice.of("other").unpack().name) == (str(own), "bundled")


def test_a_file_named_by_hand_is_judged_as_it_would_be_served(tmp_path):
    for name in ("enb-1.onnx", policy_file_name("enb-1")):
        shutil.copy(BUNDLED / "cell.onnx", tmp_path / name)
    assert Choice(tmp_path).of("enb-1").name == str(tmp_path / "enb-1.onnx")


def test_an_object_of_a_librarys_class_travels_with_the_module_that_names_it(site):
    (site / "wrapped_rule.py").write_text(
        "from types import SimpleNamespace\n"
        "def twice(state): return 2 * state\n"
        "policy = SimpleNamespace(decide=twice)"
    )
    packed = Choice("wrapped_rule:policy").of("north")
    del sys.modules["wrapped_rule"]
    (site / "wrapped_rule.py").unlink()
    assert packed.unpack().decide(21) == 42


def test_names_that_join_alike_are_not_mistaken_for_each_other(site):
    rows = [f"{time},{key},1" for key in ("a/b,c", "a,b/c", "a,d") for time in (0, 1)]
    (site / "cells.csv").write_text("\n".join(["time,site,sector,load_mbps", *rows]))
    fleet = split("fleet.toml", ["site", "sector"])
    assert (list(fleet.cells), list(fleet.skipped)) == (["a/d"], ["a/b/c"])


@pytest.mark.parametrize(
    ("scenario", "each", "policy", "message"),
    [
        ("paper-basic", "cell", None, r"needs a cell scenario with a \[background\]"),
        ("fleet.toml", "site", None, "the columns are 'time', 'cell'"),
        ("fleet.toml", "cell", "absent.onnx", "cannot read absent.onnx"),
    ],
)
def test_a_mistake_is_refused_before_any_cell_runs(site, ran, scenario, each, policy, message):
    with pytest.raises(EbblineError, match=message):
        evaluation.evaluate_fleet(scenario, [each], {"mine": policy})
    assert not ran


def test_the_first_journal_keeps_opening(tmp_path):
    fixture = Path(__file__).parents[2] / "fixtures/fleet-1.sqlite"
    with closing(Journal(Path(shutil.copy(fixture, tmp_path)))) as journal:
        assert journal.get("yard") == ("abc", {"late_bytes": 0})


def test_a_newer_journal_is_refused(tmp_path):
    store = sqlite3.connect(tmp_path / "fleet.sqlite")
    store.execute("PRAGMA user_version = 2")
    store.close()
    with pytest.raises(EbblineError, match="has format 2; this version reads 1"):
        Journal(tmp_path / "fleet.sqlite")
