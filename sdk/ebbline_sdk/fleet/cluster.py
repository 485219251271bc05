"""Ray, kept private: a local one listens on loopback alone, and asks nothing of any other host."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from ipaddress import ip_address
from unittest.mock import patch
from urllib.parse import urlsplit

from ebbline.checks import shown
from ebbline_sdk.fleet.cells import FleetError

NO_ACCELERATORS = {"TPU": 0}
"""Ray asks a cloud's metadata service about any TPU that it finds, unless it is told that there is none."""

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
_LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, 0 keeps Ray on loopback on any system
_OBJECT_STORE_BYTES = 256 * 2**20  # a few cells' traces at a time; the default reserves a third of memory
_CONNECT_TIMEOUT_S = 5.0


@contextmanager
def on_loopback() -> Iterator[None]:
    """Whatever Ray starts meanwhile binds to loopback, and has no API server.

    Ray otherwise finds its own address by way of a public DNS server's. And its API server starts even
    with no dashboard, and probes three clouds' metadata services even with usage statistics off. No option
    stops that.
    """
    with patch.dict(os.environ, {**_QUIET, _LOOPBACK: "0"}):
        from ray._private import node, ray_constants

        with (
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            patch.object(node.Node, "start_api_server"),
        ):
            yield


@contextmanager
def session(address: str | None) -> Iterator[None]:
    """Ray for as long as the block runs: the cluster at `address`, or else a new one on this machine."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _QUIET))
        stack.enter_context(redirect_stdout(sys.stderr))  # where Ray prints that a worker died
        if address is None or ip_address(_reachable(address)).is_loopback:
            stack.enter_context(on_loopback())
        import ray

        if ray.is_initialized():
            raise FleetError("Ray is running in this process already; shut it down, and give its address")
        if threading.current_thread() is threading.main_thread():  # Ray replaces the handler for good
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown)
        try:
            if address is None:
                # Whoever reaches Ray's ports can run code, and this machine may have other users.
                os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
                ray.init(
                    "local",
                    num_gpus=0,
                    resources=dict(NO_ACCELERATORS),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            else:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            doing = "start Ray" if address is None else f"join Ray at {address}"
            raise FleetError(f"cannot {doing}: {str(error).strip()[:300]}") from None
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
