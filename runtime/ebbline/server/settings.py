"""The TOML file of `ebbline serve`. Its keys are the options' names."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ebbline.faults import fault_lines
from ebbline.server.watch import is_path
from ebbline.units import parse_size
from ebbline.wire.errors import SetupError

_POLICIES = ("cell_policy", "handset_policy", "shadow")
_PATHS = (*_POLICIES, "keys", "record", "state")


class Settings(BaseModel):
    """A command that embeds a server adds its own keys in a subclass."""

    model_config = ConfigDict(extra="forbid", strict=True)

    bind: str | None = None
    cell_policy: str | None = None
    handset_policy: str | None = None
    keys: str | None = None
    subscribe: str | None = None
    publish: str | None = None
    shadow: str | None = None
    record: str | None = None
    record_limit: Annotated[float, BeforeValidator(parse_size)] | None = None
    state: str | None = None
    metrics_port: int | None = Field(None, ge=0, le=65535)
    log_level: Literal["info", "warning", "error"] | None = None


def read_settings(path: Path, model: type[Settings] = Settings) -> dict[str, Any]:
    """The settings that the file gives. A path in it starts from the file's own folder."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        settings = model.model_validate({key.replace("-", "_"): value for key, value in table.items()})
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        raise SetupError("\n".join(fault_lines(path, error))) from None
    except ValueError as error:
        raise SetupError(f"{path} is not TOML in UTF-8: {error}") from None
    given = settings.model_dump(exclude_none=True)
    for key in _PATHS:
        if key in given and (key not in _POLICIES or is_path(given[key])):
            given[key] = str(path.absolute().parent / given[key])
    return given
