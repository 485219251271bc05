"""Option types for quantities that are written with their unit."""

from collections.abc import Callable

import click

from ebbline.errors import UnitError
from ebbline.units import parse_duration, parse_rate, parse_size


def _quantity(name: str, parse: Callable[[object], float]) -> Callable[[object], float]:
    def convert(text: object) -> float:
        try:
            return text if isinstance(text, float) else parse(text)
        except UnitError as error:
            raise click.BadParameter(str(error)) from None

    convert.__name__ = name  # click shows it in the help
    return convert


DURATION = _quantity("time", parse_duration)
RATE = _quantity("rate", parse_rate)
SIZE = _quantity("size", parse_size)
