"""`ebbline evaluate`."""

import json
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ebbline.commands.options import json_option, key_options
from ebbline_sdk.commands.fleet import check_fleet, fleet_options
from ebbline_sdk.commands.output import output_options, write

if TYPE_CHECKING:
    from ebbline_sdk.comparison import Comparison
    from ebbline_sdk.fleet.ranking import Ranking
    from ebbline_sdk.report import Section

_PATIENCE_S = 5.0
"""A simulation can wait for a busy server: no slot passes meanwhile."""


@click.command()
@click.argument("scenario")
@click.option(
    "--policy",
    "sources",
    metavar="POLICY",
    multiple=True,
    help="A policy file, your own module:name, bundled, or a cell's rule: seasonal, laxity, mdop or none. "
    "May be repeated.  [default: bundled]",
)
@click.option("--endpoint", metavar="ENDPOINT", help="Judge the server that listens here.")
@key_options
@click.option(
    "--seeds",
    type=click.IntRange(1),
    metavar="N",
    help="How many random draws to run. More give narrower intervals.",
)
@click.option(
    "--seed", type=click.IntRange(0), metavar="N", default=0, show_default=True, help="Chooses the draws."
)
@click.option("--no-guard", is_flag=True, help="Switch off the guards of policy files and rules.")
@click.option(
    "--planning/--no-planning",
    default=None,
    help="Search for the lowest target that a cell could keep.  [default: where it is quick]",
)
@fleet_options
@output_options("--report")
@json_option
def evaluate(
    scenario: str,
    sources: tuple[str, ...],
    endpoint: str | None,
    key_file: Path | None,
    server_key: Path | None,
    seeds: int | None,
    seed: int,
    no_guard: bool,
    planning: bool | None,
    each: tuple[str, ...],
    ray_address: str | None,
    as_json: bool,
    **outputs: Any,
) -> None:
    """Simulate policies, and compare them with simple rules.

    SCENARIO is a TOML file, or the name of a bundled one, such as demo-cell or demo-handset.

    \b
    Examples:
      ebbline evaluate demo-cell -o report.html
      ebbline evaluate site.toml --policy cell.onnx --policy bundled --seeds 50
      ebbline evaluate site.toml --policy my_module:MyRule --json
      ebbline evaluate fleet.toml --each cell -o fleet.html
    """
    check_fleet(each, ray_address)
    if each and (endpoint is not None or planning):
        raise click.UsageError("--each does not go with --endpoint or --planning")
    named = sources or (() if endpoint is not None else ("bundled",))
    policies: dict[str, Any] = {source: source for source in named}
    options: dict[str, Any] = {"seeds": seeds, "seed": seed, "guard": not no_guard}
    options["progress"] = sys.stderr.isatty()

    found: Comparison | Ranking
    results = sys.stdout
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # a user's policy may print
        if endpoint is not None:
            from ebbline import Client

            client = Client(
                endpoint, timeout_s=_PATIENCE_S, key_file=key_file, server_key=server_key, fallback=False
            )
            policies[endpoint] = stack.enter_context(client)
        if each:
            from ebbline_sdk.fleet.evaluation import evaluate_fleet

            found = evaluate_fleet(scenario, each, policies, ray_address=ray_address, **options)
        else:
            from ebbline_sdk import evaluation

            found = evaluation.evaluate(scenario, policies, planning=planning, **options)
        click.echo(json.dumps(found.to_json(), indent=2) if as_json else str(found), results)
        write(lambda: [_section(found)], **outputs)  # a handset's charts ask the client again


def _section(found: "Comparison | Ranking") -> "Section":
    from ebbline_sdk.fleet.charts import fleet_section
    from ebbline_sdk.fleet.ranking import Ranking
    from ebbline_sdk.report import section_of

    return fleet_section(found) if isinstance(found, Ranking) else section_of(found)
