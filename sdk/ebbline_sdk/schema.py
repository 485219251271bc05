"""The pieces that every scenario file is made of."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from ebbline.errors import EbblineError


class ScenarioError(EbblineError):
    """A scenario cannot be read, or cannot be run as asked."""


class Section(BaseModel):
    """A table of a scenario file. A key that it does not know is a mistake, not a comment."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


File = Annotated[Path, AfterValidator(_beside_scenario)]
"""A path, counted from the scenario file's own folder."""
