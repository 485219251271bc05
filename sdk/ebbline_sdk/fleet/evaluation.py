"""Judging policies on every cell of a long table."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from ebbline.files import StrPath
from ebbline_sdk.cell.episodes import unheld_digest
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.evaluation import evaluate
from ebbline_sdk.fleet.cells import FleetError, fingerprint, split
from ebbline_sdk.fleet.journal import Journal
from ebbline_sdk.fleet.policies import Choice, Packed
from ebbline_sdk.fleet.ranking import FIGURES, Ranking
from ebbline_sdk.fleet.tasks import run_each
from ebbline_sdk.scenario import Scenario


def evaluate_fleet(
    scenario: "StrPath | Scenario",
    each: Sequence[str],
    policies: Mapping[str, Any] | None = None,
    *,
    ray_address: str | None = None,
    seeds: int | None = None,
    progress: bool = False,
) -> Ranking:
    """`ebbline_sdk.evaluate` for each cell. An interrupted call leaves what it finished to the next."""
    fleet = split(scenario, each)
    choices = {name: Choice(policy) for name, policy in (policies or {"bundled": None}).items()}

    def arguments(name: str) -> tuple[CellScenario, dict[str, Packed], int | None]:
        return fleet.cells[name], {label: choice.of(name) for label, choice in choices.items()}, seeds

    prints = {
        name: fingerprint(cell, seeds, [(label, choice.of(name).digest) for label, choice in choices.items()])
        for name, cell in fleet.cells.items()
    }
    failed: dict[str, str] = {}
    with closing(Journal(_journal_path(prints))) as journal:
        results = {name: entry[1] for name in prints if (entry := journal.get(name))}
        left = {name: partial(arguments, name) for name in prints if name not in results}
        with closing(
            run_each(_judge, left, address=ray_address, done=len(results), progress=progress)
        ) as run:
            for name, result in run:
                if isinstance(result, str):
                    failed[name] = result
                else:
                    journal.put(name, prints[name], result)
                    results[name] = result
    journal.path.unlink(missing_ok=True)

    skipped = dict(sorted((fleet.skipped | failed).items()))
    if not results:
        name, reason = next(iter(skipped.items()), ("", "the columns of --each are empty"))
        raise FleetError(f"none of the {len(skipped):,} cells could be judged; {name!r}: {reason}")
    return Ranking(fleet.name, {name: results[name] for name in prints if name in results}, skipped)


def _judge(cell: CellScenario, policies: dict[str, Packed], seeds: int | None) -> dict[str, Any]:
    comparison = evaluate(cell, {name: packed.unpack() for name, packed in policies.items()}, seeds=seeds)
    results = {
        name: {"role": result.role}
        | {key: comparison.mean(name, key).mean for key in FIGURES if key in result.episodes}
        for name, result in comparison.results.items()
    }
    return {
        "target_bps": cell.target_bps,
        "mean_load_bps": cell.held.mean_bps,
        "episode_s": cell.slots * cell.slot_s,
        "held_out": unheld_digest(cell) is None,
        "uncontrolled": comparison.detail.uncontrolled,
        "results": results,
    }


def _journal_path(prints: Mapping[str, str]) -> Path:
    """In the user's cache, named for the whole run: another run, or other data, never meets it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "ebbline" / f"fleet-{sha256(''.join(prints.values()).encode()).hexdigest()[:32]}.sqlite"
