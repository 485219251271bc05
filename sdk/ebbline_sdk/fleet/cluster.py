"""Tasks on a user's Ray cluster. Ray places them, and runs one again if its worker dies.

Ebbline joins a cluster and never starts one: no option keeps a head from probing clouds' metadata services.
"""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from ipaddress import ip_address
from itertools import islice
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from ebbline.checks import shown
from ebbline_sdk.fleet.cells import FleetError
from ebbline_sdk.fleet.workers import Task

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, this holds on any system
_CONNECT_TIMEOUT_S = 5.0
_TASKS_PER_CPU = 4  # queued at once: enough that no worker waits, few enough that memory stays flat


def run_on_cluster(tasks: Iterator[tuple[str, Task]], address: str) -> Generator[tuple[str, Any], None, None]:
    """Each task's name with its result or its exception, in the order of finishing."""
    with session(address):
        import ray

        remote: Any = ray.remote(lambda task: task())
        running: dict[Any, str] = {}
        while True:
            room = _TASKS_PER_CPU * max(1, int(ray.cluster_resources().get("CPU", 0))) - len(running)
            running |= {remote.remote(task): name for name, task in islice(tasks, max(room, 0))}
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            try:
                result = ray.get(finished)
            except ray.exceptions.RayError as error:
                result = getattr(error, "cause", error)
            yield running.pop(finished), result


@contextmanager
def environment(address: str | None) -> Iterator[None]:
    """What Ray reads as it is first imported, so whatever may import it runs in here.

    Left to itself, Ray listens on the address that leads to a public DNS server.
    """
    is_local = address is None or ip_address(_reachable(address)).is_loopback
    with patch.dict(os.environ, _QUIET | _ON_LOOPBACK if is_local else _QUIET):
        yield


@contextmanager
def session(address: str) -> Iterator[None]:
    """The cluster at `address`, for as long as the block runs."""
    # Ray prints on standard output that a worker died.
    with environment(address), redirect_stdout(sys.stderr), ExitStack() as stack:
        import ray

        if ray.is_initialized():
            raise FleetError("Ray is running in this process already; shut it down, and give its address")
        if threading.current_thread() is threading.main_thread():  # Ray replaces the handler for good
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (AttributeError, OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise FleetError(f"cannot join Ray at {address}: {str(error).strip()[:300]}") from None
        yield


def _reachable(address: str) -> str:
    """The IP address that answers at `HOST:PORT`. Ray itself would keep trying a dead one for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port or parts.path:
            raise ValueError
        with socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S) as probe:
            return str(probe.getpeername()[0])
    except ValueError:
        raise FleetError(f"--ray takes the HOST:PORT of a cluster's head, not {shown(address)}") from None
    except OSError as error:
        raise FleetError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None
