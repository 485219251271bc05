"""Judging policies on every cell of a long table."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from ebbline.files import StrPath
from ebbline_sdk.cell.episodes import cut_slots
from ebbline_sdk.cell.parts import holds_back, period_s
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.evaluation import evaluate
from ebbline_sdk.fleet.cells import fingerprint, split
from ebbline_sdk.fleet.cluster import environment
from ebbline_sdk.fleet.journal import Journal
from ebbline_sdk.fleet.policies import Choice, Packed
from ebbline_sdk.fleet.ranking import KEPT, Ranking
from ebbline_sdk.fleet.tasks import run_each
from ebbline_sdk.scenario import Scenario


def evaluate_fleet(
    scenario: "StrPath | Scenario",
    each: Sequence[str],
    policies: Mapping[str, Any] | None = None,
    *,
    ray_address: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Ranking:
    """`ebbline_sdk.evaluate` with `options` for each cell. An interrupted call leaves its work to the next."""
    fleet = split(scenario, each)
    with environment(ray_address):  # a user's policy may import Ray
        choices = {label: Choice(policy) for label, policy in (policies or {"bundled": None}).items()}

    def arguments(name: str) -> tuple[CellScenario, dict[str, Packed], dict[str, Any]]:
        return fleet.cells[name], {label: choice.of(name) for label, choice in choices.items()}, options

    prints = {
        name: fingerprint(
            cell, options, [(label, choice.of(name).digest) for label, choice in choices.items()]
        )
        for name, cell in fleet.cells.items()
    }
    with closing(Journal(_journal_path(prints))) as journal:
        results: dict[str, Any] = {name: entry[1] for name in prints if (entry := journal.get(name))}
        left = {name: partial(arguments, name) for name in prints if name not in results}
        run = run_each(_judge, left, address=ray_address, done=len(results), progress=progress)
        with closing(run):
            for name, result in run:
                results[name] = result
                if not isinstance(result, str):
                    journal.put(name, prints[name], result)
    journal.path.unlink(missing_ok=True)
    return Ranking(fleet.name, *fleet.sorted_out(results))


def _judge(cell: CellScenario, policies: dict[str, Packed], options: dict[str, Any]) -> dict[str, Any]:
    assert cell.trace and cell.measured
    comparison = evaluate(cell, {name: packed.unpack() for name, packed in policies.items()}, **options)
    results = {
        name: {"role": result.role}
        | {key: comparison.mean(name, key).mean for key in KEPT if key in result.episodes}
        for name, result in comparison.results.items()
        if not result.aside
    }
    return {
        "target_bps": cell.target_bps,
        "mean_load_bps": cell.trace.mean_bps,
        "over_capacity": cut_slots(cell) > 0,
        "episode_s": period_s(cell),
        "held_out": holds_back(cell),
        "uncontrolled": comparison.uncontrolled,
        "results": results,
    }


def _journal_path(prints: Mapping[str, str]) -> Path:
    """In the user's cache, named for the whole run: another run, or other data, never meets it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "ebbline" / f"fleet-{sha256(''.join(prints.values()).encode()).hexdigest()[:32]}.sqlite"
