"""The query API of Prometheus, and of the stores that share it, such as VictoriaMetrics and Mimir."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from ebbline.feeds.reading import NoReading
from ebbline.terminal import plain
from ebbline.urls import split_url

TIMEOUT_S = 5.0

REASON_CHARS = 300


class WrongQuery(NoReading):
    """A fault of the query or the login. Once they have worked, it may pass."""


class MetricsStore:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = split_url(url)
        self._headers = {**self._url.login, **headers}
        self.host = self._url.host

    def ask(self, query: str, time_s: float | None = None) -> tuple[str, Any]:
        """The type and the result of an instant query. A part of an answer counts as none."""
        url = self._url
        # Without `nocache`, VictoriaMetrics answers for 30 s ago. The others ignore it.
        form = urlencode(
            {"query": query, "nocache": 1} | ({} if time_s is None else {"time": f"{time_s:.3f}"})
        )
        path = f"{url.path.rstrip('/')}/api/v1/query{url.query}{'&' if url.query else '?'}{form}"
        request = Request(f"{url.scheme}://{url.host}{path}")
        for name, value in self._headers.items():
            request.add_unredirected_header(name, value)
        try:
            with urlopen(request, timeout=TIMEOUT_S) as response:
                answer = json.load(response)
        except HTTPError as error:
            fault = WrongQuery if error.code in (400, 401, 403, 422) else NoReading
            raise fault(f"{self.host} answers HTTP {error.code}: {self._reason(error)}") from None
        except OSError as error:
            raise NoReading(f"{self.host} does not answer: {getattr(error, 'reason', error)}") from None
        data = answer["data"]
        # Some releases put hints on style among the warnings.
        warnings = [text for text in answer.get("warnings") or () if not text.startswith("PromQL info")]
        if warnings or answer.get("isPartial"):
            reason = self._shown(warnings[0] if warnings else "a storage node is missing")
            raise NoReading(f"{self.host} has only a part of the answer: {reason}")
        return data["resultType"], data["result"]

    def _reason(self, error: HTTPError) -> str:
        try:
            with error:
                body = error.read(2**16).decode(errors="replace")
            if error.headers.get_content_type() == "application/json":
                return self._shown(json.loads(body)["error"])
        except (OSError, ValueError, LookupError, TypeError):
            return self._shown(error.reason)
        return self._shown(body if error.headers.get_content_type() == "text/plain" else error.reason)

    def _shown(self, reason: object) -> str:
        """A store's own words, less any token that it repeats from the request."""
        text = " ".join(str(reason).split())
        for secret in (self._url.query[1:], *self._headers.values()):
            text = text.replace(secret, "…") if len(secret) > 3 else text
        return plain(text, REASON_CHARS)
