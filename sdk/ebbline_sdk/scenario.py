"""Scenario files: finding one, reading it, and saying what is wrong with it."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from pydantic import ValidationError

from ebbline.checks import shown
from ebbline.faults import fault_lines
from ebbline.files import StrPath
from ebbline.record.files import is_record
from ebbline_sdk.schema import ScenarioError

if TYPE_CHECKING:
    from ebbline_sdk.cell.scenario import CellScenario
    from ebbline_sdk.handset.scenario import HandsetScenario

Scenario: TypeAlias = "CellScenario | HandsetScenario"

BUNDLED = Path(__file__).parent / "scenarios"


def load_scenario(source: "StrPath | Scenario") -> Scenario:
    """The scenario in a TOML file, or the bundled one of that name. A loaded scenario passes through."""
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        if getattr(source, "kind", None) not in ("cell", "handset"):
            raise ScenarioError(f"scenario is {shown(source)}; it must be a file's path or a bundled name")
        return source
    path = _find(Path(source))
    try:
        content = tomllib.loads(_text(path))
    except OSError as error:
        raise ScenarioError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ScenarioError(f"{path} is not UTF-8 text, as TOML must be") from None
    except tomllib.TOMLDecodeError as error:
        raise ScenarioError(f"{path} is not TOML: {error}") from None
    try:
        model = _model(path, content.get("kind"))
        return model.model_validate({"name": path.stem, **content}, context={"folder": path.parent})
    except ValidationError as error:
        raise ScenarioError("\n".join(fault_lines(path, error))) from None


def _of_record(path: Path) -> str:
    from ebbline_sdk.record.starter import record_starter

    if (text := record_starter(path.absolute(), path.parent, {})) is None:
        raise ScenarioError(
            f"{path} holds no upload that has ended; `ebbline init` can add examples to its load"
        )
    return text


def _text(path: Path) -> str:
    """A record, or a device's log, stands for the scenario that `ebbline init` would write around it."""
    if is_record(path):
        return _of_record(path)
    if path.suffix.lower() != ".toml":
        from ebbline_sdk.handset import logbook, starter

        if logbook.is_log(path):
            return starter.around_log(path, path.parent)
    return path.read_text(encoding="utf-8-sig")


def _find(path: Path) -> Path:
    if path.is_file():
        return path
    bundled = {file.stem: file for file in sorted(BUNDLED.glob("*.toml"))}
    if str(path) not in bundled:
        raise ScenarioError(f"{path} is neither a file nor a bundled scenario ({', '.join(bundled)})")
    return bundled[str(path)]


def _model(path: Path, kind: object) -> "type[CellScenario] | type[HandsetScenario]":
    if kind == "cell":
        from ebbline_sdk.cell.scenario import CellScenario

        return CellScenario
    if kind == "handset":
        from ebbline_sdk.handset.scenario import HandsetScenario

        return HandsetScenario
    found = "" if kind is None else f", not {shown(kind)}"
    raise ScenarioError(f'{path}: kind: expected "cell" or "handset"{found}')
