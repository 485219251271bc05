"""`ebbline replay`."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("record", type=click.Path(path_type=Path))
@click.option(
    "--policy",
    "policies",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A policy file that was served, or a folder of them. Rules and the bundled policies need none.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
def replay(record: Path, policies: tuple[Path, ...], as_json: bool) -> None:
    """Check that a record's decisions come out the same again.

    Each state is decided by the policy that decided it before. The exit status is 1 if a decision differs,
    or if a policy is missing.

    \b
    Examples:
      ebbline replay site.rec
      ebbline replay site.rec --policy cell.onnx --policy old-policies/
    """
    import dataclasses
    import json

    from ebbline.record import replay as replaying
    from ebbline.record.files import record_bytes

    with click.progressbar(
        length=record_bytes(record), file=sys.stderr, hidden=not sys.stderr.isatty(), update_min_steps=2**18
    ) as bar:
        result = replaying.replay(record, policies, bar.update)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result), indent=2))
    else:
        click.echo(f"{result.same:,} of {result.same + result.different:,} decisions came out the same.")
        if result.first_difference:
            click.echo(f"The first that differs: {json.dumps(result.first_difference)}")
        for digest, count in result.missing_policies.items():
            click.echo(
                f"{count:,} more were made by the policy {digest[:16]!r}; give its file with --policy."
            )
        if result.without_history:
            click.echo(f"{result.without_history:,} more were left out: the record lacks their history.")
        if result.torn:
            click.echo(f"{result.torn:,} torn or damaged stretches of the file were skipped.")
    if result.different or result.missing_policies:
        sys.exit(1)
