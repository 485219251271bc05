"""The answer to one request, as it comes in. httptools parses it, and calls the `on_` methods."""

import asyncio
import math
import time
from collections.abc import Callable

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from ebbline.uploading.failures import BrokenError, failure_of

MAX_ANSWER_BYTES = 2**16
"""The most that is read of an answer's headers, and of its text."""

REASON_S = 1.0
"""How long to wait for the text of an answer whose status says enough."""


class Reply:
    """`ended` is done once it has all come, or has failed.

    Attributes:
        headers: By their names in lower case.
        when_answered: Called once the status and the headers are known.
        keeps_alive: It came whole, on a connection that will take another request.
    """

    def __init__(self, method: str) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.status, self.text, self.keeps_alive = 0, b"", False
        self.headers: dict[str, str] = {}
        self.when_answered: Callable[[], object] = lambda: None
        self._method, self._head_bytes, self._enough_s = method, 0, math.inf
        self._parser = HttpResponseParser(self)
        # Small servers end lines carelessly. That is a danger only to a proxy, which this is not.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    @property
    def waited_enough(self) -> bool:
        return time.monotonic() > self._enough_s

    def end(self, error: Exception | None = None) -> None:
        """A status that says enough stands, whatever goes wrong after it."""
        if self.ended.done():
            return
        if error and self._enough_s == math.inf:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    def received(self, data: bytes) -> None:
        self._head_bytes += len(data)  # all since the status or the last text, so a trailer counts too
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.keeps_alive = False
            self.end(BrokenError("the answer was not HTTP"))
        if self._head_bytes > MAX_ANSWER_BYTES:
            self.end(BrokenError("the answer's headers did not end"))

    def hung_up(self, error: Exception | None) -> None:
        ends_so = self.status and not self.headers.keys() & {"content-length", "transfer-encoding"}
        self.end(None if ends_so else failure_of(error))

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers[name.decode("latin-1").lower()] = value.decode(errors="surrogateescape").strip()

    def on_headers_complete(self) -> None:
        if self.status:  # a second answer, to no request
            raise ValueError
        if (status := self._parser.get_status_code()) < 200:
            self.headers.clear()
            return
        self.status, self._head_bytes = status, 0
        self.when_answered()
        if self._method in ("HEAD", "CONNECT"):
            self.on_message_complete()
        elif status >= 300 or self._method in ("PUT", "PATCH"):
            self._enough_s = time.monotonic() + REASON_S

    def on_body(self, block: bytes) -> None:
        self.text, self._head_bytes = self.text + block, 0
        if len(self.text) > MAX_ANSWER_BYTES:
            self.end()

    def on_message_complete(self) -> None:
        if self.status:
            self.keeps_alive = self._parser.should_keep_alive()
            self.end()
