"""HTTP for declarations. It shares a thread with the plans, so no caller may hold it, or much memory, for long."""

import asyncio
import json
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address

import h11

from ebbline.limits import MAX_DECLARATION_BYTES
from ebbline.log import Logger
from ebbline.shaping.api import Answer, Call, refusal
from ebbline.shaping.netlink import ShapingError
from ebbline.shaping.packets import Address, unmapped
from ebbline.throttle import Throttle

PATIENCE_S = 10.0
"""A connection has this long for its one request."""

MAX_CALLERS, MAX_CALLS_EACH = 4_000, 128
"""Open connections: in all, and from one address."""

_MAX_HEAD_BYTES = 8192


def parse_listen(where: str) -> tuple[str, int]:
    host, _, port = where.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16):
        raise ShapingError(
            f"--listen is {where!r}; it must be HOST:PORT, such as 10.45.0.1:8470 or [::]:8470"
        )
    return host.strip("[]"), int(port)


def listening_socket(where: str) -> socket.socket:
    """A socket bound to `HOST:PORT`. `[::]` takes IPv4 too."""
    try:
        found = socket.getaddrinfo(*parse_listen(where), type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])
        return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=address[0] == "::")
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ShapingError(f"cannot listen on {where}: {reason}") from None


class Listener:
    def __init__(self, answer: Callable[[Call], Answer], logger: Logger) -> None:
        self._answer, self._throttle = answer, Throttle(logger)
        self._open: Counter[Address] = Counter()
        self._callers = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one request, and close."""
        peer = writer.get_extra_info("peername")
        caller = unmapped(ip_address(peer[0] if peer else "::"))
        crowded = self._callers >= MAX_CALLERS or self._open[caller] >= MAX_CALLS_EACH
        self._callers += 1
        self._open[caller] += 1
        try:
            with suppress(OSError, asyncio.CancelledError):  # the caller has left, or the shaper is stopping
                async with asyncio.timeout(0.1 if crowded else PATIENCE_S):
                    await self._converse(caller, crowded, reader, writer)
        except ShapingError:
            raise
        except Exception as error:  # nothing that a caller sends may end the shaper
            self._throttle.error("call_failed", exc_info=error)
        finally:
            writer.close()
            self._callers -= 1
            self._open[caller] -= 1
            if not self._open[caller]:
                del self._open[caller]

    async def _converse(
        self, caller: Address, crowded: bool, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if crowded:
            answer = refusal(429, "too many connections are open; try again", ("Retry-After", "1"))
        else:
            try:
                call = await _read(caller, reader, writer)
            except h11.RemoteProtocolError as error:
                status = (
                    431 if error.error_status_hint == 431 else 400
                )  # never its 501: the fault is the caller's
                answer = refusal(status, f"that is not HTTP/1.1: {str(error)[:100]}")
            else:
                answer = self._answer(call) if isinstance(call, Call) else call
        writer.write(_response(answer))
        writer.write_eof()
        # Closing on unread bytes would reset the connection, and lose the answer.
        while await reader.read(2**16):
            await asyncio.sleep(0.001)


async def _read(caller: Address, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Call | Answer:
    http, body = h11.Connection(h11.SERVER, _MAX_HEAD_BYTES), b""

    async def next_event() -> object:
        while (event := http.next_event()) is h11.NEED_DATA:
            if http.they_are_waiting_for_100_continue:
                writer.write(http.send(h11.InformationalResponse(status_code=100, headers=[])))
            http.receive_data(await reader.read(4096))
        return event

    if not isinstance(request := await next_event(), h11.Request):
        raise ConnectionResetError
    headers = dict(request.headers)
    size_bytes = int(headers.get(b"content-length", 0))
    while size_bytes <= MAX_DECLARATION_BYTES and isinstance(data := await next_event(), h11.Data):
        body += data.data
        size_bytes = max(size_bytes, len(body))
        await asyncio.sleep(0)  # a body may come in a thousand chunks
    if size_bytes > MAX_DECLARATION_BYTES:
        return refusal(
            413, f"a declaration's limit is {MAX_DECLARATION_BYTES:,} bytes; the upload goes to the store"
        )
    return Call(caller, request.method.decode(), request.target.decode(), headers.get(b"authorization"), body)


def _response(answer: Answer) -> bytes:
    lines = [f"HTTP/1.1 {answer.status} {HTTPStatus(answer.status).phrase}", "Connection: close"]
    lines += map(": ".join, answer.headers)
    body = ""
    if answer.body is not None:
        body = json.dumps(answer.body) + "\n"
        lines += ["Content-Type: application/json", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, "", body]).encode()
