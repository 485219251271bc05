"""Taking an interface's incoming side, and giving it back.

Run as a program, this is the watchdog: it waits for the shaper to die, and removes the rules if no other
shaper has taken over in `GRACE_S`.
"""

import errno
import os
import socket
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen

from ebbline.shaping import queries, rules
from ebbline.shaping.filters import Chain, Filter
from ebbline.shaping.netlink import KernelError, Netlink, ShapingError
from ebbline.shaping.packets import ANY
from ebbline.shaping.rules import Link
from ebbline.shaping.tap import Tap

GRACE_S = 10.0
"""How long the rules outlive a killed shaper. Meanwhile uploads keep their floors, and still yield."""

PRIORITY = 0xEBB
"""That of the one filter on the interface, by which the shaper knows its own rules."""

_DRAIN_S = 0.5


def find(kernel: Netlink, name: str) -> Link:
    """The interface, if its incoming side is free or holds only what a shaper left."""
    if (link := queries.find_link(kernel, name)) is None:
        names = ", ".join(each for _, each in socket.if_nameindex())
        raise ShapingError(f"there is no interface {name!r}; this host has {names}")
    if kind := queries.ingress_queue(kernel, link):
        priorities = queries.ingress_priorities(kernel, link)
        ours = priorities == {PRIORITY} if priorities else queries.find_link(kernel, ifb_name(name))
        if kind != "ingress" or not ours:
            raise ShapingError(
                f"{name} already has {kind} rules that are not Ebbline's, and they were left alone. "
                f"See them with `tc filter show dev {name} ingress`"
            )
    return link


def is_ours(kernel: Netlink, link: Link) -> bool:
    """Whether the interface is still there, and still sends what it receives through the shaper's queues."""
    return PRIORITY in queries.ingress_priorities(kernel, link)


def ifb_name(name: str) -> str:
    """The name of the device that holds the interface's queues."""
    return _companion("ebb", name)


def tap_name(name: str) -> str:
    return _companion("ebt", name)


def diversion(link: Link) -> Chain:
    return Chain(link, PRIORITY, ANY, ingress=True)


def lock(name: str) -> Tap:
    """The interface's tap, which only one process can have. A watchdog or a dying shaper may hold it a moment."""
    until_s = time.monotonic() + 2 * _DRAIN_S
    while True:
        try:
            return Tap(tap_name(name))
        except KernelError as error:
            if error.number != errno.EBUSY or time.monotonic() > until_s:
                raise
        time.sleep(0.05)


@contextmanager
def taken(kernel: Netlink, link: Link) -> Iterator[tuple[Link, Link]]:
    """Gives the holder of the `lock` a new IFB device, and the tap's link. What it then sets ends with this."""
    release(kernel, link.name)
    command = [sys.executable, "-P", "-m", __name__, link.name]  # -P: import nothing from the working folder
    with ExitStack() as cleanup:
        watchdog = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
        cleanup.enter_context(watchdog)
        cleanup.callback(watchdog.kill)
        cleanup.callback(release, kernel, link.name)
        ifb, tap = ifb_name(link.name), tap_name(link.name)
        kernel.send([rules.add_ifb(ifb), rules.link_up(ifb), rules.link_up(tap)])
        yield find(kernel, ifb), find(kernel, tap)


def release(kernel: Netlink, name: str) -> None:
    """Remove a shaper's rules, and no others. Packets that wait are let through first."""
    link, ifb = queries.find_link(kernel, name), queries.find_link(kernel, ifb_name(name))
    if link and queries.ingress_queue(kernel, link) == "ingress":
        priorities = queries.ingress_priorities(kernel, link)
        if priorities == {PRIORITY} or (ifb and not priorities):
            kernel.send([rules.delete_ingress(link)])
        elif PRIORITY in priorities:
            kernel.send([Filter(diversion(link)).delete()])
    if ifb:  # only now: a filter that leads to a missing device drops every packet
        _drain(kernel, ifb)
        kernel.send([rules.delete_link(ifb.name)])


def _drain(kernel: Netlink, ifb: Link) -> None:
    """Lift every class's limit, and wait a moment for their packets to go."""
    free = rules.UNLIMITED_BPS
    kernel.send(rules.set_class(ifb, number, 0, free, free) for number in queries.all_counters(kernel, ifb))
    until_s = time.monotonic() + _DRAIN_S
    while time.monotonic() < until_s and any(c.waiting for c in queries.all_counters(kernel, ifb).values()):
        time.sleep(0.02)


def _companion(prefix: str, name: str) -> str:
    """An interface's name has at most 15 bytes."""
    encoded = os.fsencode(name)
    return f"{prefix}-{name}" if len(encoded) <= 11 else f"{prefix}-{zlib.crc32(encoded):08x}"


if __name__ == "__main__":
    sys.stdin.read()
    time.sleep(GRACE_S)
    with suppress(KernelError), closing(Tap(tap_name(sys.argv[1]))):
        release(Netlink(), sys.argv[1])
