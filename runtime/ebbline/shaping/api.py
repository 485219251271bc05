"""Declarations: `POST /uploads`, and `GET` and `DELETE` on `/uploads/ID`. It knows no sockets."""

import hmac
from ipaddress import ip_address
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ebbline.cell.state import LARGEST
from ebbline.errors import LimitError
from ebbline.faults import faults
from ebbline.progress import EndedUpload, WaitingUpload
from ebbline.shaping.journal import JournalError
from ebbline.shaping.packets import Address, unmapped
from ebbline.shaping.shaper import Shaper

MAX_DEADLINE_S = 366 * 86_400
"""A longer one is more likely a date than a time from now."""

_Amount = Annotated[float, Field(gt=0, le=LARGEST, allow_inf_nan=False)]


def _address(text: str) -> str:
    return str(ip_address(text))


class Declaration(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    remaining_bytes: _Amount
    deadline_s: Annotated[float, Field(gt=0, le=MAX_DEADLINE_S, allow_inf_nan=False)]
    link_bps: _Amount | None = None
    address: Annotated[str, Field(max_length=64), AfterValidator(_address)] | None = None


class Call(NamedTuple):
    caller: Address
    method: str
    path: str
    authorization: bytes | None
    body: bytes


class Answer(NamedTuple):
    status: int
    body: dict[str, Any] | None = None
    headers: tuple[tuple[str, str], ...] = ()


def refusal(status: int, reason: str, *headers: tuple[str, str]) -> Answer:
    return Answer(status, {"error": reason}, headers)


class Api:
    """A device sees only its own uploads. A caller with the `token` is the operator, who may act for any."""

    def __init__(self, shaper: Shaper, token: bytes | None) -> None:
        self._shaper, self._token = shaper, token

    def answer(self, call: Call) -> Answer:
        operator = call.authorization is not None
        if call.authorization is not None and not self._is_token(call.authorization):
            return refusal(401, "that is not the operator's token", ("WWW-Authenticate", "Bearer"))
        match call.path.partition("?")[0].strip("/").split("/"), call.method:
            case ["uploads"], "POST":
                return self._declare(call, operator)
            case ["uploads"], _:
                return refusal(405, "/uploads takes POST", ("Allow", "POST"))
            case ["uploads", name], "GET" | "DELETE":
                return self._visit(name, call, operator)
            case ["uploads", _], _:
                return refusal(405, "an upload takes GET and DELETE", ("Allow", "GET, DELETE"))
        return refusal(404, "there is no such path; declare an upload with POST /uploads")

    def _declare(self, call: Call, operator: bool) -> Answer:
        try:
            declared = Declaration.model_validate_json(call.body)
        except ValidationError as error:
            return refusal(
                400, "; ".join(f"{key or 'the body'}: {reason}" for key, reason in faults(error)[:5])
            )
        address = call.caller if declared.address is None else unmapped(ip_address(declared.address))
        if address != call.caller and not operator:
            return refusal(
                403, f"only the operator, with the token, may declare for another address than {call.caller}"
            )
        try:
            upload = self._shaper.declare(
                address, declared.remaining_bytes, declared.deadline_s, declared.link_bps
            )
        except LimitError as error:
            return refusal(429, str(error))
        except JournalError as error:
            return refusal(503, str(error))
        return Answer(201, _waiting(self._shaper.look(upload)), (("Location", f"/uploads/{upload.id}"),))

    def _visit(self, name: str, call: Call, operator: bool) -> Answer:
        upload, ended = self._shaper.uploads.get(name), self._shaper.endings.get(name)
        if upload and (operator or upload.address == call.caller):
            if call.method == "GET":
                return Answer(200, _waiting(self._shaper.look(upload)))
            self._shaper.withdraw(upload)
        elif not (ended and (operator or ended.device == str(call.caller))):
            return refusal(404, f"{call.caller} has no such upload")
        elif call.method == "GET":
            return Answer(200, _ended(ended, self._shaper.clock()))
        self._shaper.endings.pop(name, None)
        return Answer(204)

    def _is_token(self, authorization: bytes) -> bool:
        scheme, _, given = authorization.partition(b" ")
        return (
            bool(self._token)
            and scheme.lower() == b"bearer"
            and hmac.compare_digest(given.strip(), self._token or b"")
        )


def _waiting(upload: WaitingUpload) -> dict[str, Any]:
    return _shown(upload, "waiting", upload.remaining_bytes, upload.deadline_s, upload.at_risk)


def _ended(upload: EndedUpload, now_s: float) -> dict[str, Any]:
    remaining_bytes = upload.late_bytes if upload.outcome == "abandoned" else 0.0
    return _shown(upload, upload.outcome, remaining_bytes, upload.due_s - now_s, upload.outcome != "in_time")


def _shown(
    upload: WaitingUpload | EndedUpload, state: str, remaining_bytes: float, deadline_s: float, at_risk: bool
) -> dict[str, Any]:
    return {
        "id": upload.content,
        "at_risk": at_risk,
        "state": state,
        "remaining_bytes": round(remaining_bytes),
        "deadline_s": round(deadline_s, 1),
        "address": upload.device,
        "cell": upload.cell,
    }
