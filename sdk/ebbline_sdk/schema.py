"""The pieces that every scenario file is made of."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from ebbline.errors import EbblineError
from ebbline.units import parse_duration, parse_rate, parse_size


class ScenarioError(EbblineError):
    """A scenario cannot be read, or cannot be run as asked."""


class Section(BaseModel):
    """A table of a scenario file. A key that it does not know is a mistake, not a comment."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


Size = Annotated[float, BeforeValidator(parse_size), Field(gt=0)]
"""Bytes, written as `7.1 MB`."""
Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
"""Seconds, written as `2 min`."""
Rate = Annotated[float, BeforeValidator(parse_rate), Field(gt=0)]
"""Bits per second, written as `32 Mbit/s`."""
File = Annotated[Path, AfterValidator(_beside_scenario)]
"""A path, counted from the scenario file's own folder."""
