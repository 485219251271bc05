"""The errors that a caller can cause. Each message names the cause, and is fit to show to a user."""


class EbblineError(Exception):
    """Base of every error that Ebbline raises on purpose."""


class StateError(EbblineError, ValueError):
    """A state holds a value that cannot be right. Nothing of it was remembered."""


class LimitError(StateError):
    """A state is past one of the documented size limits."""


class PolicyError(EbblineError):
    """A policy file is missing, damaged, of the other kind or of a newer format."""


class UnitError(EbblineError, ValueError):
    """Text that should be a number with a unit is not."""


def policy_failure(error: Exception) -> str:
    """What a policy raised, for a log. If that was in a user's code, it names their file and line."""
    file, place, entry = None, "", error.__traceback__
    while entry is not None:
        frame = entry.tb_frame
        if file is None and not frame.f_globals.get("__name__", "").startswith("ebbline."):
            file = frame.f_code.co_filename
        if frame.f_code.co_filename == file:
            place = f" ({file}, line {entry.tb_lineno})"
        entry = entry.tb_next
    return f"{type(error).__name__}: {error}"[:200] + place
