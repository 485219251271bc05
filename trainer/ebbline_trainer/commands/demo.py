"""`ebbline demo`."""

import signal
import sys
from pathlib import Path

import click

from ebbline_trainer.commands.options import folder_option


@click.command()
@folder_option
def demo(output: Path) -> None:
    """Train, serve and judge both policies, beside the shaper.

    The scenarios are bundled and simulated, so it needs no data and no privilege.

    \b
    Examples:
      ebbline demo
      ebbline demo -o first-look
    """
    from ebbline_trainer.demo import run_demo, what_yielding_gives

    # By default SIGTERM ends this process at once, which would leave the server running.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    for comparison in run_demo(output, lambda step: click.echo(step, err=True), progress=sys.stderr.isatty()):
        click.echo(f"{comparison.answer}\n\n{comparison.tables()[0]}\n")
        if comparison.kind == "cell":
            click.echo(f"{what_yielding_gives(comparison)}\n")
    click.echo(f"Charts, planning and the other figures are in {output / 'report.html'}")
