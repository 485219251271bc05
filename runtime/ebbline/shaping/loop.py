"""The shaper's process: one thread that keeps the slots, and answers the tap, HTTP and ZeroMQ in between."""

import asyncio
import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from ipaddress import ip_network
from typing import Any, NamedTuple

from ebbline.server.server import Server
from ebbline.shaping import interface, queries, rules
from ebbline.shaping.api import Api
from ebbline.shaping.journal import Journal, journal_path
from ebbline.shaping.layout import Layout, Store
from ebbline.shaping.listener import Listener, listening_socket, parse_listen
from ebbline.shaping.netlink import Netlink
from ebbline.shaping.open5gs import Open5gs
from ebbline.shaping.reports import Reports
from ebbline.shaping.shaper import Shaper
from ebbline.shaping.tap import Tap
from ebbline.shaping.tree import TICK_S, Tree
from ebbline.urls import Url


class Setup(NamedTuple):
    interface: str
    layout: Layout
    slot_s: float
    listen: str | None
    token: bytes | None
    state: str | None
    open5gs: Mapping[str, Url]


def commands(setup: Setup, endpoint: str) -> list[str]:
    """What `run` sets before any upload comes, as iproute2 commands. This changes nothing, and needs no privilege."""
    with closing(Netlink()) as kernel:
        link = interface.find(kernel, setup.interface)
        ifb, tap = rules.Link(interface.ifb_name(link.name), 0), rules.Link(interface.tap_name(link.name), 0)
        port = parse_listen(setup.listen)[1] if setup.listen else 0
        tree = Tree(kernel, setup.layout, link, ifb, tap, _own_ports(kernel, port, endpoint))
    links = [rules.add_ifb(ifb.name), rules.link_up(ifb.name), rules.link_up(tap.name)]
    return [f"ip tuntap add {tap.name} mode tun", *(each.command for each in links + tree.requests)]


def run(setup: Setup, server: Server) -> None:
    """Shape until the server is stopped. However this ends, the rules are removed."""
    with ExitStack() as cleanup:
        kernel = cleanup.enter_context(closing(Netlink()))
        link = interface.find(kernel, setup.interface)
        tap = cleanup.enter_context(closing(interface.lock(link.name)))
        door = cleanup.enter_context(listening_socket(setup.listen)) if setup.listen else None
        journal = cleanup.enter_context(closing(Journal(journal_path(link.name, setup.state))))
        ifb, tap_link = cleanup.enter_context(interface.taken(kernel, link))
        port = door.getsockname()[1] if door else 0
        tree = Tree(kernel, setup.layout, link, ifb, tap_link, _own_ports(kernel, port, server.endpoint))
        tree.flush()
        shaper = Shaper(setup.layout, tree, server.site, journal, setup.slot_s, server.logger)
        server.site.keeper = Reports(shaper)
        core = None
        if setup.open5gs:
            trackers = [url for name, url in setup.open5gs.items() if name != "smf"]
            core = Open5gs(setup.open5gs["smf"], trackers, setup.layout.cells, server.logger)
            cleanup.callback(core.close)
        time.sleep(TICK_S)  # for a first measure of the load
        shaper.step()  # now, since the first plan loads the policy
        server.logger.info("shaping", interface=link.name, port=port or None, resumed=len(shaper.uploads))
        asyncio.run(_keep(shaper, tap, server, door, Api(shaper, setup.token), core))


async def _keep(
    shaper: Shaper,
    tap: Tap,
    server: Server,
    door: socket.socket | None,
    api: Api,
    core: Open5gs | None,
) -> None:
    """A fault in any part ends them all, since the kernel may then not hold what the shaper thinks."""
    loop, failures = asyncio.get_running_loop(), []
    requested = asyncio.Event()

    async def answer_wire() -> None:
        while await requested.wait():
            if not server.step():  # its descriptor wakes only once for all that has come
                requested.clear()
            await asyncio.sleep(0)

    def on_failure(_: object, context: dict[str, Any]) -> None:
        # With a socket, it says only that a caller could not be accepted.
        if "socket" not in context and "exception" in context:
            failures.append(context["exception"])

    loop.set_exception_handler(on_failure)
    loop.add_reader(tap, lambda: shaper.notice(tap.read()))
    loop.add_reader(server, requested.set)
    wire = asyncio.create_task(answer_wire())
    if door:
        await asyncio.start_server(Listener(api.answer, server.logger).serve, sock=door)
        door.listen(1024)  # asyncio takes one number for the kernel's queue and for its own batch
    slot_at_s, places = loop.time() + shaper.slot_s, None
    while not (server.stopping or failures or wire.done()):
        await asyncio.sleep(min(TICK_S, slot_at_s - loop.time()))
        shaper.tick()
        if loop.time() >= slot_at_s:
            if core and core.places is not places:
                shaper.locate(places := core.places)
            shaper.step()
            requested.set()  # the server then tells its record and metrics
            slot_at_s = max(slot_at_s + shaper.slot_s, loop.time() + shaper.slot_s / 2)
    if wire.done():
        wire.result()
    if failures:
        raise failures[0]


def _own_ports(kernel: Netlink, listen_port: int, endpoint: str) -> list[Store]:
    """Where the shaper itself listens. Declarations must not be held, even if this host is also a store."""
    ports = [listen_port]
    if endpoint.startswith("tcp://") and (port := endpoint.rpartition(":")[2]).isdigit():
        ports.append(int(port))
    return [
        Store(ip_network(address), port)
        for address in queries.own_addresses(kernel)
        for port in ports
        if port
    ]
