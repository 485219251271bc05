"""Ray, kept private: a local one listens on loopback alone, and asks nothing of any other host."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from ipaddress import ip_address
from unittest.mock import patch
from urllib.parse import urlsplit

from ebbline.checks import shown
from ebbline_sdk.fleet.cells import FleetError

NO_ACCELERATORS = {"TPU": 0}
"""Ray asks a cloud's metadata service about any TPU that it finds, unless it is told that there is none."""

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
_CLUSTERS = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, 0 keeps Ray on loopback on any system
_OBJECT_STORE_BYTES = 256 * 2**20  # a few cells' traces at a time; the default reserves a third of memory
_CONNECT_TIMEOUT_S = 5.0


@contextmanager
def environment(address: str | None) -> Iterator[None]:
    """What Ray reads as it is first imported, so whatever may import it runs in here.

    Left to itself, Ray listens on the address that leads to a public DNS server.
    """
    is_local = address is None or ip_address(_reachable(address)).is_loopback
    with patch.dict(os.environ, _QUIET | {_CLUSTERS: "0"} if is_local else _QUIET):
        yield


def without_api_server() -> AbstractContextManager[object]:
    """Ray starts its API server even with no dashboard, and it probes three clouds' metadata services even
    with usage statistics off. No option stops either, so this is the one place that reaches into Ray.
    """
    return patch("ray._private.node.Node.start_api_server")


@contextmanager
def session(address: str | None) -> Iterator[None]:
    """Ray for as long as the block runs: the cluster at `address`, or else a new one on this machine."""
    # Ray prints on standard output that a worker died.
    with environment(address), redirect_stdout(sys.stderr), ExitStack() as stack:
        import ray

        if ray.is_initialized():
            raise FleetError("Ray is running in this process already; shut it down, and give its address")
        if threading.current_thread() is threading.main_thread():  # Ray replaces the handler for good
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown)
        try:
            if address is None:
                _start()
            else:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (AttributeError, OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            doing = "start Ray" if address is None else f"join Ray at {address}"
            raise FleetError(f"cannot {doing}: {str(error).strip()[:300]}") from None
        yield


def _start() -> None:
    import ray

    if not ip_address(ray.util.get_node_ip_address()).is_loopback:  # type: ignore[no-untyped-call]
        raise FleetError(
            f"Ray was imported already, and would listen beyond loopback; set {_CLUSTERS}=0 first"
        )
    # Whoever reaches Ray's ports can run code, and this machine may have other users.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    with without_api_server():
        ray.init(
            "local",
            num_gpus=0,
            resources=dict(NO_ACCELERATORS),
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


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
