"""States and decisions as the maps of the wire, in both directions and both column forms."""

import struct
import sys
from operator import itemgetter
from typing import Any

import numpy as np

from ebbline.cell.state import CellPlan, CellState, Ues
from ebbline.checks import shown
from ebbline.coordination.grants import Grant
from ebbline.errors import StateError
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.wire.codec import (
    CELL_OPTIONAL,
    CELL_REQUIRED,
    ECHOED,
    HANDSET_OPTIONAL,
    HANDSET_REQUIRED,
    UPLOAD_OPTIONAL,
    UPLOAD_REQUIRED,
    VERSION,
    Message,
)
from ebbline.wire.errors import RefusedError

State = CellState | HandsetState
Decision = CellPlan | HandsetChoice

_CHOICE = itemgetter("action", "transfer", "at_risk", "reason", "recheck_s")
_FLOAT, _INT, _BYTE, _FLAG = map(np.dtype, ("<f8", "<i8", "u1", "?"))
_UNREADABLE = (KeyError, TypeError, ValueError)
_binary = np.ndarray.tobytes if sys.byteorder == "little" else lambda column: column.byteswap().tobytes()


# The server's side


def cell_state(message: Message) -> CellState:
    get = message.get
    try:
        return CellState(
            cell=message["cell"],
            time_s=message["time_s"],
            slot_s=message["slot_s"],
            capacity_bps=message["capacity_bps"],
            target_bps=message["target_bps"],
            load_bps=message["load_bps"],
            ue=_column("ue", get("ue"), _INT),
            remaining_bytes=_column("remaining_bytes", get("remaining_bytes"), _FLOAT),
            deadline_s=_column("deadline_s", get("deadline_s"), _FLOAT),
            link_bps=_column("link_bps", get("link_bps"), _FLOAT),
            managed_bps=get("managed_bps"),
            load_window_s=get("load_window_s"),
            load_age_s=get("load_age_s"),
            yields=get("yields", False),
        )
    except KeyError:
        raise _missing(message, CELL_REQUIRED) from None


def handset_state(message: Message) -> HandsetState:
    fields = _fields(message, HANDSET_REQUIRED, HANDSET_OPTIONAL)
    for key, dtype in (("remaining_bytes", _FLOAT), ("deadline_s", _FLOAT), ("priority", _INT)):
        if type(fields.get(key)) is bytes:
            fields[key] = _column(key, fields[key], dtype).tolist()
    return HandsetState(**fields)


def upload_report(message: Message) -> dict[str, Any]:
    return _fields(message, UPLOAD_REQUIRED, UPLOAD_OPTIONAL)


def reply_to(request: Message, kind: str) -> Message:
    """The start of any reply: its version and type, and what it repeats of the request."""
    reply = {"v": VERSION, "type": kind}
    for key in ECHOED:
        if key in request:
            reply[key] = request[key]
    return reply


def plan_reply(request: Message, plan: CellPlan) -> Message:
    reply = reply_to(request, "plan")
    if type(request.get("remaining_bytes")) is bytes:
        reply["ue"] = _binary_ues(plan.ue)
        reply["qos"] = plan.qos.tobytes()
        reply["rate_bps"] = _binary(plan.rate_bps)
        reply["floor_bps"] = _binary(plan.floor_bps)
        reply["at_risk"] = plan.at_risk.tobytes()
    else:
        reply["ue"] = plan.ue.tolist() if isinstance(plan.ue, np.ndarray) else plan.ue
        reply["qos"] = plan.qos.tolist()
        reply["rate_bps"] = plan.rate_bps.tolist()
        reply["floor_bps"] = plan.floor_bps.tolist()
        reply["at_risk"] = plan.at_risk.tolist()
    reply["source"] = plan.source
    return reply


def action_reply(request: Message, choice: HandsetChoice) -> Message:
    reply = reply_to(request, "action")
    reply["action"] = choice.action
    reply["transfer"] = choice.transfer
    binary = type(request.get("remaining_bytes")) is bytes
    reply["at_risk"] = bytes(choice.at_risk) if binary else choice.at_risk
    reply["reason"] = choice.reason
    reply["recheck_s"] = choice.recheck_s
    return reply


def grant_reply(request: Message, grant: Grant) -> Message:
    reply = reply_to(request, "grant")
    reply["qos"], reply["rate_bps"], reply["at_risk"], reply["valid_s"] = grant
    return reply


# The client's side


def request_for(state: State) -> Message:
    """The request that carries `state`. A cell's columns go as binary, the quicker form."""
    if isinstance(state, HandsetState):
        fields = {key: getattr(state, key) for key in HANDSET_REQUIRED + HANDSET_OPTIONAL}
        return {"v": VERSION, "type": "handset", **fields}
    if not isinstance(state, CellState):
        raise StateError(f"state is {shown(state)}; it must be a CellState or a HandsetState")
    request = {
        "v": VERSION,
        "type": "cell",
        "cell": state.cell,
        "time_s": state.time_s,
        "slot_s": state.slot_s,
        "capacity_bps": state.capacity_bps,
        "target_bps": state.target_bps,
        "load_bps": state.load_bps,
        "ue": _binary_ues(state.ue),
        "remaining_bytes": _binary(state.remaining_bytes),
        "deadline_s": _binary(state.deadline_s),
        "link_bps": _binary(state.link_bps),
    }
    for key in CELL_OPTIONAL:
        if (value := getattr(state, key)) is not None and value is not False:
            request[key] = value
    return request


def decision_in(reply: Message, state: State) -> Decision:
    """The decision in the reply to `request_for(state)`, just as it would have been made in process."""
    try:
        if isinstance(state, HandsetState):
            return HandsetChoice(*_CHOICE(reply))
        return _plan(reply, state.ue.copy())
    except _UNREADABLE:
        raise _no_answer("decision") from None


def plan_in(reply: Message) -> CellPlan:
    """The plan in the reply to a `load`. Only the server knows its rows."""
    try:
        ue = reply["ue"]
        return _plan(reply, np.frombuffer(ue, _INT).tolist() if type(ue) is bytes else ue)
    except _UNREADABLE:
        raise _no_answer("plan") from None


def _plan(reply: Message, ue: Ues) -> CellPlan:
    rows, floors = len(ue), reply.get("floor_bps")  # an older server gives none
    return CellPlan(
        ue,
        np.frombuffer(reply["qos"], _BYTE, rows).copy(),
        np.frombuffer(reply["rate_bps"], _FLOAT, rows).copy(),
        np.frombuffer(reply["at_risk"], _FLAG, rows).copy(),
        reply["source"],
        np.frombuffer(floors, _FLOAT, rows).copy() if floors is not None else None,  # type: ignore[arg-type]
    )


def _no_answer(wanted: str) -> RefusedError:
    return RefusedError("internal", f"the reply holds no {wanted}; is that an Ebbline server?")


def _fields(message: Message, required: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, Any]:
    fields = {}
    try:
        for key in required:
            fields[key] = message[key]
    except KeyError:
        raise _missing(message, required) from None
    for key in optional:
        if message.get(key) is not None:
            fields[key] = message[key]
    return fields


def _column(key: str, value: Any, dtype: np.dtype[Any]) -> Any:
    if type(value) is not bytes:
        return () if value is None else value  # Go, for one, writes an empty list as nil
    if len(value) % 8:
        raise StateError(f"{key} has {len(value):,} bytes; a binary column has 8 for each row")
    return np.frombuffer(value, dtype)


def _binary_ues(ue: Any) -> Any:
    """Binary if every name fits an int64. Text has no binary form, and stays an array."""
    if isinstance(ue, np.ndarray):
        return _binary(ue)
    try:
        return struct.pack(f"<{len(ue)}q", *ue)
    except struct.error:
        return ue


def _missing(message: Message, keys: tuple[str, ...]) -> StateError:
    return StateError(f"the message lacks {', '.join(key for key in keys if key not in message)}")
