"""All that a server knows and decides, with no sockets and no bytes."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import Any, Protocol

from ebbline import checks
from ebbline.cell.state import CellPlan, CellState
from ebbline.coordination.coordinator import Coordinator
from ebbline.coordination.grants import Grant
from ebbline.events import Activity
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.limits import MAX_NAME_CHARS, MAX_OWNED_DEVICES
from ebbline.log import Logger
from ebbline.progress import EndedUpload, Name, WaitingUpload
from ebbline.server.board import Board
from ebbline.server.deciders import Deciders
from ebbline.server.router import Sender
from ebbline.throttle import Throttle

Observer = Callable[[Activity], None]


class Keeper(Protocol):
    """Keeps the uploads in the coordinator's place, as the shaper does."""

    def report(self, report: dict[str, Any], sender: Sender, /) -> Grant: ...

    def waiting(self) -> Iterable[WaitingUpload]: ...


class Site:
    """Decides, and gathers what happens into one `Activity` for its observers.

    A process with a loop of its own calls `decide` and `ended` on the thread that steps its server.

    Attributes:
        keeper: If set, it takes devices' reports, and the coordinator does not.
        recorder: An observer that hears before the replies leave, so that a kill loses nothing that was answered.
        observers: Those that hear afterwards, so that they delay no reply.
    """

    def __init__(self, deciders: Deciders, logger: Logger) -> None:
        self.deciders, self.board, self.activity = deciders, Board(), Activity()
        self.coordinator = Coordinator(self, logger=logger, on_ended=self.ended)
        self.keeper: Keeper | None = None
        self.recorder: Observer | None = None
        self.observers: list[Observer] = [self.board.observe]
        self._devices: dict[str, OrderedDict[Name, None]] = {}  # each owner's, the longest silent first
        self._throttle = Throttle(logger)

    def decide(self, state: CellState) -> CellPlan:
        return self.decide_many([state])[0]

    def decide_many(self, states: Sequence[CellState]) -> list[CellPlan]:
        return self.deciders.plan(states, self.activity.decided, bare=False)

    def ended(self, upload: EndedUpload) -> None:
        self.activity.ended.append(upload)

    def report(self, report: dict[str, Any], sender: Sender) -> Grant:
        if self.keeper:
            return self.keeper.report(report, sender)
        return self.coordinator.upload(**report, owner=sender.owner)

    def waiting(self) -> Iterable[WaitingUpload]:
        return (self.keeper or self.coordinator).waiting()

    def list_waiting(self) -> int:
        """Put the uploads that wait into the activity, and say how many they are."""
        cells, listed = self.board.cells(), []
        for upload in self.waiting():
            if cell := cells.get(upload.cell):
                listed.append((cell.state.time_s + cell.silent_s(), upload))
        self.activity.waiting = listed
        return len(listed)

    def own_device(self, owner: str, device: object) -> str:
        """The name under which an owner's device is remembered. No other owner can reach it."""
        name = f"{owner}/{checks.name('device', device)!r}"  # an owner's name is a file's, so it has no slash
        if len(name) > MAX_NAME_CHARS:
            name = sha256(ascii(name).encode()).hexdigest()
        return name

    def choose(self, state: HandsetState, owner: str | None) -> HandsetChoice:
        """An owner that has too many devices loses the memory of its own longest silent one."""
        new = False
        if owner is not None and state.device is not None:
            devices = self._devices.setdefault(owner, OrderedDict())
            new = state.device not in devices
            devices[state.device] = None
            devices.move_to_end(state.device)
            if len(devices) > MAX_OWNED_DEVICES:
                self.deciders.agent.restore(devices.popitem(last=False)[0], None)
        return self.deciders.choose(state, self.activity.decided, new=new)

    def record(self) -> None:
        if self.recorder:
            self._tell(self.recorder, self.activity)

    def settle(self, took_s: float) -> None:
        """End the activity, which has been recorded, and tell the observers of it."""
        activity, self.activity = self.activity, Activity()
        activity.took_s = took_s
        for observe in self.observers:
            self._tell(observe, activity)

    def _tell(self, observe: Observer, activity: Activity) -> None:
        try:
            observe(activity)
        except Exception as error:  # watching must never cost a site its plans
            self._throttle.error("observer_failed", exc_info=error)
