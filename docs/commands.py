"""Print docs/commands.md from each command's own help. `make reference` runs this."""

from collections import defaultdict
from collections.abc import Iterator

import click

from ebbline.cli import main

HEAD = """\
# Command reference

This is what each command prints with `--help`, and `make reference` writes it. Where a command shares many options
with an earlier one, they are only named.
"""

MANY = 3


def contexts(context: click.Context) -> Iterator[click.Context]:
    """A command's context, and then those of all the commands under it."""
    yield context
    group = context.command
    if isinstance(group, click.Group):
        for name in group.list_commands(context):
            yield from contexts(click.Context(group.get_command(context, name), context, info_name=name))


def section(context: click.Context, first_in: dict[tuple[str, str], str]) -> str:
    """`first_in` gives the command in which each line of help first stood, and gains this one's."""
    command, path = context.command, context.command_path
    shared = defaultdict(list)
    for option in command.params:
        if isinstance(option, click.Option) and (line := option.get_help_record(context)):
            shared[first_in.setdefault(line, path)].append(option)
    notes = ""
    for earlier, options in shared.items():
        if earlier != path and len(options) >= MANY:
            command.params = [option for option in command.params if option not in options]
            names = ", ".join(f"`{max(option.opts, key=len)}`" for option in options)
            notes += f"\n\nAs in [`{earlier}`](#{earlier.replace(' ', '-')}): {names}."
    return f"\n## {path}\n\n```text\n{context.get_help()}\n```{notes}"


if __name__ == "__main__":
    print(HEAD, end="")
    first_in = {}
    for each in contexts(click.Context(main, info_name="ebbline", terminal_width=110, help_option_names=[])):
        print(section(each, first_in))
