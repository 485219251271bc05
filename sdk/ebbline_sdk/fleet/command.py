"""What `ebbline evaluate --each` does."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ebbline.files import StrPath
from ebbline_sdk.fleet.evaluation import evaluate_fleet


def evaluate_each(
    scenario: StrPath,
    *,
    each: Sequence[str],
    policies: Mapping[str, Any] | None,
    ray_address: str | None,
    report: StrPath | None,
    as_json: bool,
    seeds: int | None,
) -> None:
    """Judge every cell, print the ranking, and write the report if one is asked for."""
    ranking = evaluate_fleet(
        scenario, each, policies, ray_address=ray_address, seeds=seeds, progress=sys.stderr.isatty()
    )
    click.echo(json.dumps(ranking.to_json(), indent=2) if as_json else str(ranking))
    if report:
        from ebbline_sdk.fleet.charts import fleet_section
        from ebbline_sdk.report import write_report

        write_report(report, "Ebbline report", [fleet_section(ranking)])
        click.echo(f"Wrote {report}", err=True)
