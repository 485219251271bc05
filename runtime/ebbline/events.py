"""The one event that a server's observers get. The record, the metrics, the status and the shadow are those."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ebbline.cell.state import CellPlan, CellState
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.progress import EndedUpload, WaitingUpload

Subject = tuple[str, str | int | None]
"""Whose memory a state is decided with: `cell` or `handset`, and the cell's or the device's name."""

UNASKED: Any = object()
"""Stands for a memory that no observer asked for."""


class Decided(NamedTuple):
    """One decision.

    Attributes:
        policy: The SHA-256 of the policy that made it.
        memory: A snapshot of what was remembered of its subject beforehand, or `UNASKED`.
        bare: Its rows came from a daemon, so nobody else says when each of those uploads ends.
    """

    state: CellState | HandsetState
    decision: CellPlan | HandsetChoice
    policy: str
    memory: Any = UNASKED
    bare: bool = False


@dataclass(slots=True)
class Activity:
    """All that has happened since observers last heard.

    Attributes:
        waiting: Now and then, the uploads that wait in cells with a load, each with the time on its cell's clock.
        replies: The type of each reply, or its code if it was an error.
        took_s: From reading those requests to queueing their replies.
    """

    decided: list[Decided] = field(default_factory=list)
    ended: list[EndedUpload] = field(default_factory=list)
    waiting: list[tuple[float, WaitingUpload]] | None = None
    replies: list[str] = field(default_factory=list)
    took_s: float = 0.0


def subject_of(state: CellState | HandsetState) -> Subject:
    return ("cell", state.cell) if isinstance(state, CellState) else ("handset", state.device)
