"""Several hosts on one Linux machine: network namespaces, joined by veth pairs. It needs root and iproute2."""

import ctypes
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from ebbline.errors import EbblineError

_serial = count()


class Host:
    """One namespace. It ends with its `Network`, and so does every process started in it."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.name = f"ebbline-{os.getpid()}-{next(_serial)}"
        self._cleanup = cleanup
        _run("ip", "netns", "add", self.name)
        cleanup.callback(_run, "ip", "netns", "delete", self.name)
        self.run("ip link set lo up")

    def run(self, *lines: str) -> str:
        """Run shell commands in turn, and return what they printed."""
        return _run("ip", "netns", "exec", self.name, "sh", "-ec", "\n".join(lines))

    def start(self, *command: object, **options: Any) -> "subprocess.Popen[Any]":
        """Start a program, with the options of `subprocess.Popen`."""
        words = ["ip", "netns", "exec", self.name, *map(str, command)]
        process = self._cleanup.enter_context(subprocess.Popen(words, start_new_session=True, **options))
        self._cleanup.callback(_end, process)
        return process

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Put this thread in the namespace for a while. A socket made meanwhile stays there."""
        with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", self.name).open() as there:
            _enter(there.fileno())
            try:
                yield
            finally:
                _enter(home.fileno())


class Network(ExitStack):
    """Makes hosts and links, and removes them all when it closes. No link leads to the machine's own network."""

    def host(self) -> Host:
        return Host(self)

    def link(self, one: Host, its_addresses: str, other: Host, other_addresses: str) -> str:
        """Join two hosts, and return the name of the interface, which is the same in both.

        Addresses have their prefix lengths, and spaces between them: `10.0.0.1/24 fd00::1/64`.
        """
        name = f"v{os.getpid()}-{next(_serial)}"
        one.run(f"ip link add {name} type veth peer name {name} netns {other.name}")
        for host, addresses in ((one, its_addresses), (other, other_addresses)):
            host.run(
                f"echo 0 > /proc/sys/net/ipv6/conf/{name}/accept_dad",  # or IPv6 takes two seconds to start
                *(f"ip address add {address} dev {name}" for address in addresses.split()),
                f"ip link set {name} gso_max_segs 1 up",  # packets of 64 kB would distort a slow link
            )
        return name


@cache
def available() -> bool:
    """Whether this process can make namespaces."""
    if not (shutil.which("ip") and shutil.which("tc")):
        return False
    try:
        with Network() as network:
            network.host()
    except EbblineError:
        return False
    return True


def _run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise EbblineError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout


def _end(process: "subprocess.Popen[Any]") -> None:
    """Ask the process's group to end, and then insist."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)


def _enter(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0):
        raise OSError(ctypes.get_errno(), "cannot enter the namespace")
