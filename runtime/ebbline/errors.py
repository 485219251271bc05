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
