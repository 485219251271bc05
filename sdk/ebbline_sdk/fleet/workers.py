"""Worker processes on this machine. They talk through pipes, so nothing listens on any port."""

import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from threading import RLock
from typing import Any, NamedTuple

import loky
from tqdm import tqdm

Task = Callable[[], Any]

RETRIES = 3
"""How often a task is run again after its worker has died, as on Ray."""

_IDLE_S = 30  # after which a worker ends, so that none outlives a command that was killed


class _Running(NamedTuple):
    name: str
    task: Task
    worker: Any
    deaths: int


def run_here(tasks: Iterator[tuple[str, Task]]) -> Generator[tuple[str, Any], None, None]:
    """Each task's name with its result or its exception, in the order of finishing.

    A death breaks a whole pool, so each worker is a pool of one, and takes no other's task with it.
    """
    running: dict[Future[Any], _Running] = {}
    idle = [_worker() for _ in range(loky.cpu_count())]

    def start(name: str, task: Task, deaths: int = 0) -> None:
        future = idle[-1].submit(task)
        running[future] = _Running(name, task, idle.pop(), deaths)

    try:
        while True:
            while idle and (following := next(tasks, None)):
                start(*following)
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                name, task, worker, deaths = running.pop(future)
                died = isinstance(future.exception(), BrokenExecutor)
                idle.append(_worker() if died else worker)
                if died and deaths < RETRIES:
                    start(name, task, deaths + 1)
                else:
                    yield name, future.exception() or future.result()
    finally:
        for worker in (*idle, *(each.worker for each in running.values())):
            worker.shutdown(kill_workers=True)


def _worker() -> Any:
    """It starts with its first task."""
    return loky.ProcessPoolExecutor(1, timeout=_IDLE_S, initializer=_prepare, env={"OMP_NUM_THREADS": "1"})


def _prepare() -> None:
    os.dup2(2, 1)  # what a user's policy prints goes to standard error
    tqdm.set_lock(RLock())  # its own lock is a semaphore, which a worker that is killed leaks with a warning
