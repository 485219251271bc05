"""A gateway's interfaces: whether each is up, as the kernel says, and metered, as NetworkManager does."""

import asyncio
import fcntl
import os
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jeepney import DBusAddress, DBusErrorResponse, MessageFlag, Properties, new_method_call
from jeepney.auth import AuthenticationError
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from ebbline.errors import EbblineError
from ebbline.log import Logger
from ebbline.terminal import plain
from ebbline.uploading.gate import wait_for
from ebbline.uploading.spool.steering import Speed

RECHECK_S = 10.0
"""How often to ask NetworkManager while the kernel has no news."""

FAILING_S = 2.0
"""A link on which the store cannot be reached for this long counts as down."""

BLOCKED_S = 15.0, 120.0
"""It stays so for as long as it has been failing, within these bounds. Each try at it may cost cellular a part."""

_MANAGER = "org.freedesktop.NetworkManager"
_YES, _NO, _GUESSED_YES = 1, 2, 3  # NMMetered
_SIOCGIFFLAGS, _SIOCGIFADDR, _IFF_RUNNING = 0x8913, 0x8915, 0x40
_LINKS_AND_ADDRESSES = 0x1 | 0x10 | 0x100  # RTMGRP_LINK, RTMGRP_IPV4_IFADDR and RTMGRP_IPV6_IFADDR


@dataclass(eq=False)
class Link:
    """One interface. Its `speed` is measured anew each time that it comes up."""

    name: str
    cellular: bool
    metered: bool = True
    up: bool = False
    speed: Speed = field(default_factory=Speed)
    _failing_s: float = 0.0
    _blocked_until_s: float = 0.0

    @property
    def usable(self) -> bool:
        return self.up and time.monotonic() >= self._blocked_until_s

    @property
    def bps(self) -> float | None:
        """As the agent takes it: 0 if it is down, and None if it has not been measured."""
        return self.speed.bps if self.usable else 0.0

    def set_up(self, up: bool) -> None:
        self.up, self.speed, self._failing_s, self._blocked_until_s = up, Speed(), 0.0, 0.0

    def led_nowhere(self) -> None:
        """Hear that a try never reached the store."""
        now_s = time.monotonic()
        if now_s - max(self._failing_s, self._blocked_until_s) > BLOCKED_S[0]:
            self._failing_s = now_s
        elif (failed_s := now_s - self._failing_s) > FAILING_S:
            self._blocked_until_s = now_s + min(max(failed_s, BLOCKED_S[0]), BLOCKED_S[1])


def named_link(name: str, *, cellular: bool) -> Link:
    if sys.platform != "linux":
        raise EbblineError("--cellular and --wifi need Linux")
    if name not in (names := [there for _, there in socket.if_nameindex()]):
        raise EbblineError(
            f"there is no interface named {plain(name)}; there are {plain(', '.join(names), 200)}"
        )
    return Link(name, cellular, metered=_is_metered(name, cellular), up=_is_up(name))


async def watch(links: list[Link], changed: Callable[[], None], logger: Logger) -> None:
    """Keep `links` up to date, until cancelled."""
    news, loop = asyncio.Event(), asyncio.get_running_loop()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.bind((0, _LINKS_AND_ADDRESSES))
        kernel.setblocking(False)

        def hear() -> None:
            """Any message is only a cue to look again, so one that is lost does no harm."""
            with suppress(OSError):
                kernel.recv(2**16)
            for link in links:
                if link.up and not _is_up(link.name):
                    link.set_up(False)
                    logger.info("link_down", interface=link.name)
                    changed()
            news.set()

        loop.add_reader(kernel, hear)
        try:
            while True:
                hear()  # a link may have gone before there was a socket to say so
                news.clear()
                for link in links:
                    if _is_up(link.name):  # it is used only once its price is known
                        link.metered = await asyncio.to_thread(_is_metered, link.name, link.cellular)
                        if not link.up and _is_up(link.name):
                            link.set_up(True)
                            logger.info("link_up", interface=link.name, metered=link.metered)
                changed()
                if not news.is_set():
                    await wait_for(news, RECHECK_S)
        finally:
            loop.remove_reader(kernel)


def _is_up(name: str) -> bool:
    """Whether it has a carrier, and an address that reaches beyond the link."""
    request = struct.pack("16s24x", os.fsencode(name))
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        (flags,) = struct.unpack_from("H", fcntl.ioctl(probe, _SIOCGIFFLAGS, request), 16)
        if not flags & _IFF_RUNNING:
            return False
        with suppress(OSError):
            fcntl.ioctl(probe, _SIOCGIFADDR, request)
            return True
        addresses = map(str.split, Path("/proc/net/if_inet6").read_text().splitlines())
        return any(scope == "00" and there == name for *_, scope, _, there in addresses)
    return False


def _is_metered(name: str, cellular: bool) -> bool:
    """Only a plain no makes cellular free: a modem that looks like Ethernet is guessed to be unmetered."""
    flag = _metered_flag(name)
    return flag != _NO if cellular else flag in (_YES, _GUESSED_YES)


def _metered_flag(name: str) -> int | None:
    manager = DBusAddress("/org/freedesktop/NetworkManager", _MANAGER, _MANAGER)
    unasked = (OSError, ValueError, RuntimeError, AuthenticationError, DBusErrorResponse)
    with suppress(*unasked), open_dbus_connection("SYSTEM") as bus:
        question = new_method_call(manager, "GetDeviceByIpIface", "s", (name,))
        question.header.flags = MessageFlag.no_auto_start
        (path,) = unwrap_msg(bus.send_and_get_reply(question, timeout=2))
        question = Properties(DBusAddress(path, _MANAGER, f"{_MANAGER}.Device")).get("Metered")
        ((_, flag),) = unwrap_msg(bus.send_and_get_reply(question, timeout=2))
        return int(flag)
    return None
