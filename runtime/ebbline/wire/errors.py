"""What can go wrong between two peers, and in setting either one up."""

from ebbline.errors import EbblineError

CODES = ("bad_frame", "bad_version", "bad_type", "bad_state", "too_large", "forbidden", "internal")


class SetupError(EbblineError):
    """An endpoint, key or setting cannot be used."""


class RefusedError(EbblineError):
    """A message gets an `error` reply. `code` is the reply's documented token."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class NoReplyError(EbblineError):
    """No reply came before the deadline."""
