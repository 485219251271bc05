"""What every feed gives: a figure with its window and age, or the reason that there is none."""

from typing import NamedTuple, Protocol

from ebbline.errors import EbblineError


class Reading(NamedTuple):
    """`load_bps` is a mean over `window_s`, which ended `age_s` ago."""

    load_bps: float
    window_s: float
    age_s: float


class FeedError(EbblineError):
    """A feed is set up wrongly, and waiting will not mend it."""


class NoReading(EbblineError):
    """The source has no sound figure just now. That is never the same as an idle cell."""


Figures = dict[str, Reading | NoReading]
"""Each cell's figure, by its name."""


class Source(Protocol):
    def read(self, wait_s: float) -> Reading | Figures:
        """Wait or listen for `wait_s`, then give the newest figure, or each cell's, or raise `NoReading`."""

    def close(self) -> None: ...
