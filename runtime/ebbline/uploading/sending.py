"""An HTTP PUT of a paced file, tried again for as long as there is time."""

import http.client
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

from ebbline.errors import EbblineError
from ebbline.log import Logger
from ebbline.uploading.pacing import PacedReader
from ebbline.urls import split_url

PASSING = {408, 425, 429}
"""The refusals below 500 that another try can mend."""

BACKOFF_S = 0.25, 30.0
"""The first and the longest pause between tries."""

PATIENCE_S = 5.0, 60.0
"""A connection may stall for the time that is left, within these bounds."""

UNSENT_BYTES = 2**15
"""What the kernel may queue. With more, a slow link would hide from the reports and outlast a hold."""


class SendError(EbblineError):
    """An upload cannot be made, or has failed for good."""


class Destination:
    """A URL and its headers. Any part may hold a token, so messages name only the `host`."""

    def __init__(self, url: str, headers: Iterable[str] = ()) -> None:
        self._url = split_url(url)
        self.host = self._url.host
        self._headers = dict(self._url.login)
        for header in headers:
            if not (match := re.fullmatch(r"([\w!#$%&'*+.^`|~-]+):([ -~]*)", header, re.ASCII)):
                raise SendError("a header must be 'Name: value', on one line of ASCII")
            self._headers[match[1].title()] = match[2].strip()

    def put(self, body: PacedReader, timeout_s: float, sent: Callable[[int], None]) -> int:
        """Send all of `body` once, and return the status."""
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = self._headers | {"Content-Length": str(body.seek(0, 2))}
        body.seek(0)
        with closing(kind(self.host, timeout=timeout_s)) as connection:
            connection.request("PUT", self._url.path + self._url.query, headers=headers)
            if hasattr(socket, "TCP_NOTSENT_LOWAT"):
                connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
            try:
                for block in body:
                    connection.send(block)
                    sent(body.tell())
            except (ConnectionError, ssl.SSLEOFError):
                # A server that refuses an upload says why, and hangs up without reading the rest.
                with suppress(OSError, http.client.HTTPException):
                    if (status := connection.getresponse().status) >= 300:
                        return status
                raise
            return connection.getresponse().status


def send(
    body: PacedReader, destination: Destination, due_s: float, sent: Callable[[int], None], log: Logger
) -> None:
    """PUT `body`, trying again until `due_s` on the monotonic clock. A try may finish late."""
    pause_s, tries = BACKOFF_S[0], 0
    while True:
        tries += 1
        timeout_s = min(max(due_s - time.monotonic(), PATIENCE_S[0]), PATIENCE_S[1])
        try:
            status = destination.put(body, timeout_s, sent)
        except ssl.SSLCertVerificationError as error:
            raise SendError(f"{destination.host} is not trusted: {error.verify_message}") from None
        except OSError as error:
            cause = error.strerror or str(error)
        except http.client.HTTPException:
            cause = "the answer was not HTTP"  # and may repeat the URL, so it is not shown
        else:
            if 200 <= status < 300:
                return
            cause = f"HTTP {status} {http.client.responses.get(status, '')}".strip()
            if status < 500 and status not in PASSING:
                raise SendError(f"{destination.host} refused the upload: {cause}")
        left_s = due_s - time.monotonic()
        if left_s <= BACKOFF_S[0]:
            raise SendError(f"the upload to {destination.host} ran out of time on try {tries}: {cause}")
        log.warning("retrying", host=destination.host, cause=cause)
        time.sleep(min(pause_s, max(left_s / 4, BACKOFF_S[0])))
        pause_s = min(2 * pause_s, BACKOFF_S[1])
