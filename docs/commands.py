"""Print docs/commands.md from each command's own help. `make reference` runs this."""

from collections.abc import Iterator

import click

from ebbline.cli import main

HEAD = """\
# Command reference

This is what each command prints with `--help`, and `make reference` writes it. A `RATE`, `SIZE` or `TIME` has a unit,
as in `40Mbps`, `30GB` or `30min`. `E` is a ZeroMQ endpoint, `tcp://HOST:PORT` or `ipc://PATH`.
"""


def contexts(context: click.Context) -> Iterator[click.Context]:
    """A command's context, and then those of all the commands under it."""
    yield context
    group = context.command
    if isinstance(group, click.Group):
        for name in group.list_commands(context):
            yield from contexts(click.Context(group.get_command(context, name), context, info_name=name))


if __name__ == "__main__":
    print(HEAD, end="")
    for context in contexts(click.Context(main, info_name="ebbline", terminal_width=110)):
        print(f"\n## {context.command_path}\n\n```text\n{context.get_help()}\n```")
