"""One task for each cell, on this machine's `workers` or on a Ray `cluster`."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from tqdm import tqdm

from ebbline.errors import EbblineError
from ebbline_sdk.fleet.cluster import run_on_cluster
from ebbline_sdk.fleet.workers import run_here

_Result = TypeVar("_Result")


def run_each(
    work: Callable[..., _Result],
    arguments: Mapping[str, Callable[[], tuple[Any, ...]]],
    *,
    address: str | None,
    done: int,
    progress: bool,
) -> Generator[tuple[str, _Result | str], None, None]:
    """Each cell's name with `work(*arguments[name]())`, or with why that failed, in the order of finishing.

    Args:
        address: A Ray cluster's head, or None for this machine.
        done: How many cells an earlier run finished, for the progress bar.
    """
    if not arguments:
        return
    tasks = ((name, partial(attempt, work, make())) for name, make in arguments.items())
    with (
        closing(run_here(tasks) if address is None else run_on_cluster(tasks, address)) as results,
        tqdm(total=done + len(arguments), initial=done, unit="cell", disable=not progress) as bar,
    ):
        for name, result in results:
            if isinstance(result, BaseException):
                result = f"its task failed: {type(result).__name__}: {str(result).strip()[:200]}"
            yield name, result
            bar.update()


def attempt(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The work's result, or the message of a refusal, which concerns this cell alone."""
    try:
        return work(*arguments)
    except EbblineError as error:
        return str(error)
