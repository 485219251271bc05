"""`ebbline inspect`."""

import json
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from ebbline.commands.options import json_option
from ebbline.errors import PolicyError
from ebbline.files import BUNDLED, policy_kind, read_policy
from ebbline.terminal import printable

_BUNDLED = {"cell": "cell.onnx", "handset": "handset.msgpack"}
_FIRST = ("kind", "method", "scenario", "seed", "verdict", "scores")


@click.command()
@click.argument("file")
@json_option
def inspect(file: str, as_json: bool) -> None:
    """Show a policy's kind, its training and its scores.

    FILE is checked as a server would check it. `cell` and `handset` name the bundled policies. Scores are
    costs on validation data, so lower is better. The JSON adds the learning curves.

    \b
    Examples:
      ebbline inspect cell.onnx
      ebbline inspect handset --json
    """
    data = read_policy(BUNDLED / _BUNDLED[file] if file in _BUNDLED and not Path(file).is_file() else file)
    info = _info(data, file)
    if as_json:
        click.echo(json.dumps(json.loads(json.dumps(info), parse_constant=lambda _: None), indent=2))
        return
    shown = {key: info[key] for key in (*_FIRST, *info) if key in info and key != "curves"}
    lines = list(_lines(shown, ""))
    width = max(len(label) for label, _ in lines)
    for label, text in lines:
        click.echo(printable(f"{label:<{width}}  {text}".rstrip()))


def _info(data: bytes, name: str) -> dict[str, Any]:
    if (kind := policy_kind(data)) is None:
        raise PolicyError(f"{name} is not a policy; `ebbline train` makes an .onnx or a .msgpack file")
    policy = import_module(f"ebbline.{kind}.policy").parse_policy(data, name)
    return {**policy.info, "sha256": policy.sha256, "size_bytes": len(data)}


def _lines(table: dict[str, Any], indent: str) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if key in ("landmarks", "outline"):  # they tell a trace again, and are not for people
            continue
        if isinstance(value, dict):
            yield f"{indent}{key}", ""
            yield from _lines(value, f"{indent}  ")
        else:
            yield f"{indent}{key}", _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
    return str(value)
