"""Requests to a store, over the chosen interface and through the usual proxy and CA settings."""

import asyncio
import os
import re
import ssl
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from ebbline import __version__
from ebbline.uploading import tcp
from ebbline.uploading.answers import Answer
from ebbline.uploading.body import Body
from ebbline.uploading.failures import (
    BrokenError,
    DivertedError,
    PausedError,
    RejectedError,
    SendError,
    StoreError,
)
from ebbline.uploading.upload import STALL_S

MAX_REDIRECTS = 5
MAX_ANSWER_BYTES = 2**16

WATCH_S = 0.2

IDLE_S = 2.0
"""How long a connection is kept for the next request."""

PUBLIC_HEADER = re.compile(r"content-.*|cache-control|x-ms-blob-type|tus-.*|upload-.*", re.IGNORECASE)
"""The headers that describe the file. Any other may be a credential, so it goes to no other host."""

CA_SETTINGS = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
"""Besides `SSL_CERT_FILE` and `SSL_CERT_DIR`, which OpenSSL reads itself."""


class Http:
    """The connections to one store.

    Args:
        home: The store's own address. Credentials go nowhere else.
        dscp: The class to mark packets with.
        ca_file: More certificates to trust.
    """

    def __init__(self, home: str, *, dscp: int = 0, ca_file: str | None = None) -> None:
        self.home, self._dscp = URL(home, encoded=True), dscp
        self._ca_files = set(filter(None, (ca_file, *map(os.environ.get, CA_SETTINGS))))
        self._proxies: dict[URL, URL | None] = {}
        self._tls(self.home)  # so that a wrong setting is named at the start
        self._proxy(self.home.origin())
        self._interface: str | None = None
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}
        self._timers: set[asyncio.Timeout] = set()
        self._online = asyncio.Event()
        self._online.set()

    def use(self, interface: str | None) -> None:
        """Move to an interface, ending the requests in flight. With None, requests wait for one."""
        if interface is None or interface != self._interface:
            while self._timers:
                if not (timer := self._timers.pop()).expired():
                    timer.reschedule(0)
        self._interface = interface
        if interface is None:
            self._online.clear()
        else:
            self._online.set()

    async def connected(self) -> None:
        while not self._online.is_set():
            await self._online.wait()

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: Body | bytes | None = None,
        *,
        timeout_s: float = STALL_S[1],
    ) -> Answer:
        """The answer, after any redirects that keep the method. A `Body` sets its own timeouts."""
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._request(method, URL(url, encoded=True), headers, body, timeout_s)
            if answer.status not in (307, 308) or "Location" not in answer.headers:
                return answer
            url = location(answer)
            if isinstance(body, Body):
                body = Body(body.upload, body.start, body.end, body.on_hold)
        raise RejectedError(f"it redirected the upload more than {MAX_REDIRECTS} times")

    async def _request(
        self, method: str, url: URL, headers: Mapping[str, str], body: Body | bytes | None, timeout_s: float
    ) -> Answer:
        await self.connected()
        proxy = self._proxy(url.origin())
        secrets = _Secrets(url, headers, proxy)
        if (url.scheme, url.host, url.port) != (self.home.scheme, self.home.host, self.home.port):
            headers = {name: value for name, value in headers.items() if PUBLIC_HEADER.fullmatch(name)}
        paced, answer = body if isinstance(body, Body) else None, None
        timer = asyncio.timeout(None if paced else timeout_s)
        try:
            async with timer:
                self._timers.add(timer)
                if paced:
                    asyncio.get_running_loop().call_later(WATCH_S, self._watch, timer, paced)
                async with self._session().request(
                    method,
                    url,
                    headers=headers,
                    data=body,
                    allow_redirects=False,
                    proxy=proxy,
                    ssl=self._tls(url),
                ) as response:
                    if paced and response.status < 300 and not paced.whole:
                        raise StoreError(f"it answered {response.status} before it had the whole body")
                    text = await _text(response)
                    answer = Answer(response.status, response.headers, text, str(url), secrets)
                    return answer
        except (aiohttp.ClientError, OSError) as error:
            if timer not in self._timers:
                raise PausedError from None
            raise (paced and paced.error) or _failure(error, timer.expired()) from None
        finally:
            self._timers.discard(timer)
            if paced and (answer is None or answer.status >= 300):
                paced.cut()

    def _watch(self, timer: asyncio.Timeout, body: Body) -> None:
        if timer not in self._timers:
            return
        if body.stalled():
            timer.reschedule(0)
        else:
            asyncio.get_running_loop().call_later(WATCH_S, self._watch, timer, body)

    def _tls(self, url: URL) -> ssl.SSLContext | bool:
        return self._trusted if url.scheme == "https" else True

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for path in self._ca_files:
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise SendError(f"cannot read the certificates in {path}: {error.strerror}") from None
        return context

    def _proxy(self, origin: URL) -> URL | None:
        if origin not in self._proxies:
            proxies = {} if proxy_bypass(f"{origin.host}:{origin.port}") else getproxies()
            self._proxies[origin] = _proxy_url(proxies.get(origin.scheme) or proxies.get("all"))
        return self._proxies[origin]

    def _session(self) -> aiohttp.ClientSession:
        if (interface := self._interface) not in self._sessions:
            connector = aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=IDLE_S,
                socket_factory=lambda address: tcp.new_socket(address[0], interface, self._dscp),
            )
            self._sessions[interface] = aiohttp.ClientSession(
                connector=connector,
                timeout=aiohttp.ClientTimeout(total=None),
                headers={"User-Agent": f"ebbline/{__version__}", "Accept-Encoding": "identity"},
                skip_auto_headers=["Content-Type"],  # a presigned URL's signature may cover its absence
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[interface]


def location(answer: Answer) -> str:
    """Where an answer points."""
    try:
        here = URL(answer.url, encoded=True)
        given = answer.headers["Location"]
        there = here.join(URL(given, encoded=bool(re.fullmatch("[!-~]*", given))))
        if there.host and there.port and there.scheme in ("https", here.scheme):
            return str(there.with_user(None))
    except (KeyError, ValueError):
        raise RejectedError(f"its answer, HTTP {answer.status}, has no usable Location") from None
    raise RejectedError(f"it points away from {here.scheme}; does a proxy leave out X-Forwarded-Proto?")


class _Secrets(Iterable[str]):
    """Each piece of a request that may be a credential. They are worked out only if it fails."""

    def __init__(self, url: URL, headers: Mapping[str, str], proxy: URL | None) -> None:
        self._url, self._headers, self._proxy = url, headers, proxy

    def __iter__(self) -> Iterator[str]:
        url = self._url
        yield from (part for part in (url.raw_path, *url.raw_parts) if len(part) > 5)
        yield from (pair.partition("=")[2] or pair for pair in url.raw_query_string.split("&"))
        for name, value in self._headers.items():
            if not PUBLIC_HEADER.fullmatch(name):
                yield value
                yield from (word for word in re.split(r"[\s,;]+(?:\w+=)?|^\w+=", value) if len(word) > 5)
            with suppress(ValueError):
                login = b64decode(value.removeprefix("Basic ")).decode() if value.startswith("Basic ") else ""
                yield from login.split(":", 1)
        if self._proxy:
            yield self._proxy.password or ""


async def _text(response: aiohttp.ClientResponse) -> str:
    """The start of an answer's body. A refusal stands even if its body never comes."""
    data = b""
    try:
        async with asyncio.timeout(None if response.status < 300 else STALL_S[0]):
            while len(data) < MAX_ANSWER_BYTES and (block := await response.content.read(MAX_ANSWER_BYTES)):
                data += block
    except (aiohttp.ClientError, OSError):
        if response.status < 300:
            raise
    return data.decode(errors="replace")


def _failure(error: Exception, timed_out: bool) -> SendError:
    """aiohttp's own messages hold the URL, so none is shown."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", "")
        return DivertedError(f"its certificate is not trusted: {cause}")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return BrokenError(f"the proxy answered HTTP {error.status}")
    if isinstance(error, aiohttp.ClientResponseError):
        return BrokenError("the answer was not HTTP")
    if isinstance(error, aiohttp.ClientSSLError):
        return BrokenError(f"TLS failed: {getattr(error.os_error, 'reason', '')}")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return BrokenError(f"its name was not found: {error.strerror}")
    if isinstance(error, OSError) and error.errno:
        where = "the proxy: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        return BrokenError(where + os.strerror(error.errno))
    return BrokenError("it stopped responding" if timed_out else "the connection broke")


def _proxy_url(setting: str | None) -> URL | None:
    if not setting:
        return None
    with suppress(ValueError):
        url = URL(setting if "://" in setting else f"http://{setting}")
        if url.host and url.scheme in ("http", "https"):
            return url
    raise SendError("the proxy in the environment must be an http:// or https:// URL")
