"""When and how a client dials its server. Each try may cross the very cell that is to be spared."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

RETRY_S = 0.05, 4.0
"""The least and the most time between tries. It doubles with each one."""

RENEW_S = 2.0, 30.0
"""ZeroMQ does not dial again once its key was refused, so a socket with no connection is replaced. That would
also cut a slow handshake short, so each socket gets twice as long as the last, within these bounds."""


class Dialing:
    """What the next socket is to use.

    Attributes:
        ipv6: Take a name's IPv6 address. ZeroMQ tries only one address, so each family gets its turn.
        retry_s: The time between its first tries.
        renew_s: How long it has to connect.
    """

    def __init__(self, endpoint: str) -> None:
        self.retry_s, self.renew_s = RETRY_S[0], RENEW_S[0]
        self.ipv6 = "[" in endpoint
        self._family_known = self.ipv6 or not endpoint.startswith("tcp://")
        if not self._family_known:
            host = urlsplit(endpoint).hostname
            with suppress(OSError, UnicodeError):  # the name may resolve later
                found = socket.getaddrinfo(host, None)
                self.ipv6 = all(family == socket.AF_INET6 for family, *_ in found)
                self._family_known = len({family for family, *_ in found}) == 1

    def failed(self) -> None:
        self.renew_s = min(2 * self.renew_s, RENEW_S[1])
        self.retry_s = min(self.renew_s / 4, RETRY_S[1])
        if not self._family_known:
            self.ipv6 = not self.ipv6

    def answered(self) -> None:
        self.retry_s, self.renew_s, self._family_known = RETRY_S[0], RENEW_S[0], True
