"""The ways in which a try at an upload ends early. Each message is free of secrets."""

import os
import socket
import ssl

from ebbline.errors import EbblineError

BACKOFF_S = 0.25, 30.0
"""The first and the longest pause between tries."""


class SendError(EbblineError):
    """An upload cannot be made as it was asked for."""


class ChangedError(SendError):
    """The file is no longer what its first bytes came from."""


class StoreError(SendError):
    """A try failed, and another may not. `wait_s` is how long the store asked to be left alone."""

    def __init__(self, cause: str, wait_s: float = 0.0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


class BrokenError(StoreError):
    """No answer came from the store."""


class RejectedError(SendError):
    """The store will not take this file."""


class AccessError(RejectedError):
    """The store will not take it from this sender, or at this address. Someone may yet mend that."""


class DivertedError(AccessError):
    """A wrong certificate, some other page, or a pointer to one. That is also how a Wi-Fi login page looks."""


class PausedError(Exception):
    """The sender itself ended the request, for a long hold or a change of link."""


def failure_of(error: Exception | None) -> SendError:
    """Why a connection failed. Only the kind of error is shown, since its own words may hold an address."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return DivertedError(f"its certificate is not trusted: {error.verify_message}")
    if isinstance(error, ssl.SSLError):
        return BrokenError(f"TLS failed: {error.reason}")
    if isinstance(error, socket.gaierror):
        return BrokenError(f"its name was not found: {error.strerror}")
    if isinstance(error, OSError) and error.errno:
        return BrokenError(os.strerror(error.errno))
    return BrokenError("the connection broke")


def pause_s(failures: int, left_s: float) -> float:
    """How long to wait after that many failures in a row. It shortens as a deadline nears."""
    longest_s = min(max(abs(left_s) / 4, BACKOFF_S[0]), BACKOFF_S[1])
    return min(BACKOFF_S[0] * 2.0 ** min(failures - 1, 16), longest_s)
