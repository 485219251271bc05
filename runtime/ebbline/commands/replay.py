"""`ebbline replay`."""

import sys
from pathlib import Path

import click

from ebbline.commands.options import json_option
from ebbline.terminal import plain


@click.command()
@click.argument("record", type=click.Path(path_type=Path))
@click.option(
    "--policy",
    "policies",
    metavar="POLICY",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A file, folder or module:name that was served. May be repeated.",
)
@json_option
def replay(record: Path, policies: tuple[Path, ...], as_json: bool) -> None:
    """Check that a record's decisions come out the same again.

    Each state is decided by the policy that decided it before, so name any of your own. The exit status is 1
    if a decision differs, if a missing policy or damage hides one, or if there is nothing to check.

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
        checked = result.same + result.different
        click.echo(
            f"{result.same:,} of {checked:,} decisions came out the same."
            if checked
            else "Nothing was checked."
        )
        for version, count in result.other_versions.items():
            click.echo(
                f"Another version, Ebbline {plain(version)}, made {count:,} of the record's decisions. Its guards and "
                "bundled policies may differ from these, so only that version can confirm them."
            )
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
    if not result.passed:
        sys.exit(1)
