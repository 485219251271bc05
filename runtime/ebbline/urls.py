"""HTTP URLs, taken apart so that a message can name the host and nothing that may hold a token."""

import re
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

from ebbline.errors import EbblineError


class Url(NamedTuple):
    """`host` has its port, `query` its `?`, and `login` is the header that a user and password make."""

    scheme: str
    host: str
    path: str
    query: str
    login: dict[str, str]

    @property
    def authority(self) -> str:
        """The host, without a port that goes without saying."""
        return self.host.removesuffix(":443" if self.scheme == "https" else ":80")

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.origin)
        return parts.hostname or "", parts.port or (443 if self.scheme == "https" else 80)

    @property
    def text(self) -> str:
        """All of it but the login."""
        return self.origin + self.path + self.query


def split_url(url: str) -> Url:
    try:
        parts = urlsplit(url)
        name, port = (parts.hostname or "").encode("idna").decode(), parts.port
        user = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    except ValueError:
        raise EbblineError("the URL's host, port or login is malformed") from None
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[!-~]+", name):
        raise EbblineError("the URL must begin with http:// or https://, and then name a host")
    host = (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")
    login = {} if parts.username is None else {"Authorization": f"Basic {b64encode(user).decode()}"}
    return Url(
        parts.scheme, host, _ascii(parts.path or "/"), _ascii(parts.query and f"?{parts.query}"), login
    )


def _ascii(text: str) -> str:
    """Escape what cannot go in a request line. The rest stays, since a signature may cover it."""
    return re.sub(r"[^!-~]+", lambda match: quote(match[0], errors="surrogateescape"), text)
