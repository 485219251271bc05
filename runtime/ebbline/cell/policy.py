"""Cell policies by name or from a file: read, checked and warmed."""

from hashlib import sha256
from typing import Any, Protocol

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from ebbline.cell.choice import Choice
from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.foreign import Foreign
from ebbline.cell.headroom import Headroom
from ebbline.cell.history import NO_HISTORY, observe
from ebbline.cell.model import Interface, Model
from ebbline.cell.paper import Paper, PaperByUe
from ebbline.cell.pricing import Pricing
from ebbline.cell.profile import NO_PROFILE
from ebbline.cell.rules import RULES
from ebbline.cell.slot import new_link, new_row, new_slot
from ebbline.cell.state import CellState
from ebbline.errors import PolicyError
from ebbline.faults import fault_lines
from ebbline.files import BUNDLED, StrPath, read_policy

__all__ = ["CellPolicy", "PolicySource", "load_policy", "parse_policy"]

DESIGNS: dict[str, Any] = {
    "pricing": Pricing,
    "headroom": Headroom,
    "choice": Choice,
    "paper": Paper,
    "paper-ue": PaperByUe,
}
"""How a file's model is fed and read, by the `design` in its metadata."""

# pydantic's own validator, without its model classes, whose import would add a third to a server's start.
_INFO = SchemaValidator(
    schema.typed_dict_schema(
        {
            name: schema.typed_dict_field(expected)
            for name, expected in {
                "kind": schema.literal_schema(["cell"]),
                "format": schema.int_schema(ge=1),
                "design": schema.literal_schema(list(DESIGNS)),
                "acts_per": schema.literal_schema(["row", "ue", "cell"]),
                "features": schema.dict_schema(schema.str_schema(), schema.list_schema(schema.str_schema())),
                "scaling": schema.dict_schema(schema.str_schema(), schema.float_schema(allow_inf_nan=False)),
                "method": schema.str_schema(),
                "scenario": schema.str_schema(),
                "seed": schema.int_schema(),
                "scores": schema.dict_schema(schema.str_schema(), schema.float_schema()),
            }.items()
        },
        extra_behavior="allow",
    )
)


class Decider(Protocol):
    def decide(self, state: CellState, /) -> Any: ...


PolicySource = StrPath | CellPolicy | Decider | None


def load_policy(source: PolicySource = None) -> CellPolicy:
    """The bundled policy, a rule by its name in `RULES`, the policy in an ONNX file, or an object."""
    if isinstance(source, CellPolicy):
        return source
    if isinstance(source, str) and source in RULES:
        return RULES[source]()
    if source in (None, "bundled"):
        return parse_policy(read_policy(BUNDLED / "cell.onnx"), "bundled")
    if isinstance(source, type):
        raise PolicyError(
            f"policy is the class {source.__name__}; make an object of it, as in {source.__name__}()"
        )
    if hasattr(source, "decide"):
        return Foreign(source)
    return parse_policy(read_policy(source), str(source))


def parse_policy(data: bytes, name: str) -> CellPolicy:
    """The policy in a file's bytes. `name` is for messages."""
    model = Model(data, name)
    try:
        info = _INFO.validate_json(model.info_json)
    except ValidationError as error:
        raise PolicyError(fault_lines(f"{name} has bad metadata", error)[0]) from None
    design = DESIGNS[info["design"]]
    named = Interface(info["acts_per"], info["features"], model.outputs)
    if not design.interface.admits(named):
        raise PolicyError(
            f"{name} has other features or outputs than a {info['design']} policy; train it again"
        )
    try:
        policy: CellPolicy = design(design.interface.feeding(model, named), **info["scaling"])
        _warm(policy)
    except Exception as error:  # whatever a model raises, the file is the cause
        raise PolicyError(f"{name} fails on a trial state: {str(error)[:200]}") from None
    policy.name, policy.sha256, policy.info = name, sha256(data).hexdigest(), info
    return policy


def _warm(policy: CellPolicy) -> None:
    """Plan one cell and then two, which also shows a model whose batch size is frozen."""
    slots = []
    for count in (3, 1, 2):
        rows = [new_row(ue, new_link(ue, 4e6), 7e6, 60.0 * (ue + 1)) for ue in range(count)]
        slots.append(slot := new_slot(1.0, 1.0, 4e7, 3e7, rows))
        slot.history = observe(NO_HISTORY, slot, 2e7, 0.0, 0.0)
        slot.profile = NO_PROFILE
    plan(slots[:1], policy)
    plan(slots[1:], policy)
