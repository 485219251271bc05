"""Types for the keys of a scenario or a settings file that hold a number with its unit."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from ebbline.units import parse_duration, parse_rate, parse_size

Size = Annotated[float, BeforeValidator(parse_size), Field(gt=0)]
"""Bytes, written as `7.1 MB`."""
Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
"""Seconds, written as `2 min`."""
Rate = Annotated[float, BeforeValidator(parse_rate), Field(gt=0)]
"""Bits per second, written as `32 Mbit/s`."""
