"""One Ray task for each cell. Ray places them, and runs one again if its worker dies."""

from collections.abc import Callable, Generator, Mapping
from itertools import islice
from typing import Any, TypeVar

from tqdm import tqdm

from ebbline.errors import EbblineError
from ebbline_sdk.fleet.cluster import session

_Result = TypeVar("_Result")

_TASKS_PER_CPU = 4  # queued at once: enough that no worker waits, few enough that memory stays flat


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
        done: How many cells an earlier run finished, for the progress bar.
    """
    if not arguments:
        return
    with (
        session(address),
        tqdm(total=done + len(arguments), initial=done, unit="cell", disable=not progress) as bar,
    ):
        import ray

        task = ray.remote(attempt)
        waiting = iter(arguments.items())
        running: dict[Any, str] = {}
        while True:
            room = _TASKS_PER_CPU * max(1, int(ray.cluster_resources().get("CPU", 0))) - len(running)
            running |= {task.remote(work, make()): name for name, make in islice(waiting, max(room, 0))}
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            try:
                result = ray.get(finished)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                result = f"its task failed: {type(cause).__name__}: {str(cause).strip()[:200]}"
            yield running.pop(finished), result
            bar.update()


def attempt(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The work's result, or the message of a refusal, which concerns this cell alone."""
    try:
        return work(*arguments)
    except EbblineError as error:
        return str(error)
