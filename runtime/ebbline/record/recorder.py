"""Writes each state and its decision to the record, before the reply leaves."""

from collections.abc import Sequence

from ebbline.cell.state import CellPlan, CellState
from ebbline.limits import MAX_REMEMBERED
from ebbline.log import Logger
from ebbline.record import snapshots
from ebbline.record.files import RecordWriter
from ebbline.server.deciders import Deciders, Observer
from ebbline.server.watch import Policy
from ebbline.throttle import Throttle
from ebbline.wire import codec, messages
from ebbline.wire.codec import Message
from ebbline.wire.messages import Decision, State

_Subject = tuple[str, snapshots.Name]


class Recorder(Observer):
    """An entry is the wire's request and reply in one map, with the `policy` that decided.

    A cell's entry adds `background_bps`. The first entry about a cell or device in each file, and under each
    policy, adds the `memory` that it was decided with. So a file replays without those that came before it.
    """

    def __init__(self, writer: RecordWriter, deciders: Deciders, logger: Logger) -> None:
        self._writer, self._deciders, self._throttle = writer, deciders, Throttle(logger)
        self._encode = codec.encoder()
        self._policies: dict[_Subject, str] = {}  # of each subject's last entry in this file
        self._begun: dict[_Subject, Message] = {}

    def expect(self, state: State, policy: Policy) -> None:
        try:
            if not self._begun and (self._writer.make_room() or len(self._policies) > 2 * MAX_REMEMBERED):
                self._policies.clear()
        except OSError as error:
            self._fail(error)
        subject = snapshots.subject(state)
        self._begun[subject] = entry = {"policy": policy.sha256}
        if self._policies.get(subject) != policy.sha256:
            self._policies[subject] = policy.sha256
            entry["memory"] = snapshots.freeze(snapshots.take(self._deciders, state))

    def decided(self, states: Sequence[State], decisions: Sequence[Decision]) -> None:
        begun, self._begun = self._begun, {}
        payloads = []
        for state, decision in zip(states, decisions, strict=True):
            request, entry = messages.request_for(state), begun[snapshots.subject(state)]
            if isinstance(decision, CellPlan):
                assert isinstance(state, CellState)
                reply = messages.plan_reply(request, decision)
                entry["background_bps"] = decision.background_bps
            else:
                reply = messages.action_reply(request, decision)
            payloads.append(self._encode(reply | request | entry))
        try:
            if self._writer.write(payloads):
                self._policies.clear()
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        """A full disk costs entries, never a decision. The next entries carry their memories again."""
        self._policies.clear()
        self._throttle.warning("record_failed", reason=error.strerror)
