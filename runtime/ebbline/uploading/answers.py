"""What a store's answer means, and its own reason in words that are safe to show."""

import html
import re
import time
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_plus, urljoin

from ebbline.errors import EbblineError
from ebbline.uploading.failures import AccessError, DivertedError, RejectedError, SendError, StoreError
from ebbline.urls import Url, split_url

PUBLIC_HEADER = re.compile(r"content-.*|cache-control|x-ms-blob-type|tus-.*|upload-.*", re.IGNORECASE)
"""The headers that describe the file. Any other may be a credential, so it goes to no other host."""

PASSING = {408, 423, 425, 429}
"""The refusals below 500 that another try can mend."""

PASSING_CODES = {"RequestTimeout", "BadDigest", "IncompleteBody", "OperationAborted", "InternalError"}
ACCESS_CODES = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired"}
"""S3's errors that its status does not tell apart from a refusal of the file."""

INTERRUPTED = ("ERR_UPLOAD_INTERRUPTED", "ERR_UNEXPECTED_EOF", "Request aborted due to lock")
"""How tus servers begin a 400 that only says that the request was cut short."""

ACCESS, DIVERTED = {401, 402, 403, 404, 405, 407, 501, 505}, {301, 302, 303, 511}
"""The answers that are about the sender or the address, and not the file."""

LONGEST_WAIT_S = 3600.0
REASON_CHARS = 200


class Answer(NamedTuple):
    """`headers` has its names in lower case. `url` and `asked` are the request's, which `text` may repeat."""

    status: int
    headers: dict[str, str]
    text: str
    url: Url
    asked: dict[str, str]

    def location(self) -> Url:
        """Where it points."""
        try:
            there = split_url(urljoin(self.url.text, self.headers["location"]))
        except (KeyError, ValueError, EbblineError):
            raise DivertedError(f"its answer, HTTP {self.status}, has no usable Location") from None
        if there.scheme not in ("https", self.url.scheme):
            raise DivertedError("it points away from https; does a proxy leave out X-Forwarded-Proto?")
        return there

    def field(self, tag: str) -> str:
        """The text of the first such element, in XML or HTML."""
        match = re.search(f"<{tag}>([^<]*)</{tag}>", self.text)
        return html.unescape(match[1]) if match else ""

    def seconds_until(self, header: str) -> float | None:
        """How far off a header's date is, by the store's own clock."""
        then, now = (parsedate_tz(self.headers.get(name, "")) for name in (header, "date"))
        try:
            return then and mktime_tz(then) - (mktime_tz(now) if now else time.time())
        except (OverflowError, ValueError):
            return None

    def accepted(self) -> "Answer":
        """Itself if it says yes. If not, raises what it means."""
        if not 200 <= self.status < 300:
            raise self.failure()
        return self

    def failure(self) -> SendError:
        cause = f"HTTP {self.status} {responses.get(self.status, '')}".strip()
        reason = _hidden(self._reason(), self._secrets())
        if reason and reason.lower() not in cause.lower():
            cause += f": {reason}"
        code = self.field("Code")
        if self.status in DIVERTED:
            return DivertedError(cause)
        if self.status in ACCESS or code in ACCESS_CODES:
            return AccessError(cause)
        if (
            self.status >= 500
            or self.status in PASSING
            or code in PASSING_CODES
            or self.text.startswith(INTERRUPTED)
        ):
            after = self.headers.get("retry-after", "")
            wait_s = float(after) if after.isdecimal() else self.seconds_until("retry-after") or 0.0
            return StoreError(cause, min(wait_s, LONGEST_WAIT_S))
        return RejectedError(cause)

    def _reason(self) -> str:
        if code := self.field("Code"):
            return f"{code}: {self.field('Message')}".rstrip(": ")
        return self.field("title") or html.unescape(re.sub(r"<[^<>]*>", " ", self.text))

    def _secrets(self) -> Iterator[str]:
        """Each piece of the request that may be a credential."""
        yield from (part for part in (self.url.path, *self.url.path.split("/")) if len(part) > 5)
        yield from (pair.partition("=")[2] or pair for pair in self.url.query[1:].split("&"))
        for name, value in self.asked.items():
            if not PUBLIC_HEADER.fullmatch(name):
                yield value
                yield from (word for word in re.split(r"[\s,;]+(?:\w+=)?|^\w+=", value) if len(word) > 5)
            if value.startswith("Basic "):
                with suppress(ValueError):
                    yield from b64decode(value.removeprefix("Basic ")).decode().split(":", 1)


def _hidden(text: str, secrets: Iterable[str]) -> str:
    """One short, printable line, with no secret and nothing else that looks like a token."""
    forms = {
        form
        for secret in secrets
        for form in (secret, unquote(secret), unquote_plus(secret), quote(secret, safe=""))
    }
    text = text.replace("\\/", "/")  # as JSON may write it
    for form in sorted(forms - {""}, key=len, reverse=True):
        pattern = re.escape(form) if len(form) > 5 else rf"(?<!\w){re.escape(form)}(?!\w)"
        text = re.sub(pattern, "…", text, flags=re.IGNORECASE)
    text = re.sub(r"[\w+/=%-]{24,}", lambda word: "…" if re.search(r"\d.*\d", word[0]) else word[0], text)
    text = "".join(character for character in " ".join(text.split()) if character.isprintable())
    return text[:REASON_CHARS]
