"""The options that the trainer's commands share."""

import click

from ebbline.commands.options import FOLDER

seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**31),
    metavar="N",
    default=0,
    show_default=True,
    help="Seeds the training.",
)

folder_option = click.option(
    "-o",
    "--output",
    type=FOLDER,
    metavar="DIR",
    default="out",
    show_default=True,
    help="Where the report and the trained policies go.",
)
