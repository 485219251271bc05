"""The way to a host, by the usual proxy and CA settings."""

import asyncio
import os
import socket
import ssl
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.request import getproxies, proxy_bypass

from ebbline.errors import EbblineError
from ebbline.uploading.connection import Connection
from ebbline.uploading.failures import BrokenError, SendError, failure_of
from ebbline.uploading.reply import Reply
from ebbline.urls import Url, split_url

CA_SETTINGS = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
"""Besides `SSL_CERT_FILE` and `SSL_CERT_DIR`, which OpenSSL reads itself."""

NAME_S = 10.0
"""How long a host's addresses are remembered."""


class Routes:
    """A wrong setting for `home` is named at once. `dscp` marks the packets, and `ca_file` is trusted too."""

    def __init__(self, home: Url, dscp: int, ca_file: str | None) -> None:
        self._dscp, self._ca_files = dscp, set(filter(None, (ca_file, *map(os.environ.get, CA_SETTINGS))))
        self._proxies: dict[str, Url | None] = {}
        self._lookups: dict[tuple[str, int, str | None], asyncio.Task[Any]] = {}
        self.proxy(home)
        if home.scheme == "https":
            _ = self._trusted

    def proxy(self, url: Url) -> Url | None:
        if (origin := url.origin) not in self._proxies:
            settings = {} if _is_direct(*url.address) else getproxies()
            self._proxies[origin] = _proxy_url(settings.get(url.scheme) or settings.get("all"))
        return self._proxies[origin]

    async def connect(self, connection: Connection, url: Url, interface: str | None) -> None:
        proxy = self.proxy(url)
        name, port = (first := proxy or url).address
        try:
            await connection.dial(await self._addresses(name, port, interface), interface, self._dscp)
        except OSError as error:
            raise BrokenError(("the proxy: " if proxy else "") + str(failure_of(error))) from None
        if first.scheme == "https":
            await connection.secure(self._trusted, name)
        if proxy and url.scheme == "https":
            name, port = url.address
            target = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
            connection.listener = reply = Reply("CONNECT")
            connection.write(request_head("CONNECT", target, {"Host": target} | proxy.login))
            await reply.ended
            if reply.status >= 300:
                raise BrokenError(f"the proxy answered HTTP {reply.status}")
            connection.listener = None
            await connection.secure(self._trusted, name)

    async def _addresses(self, name: str, port: int, interface: str | None) -> Any:
        """Requests share a look-up. Each holds a thread, and reports to the cell need those too."""
        loop, key = asyncio.get_running_loop(), (name, port, interface)

        def forget(lookup: asyncio.Task[Any]) -> None:
            if lookup.cancelled() or lookup.exception():
                del self._lookups[key]
            else:
                loop.call_later(NAME_S, self._lookups.pop, key)

        if not (lookup := self._lookups.get(key)):
            lookup = loop.create_task(loop.getaddrinfo(name, port, type=socket.SOCK_STREAM))
            self._lookups[key] = lookup
            lookup.add_done_callback(forget)
        if not lookup.done():
            await asyncio.wait([lookup])  # which leaves it running if this request is cancelled
        return lookup.result()

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for path in self._ca_files:
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise SendError(f"cannot read the certificates in {path}: {error.strerror}") from None
        return context


def request_head(method: str, target: str, headers: dict[str, str]) -> bytes:
    lines = [f"{method} {target} HTTP/1.1", *map(": ".join, headers.items())]
    if not "".join(lines).isprintable():
        raise SendError("a header or a credential holds a line break, or another control character")
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def _is_direct(name: str, port: int) -> bool:
    """Whether `no_proxy` has the host. urllib does not know ranges, such as 10.0.0.0/8."""
    for entry in getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(name) in ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass(f"{name}:{port}"))


def _proxy_url(setting: str | None) -> Url | None:
    if not setting:
        return None
    try:
        url = split_url(setting if "://" in setting else f"http://{setting}")
    except EbblineError:
        raise SendError("the proxy in the environment must be an http:// or https:// URL") from None
    return url._replace(login={f"Proxy-{name}": value for name, value in url.login.items()})
