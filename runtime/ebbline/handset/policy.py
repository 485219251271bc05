"""A handset policy and its file, which docs/handset-format.md describes."""

import json
import math
import sys
from array import array
from collections.abc import Sized
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

import msgpack

from ebbline.checks import name as checked_name
from ebbline.checks import shown
from ebbline.errors import PolicyError
from ebbline.files import BUNDLED, EXPORT_ADVICE, StrPath, policy_kind, read_policy, write_atomically
from ebbline.handset.foreign import Adviser
from ebbline.handset.snapshot import thawed
from ebbline.handset.state import LARGEST, HandsetState
from ebbline.handset.table import Axes, Costs, Margins, Table

if TYPE_CHECKING:
    from ebbline.log import Logger

FORMAT = 1

MAX_AXIS = 4096
"""Entries in any list of a file."""

MAX_VALUES = 2_000_000
"""Entries in all its lists and maps together. Each may take a hundred times its size in the file."""

_AXES = ("deadlines_s", "sizes_bytes", "cellular_bps", "wifi_bps")
_DIGEST_BYTES = 32


@dataclass(frozen=True, slots=True, eq=False)
class HandsetPolicy:
    """A table with what it takes to use it.

    Attributes:
        about: Where it came from and how it scored.
        devices: Snapshots of the devices whose routines and needs were saved with it.
        adviser: A user's object that proposes in the table's place. The table answers when it fails.
        guarded: Whether deadlines overrule the table. Only a simulation turns this off.
    """

    table: Table = field(repr=False)
    margins: Margins
    costs: Costs
    about: dict[str, Any] = field(repr=False)
    name: str = "unsaved"
    sha256: str = ""
    devices: dict[str | int, Any] = field(default_factory=dict, repr=False)
    adviser: Adviser | None = None
    guarded: bool = True

    @property
    def info(self) -> dict[str, Any]:
        """What `ebbline inspect` shows."""
        if self.adviser is not None:
            return {"kind": "handset", "method": f"{self.name}, inside the guards"}
        axes = self.table.axes
        return {
            **self.about,
            "kind": "handset",
            "format": FORMAT,
            "sha256": self.sha256,
            **({"devices": len(self.devices)} if self.devices else {}),
            "guard": asdict(self.margins),
            "axes": {
                "shape": list(axes.shape),
                "slot_s": axes.deadlines_s[0],
                "longest_deadline_s": axes.deadlines_s[-1],
                "largest_size_bytes": axes.sizes_bytes[-1][-1],
                **{name: getattr(axes, name) for name in _AXES[2:]},
            },
        }


class Decider(Protocol):
    """Answers a state with an action, or with an object that has `action` and perhaps `transfer`."""

    def decide(self, state: HandsetState, /) -> Any: ...


PolicySource = StrPath | HandsetPolicy | Decider | None


def load_policy(source: PolicySource = None, logger: "Logger | None" = None) -> HandsetPolicy:
    """The policy in a file, the bundled one, or one that asks an object and logs its failures."""
    if isinstance(source, HandsetPolicy):
        return source
    if isinstance(source, type):
        raise PolicyError(f"{source.__name__} is a class; make an object of it")
    if hasattr(source, "decide"):
        return replace(
            load_policy(), about={}, name=type(source).__name__, sha256="", adviser=Adviser(source, logger)
        )
    if source in (None, "bundled"):
        return parse_policy(read_policy(BUNDLED / "handset.msgpack"), "bundled")
    return parse_policy(read_policy(source), str(source))


def save_policy(path: StrPath, policy: HandsetPolicy) -> None:
    """Write a policy's file. A crash leaves the old file or the new."""
    write_atomically(path, _packed(policy))


def pack_policy(policy: HandsetPolicy) -> bytes:
    """The bytes of a policy's file."""
    return bytes(_packed(policy))


def _packed(policy: HandsetPolicy) -> Any:
    """A view of those bytes in the packer's own buffer, since each copy adds a megabyte to a small process.

    The checksum is the last value, and covers every byte before it.
    """
    content = {
        "kind": "handset",
        "format": FORMAT,
        "about": policy.about,
        "guard": asdict(policy.margins),
        "costs": policy.costs._asdict(),
        "axes": {name: getattr(policy.table.axes, name) for name in _AXES},
        "q": memoryview(_little_endian(policy.table.q)),
        **({"devices": msgpack.packb(list(policy.devices.items()))} if policy.devices else {}),
        "checksum": bytes(_DIGEST_BYTES),
    }
    packer = msgpack.Packer(autoreset=False, buf_size=4 * len(policy.table.q) + 2**16)
    packer.pack(content)
    content["checksum"] = sha256(packer.getbuffer()[:-_DIGEST_BYTES]).digest()
    packer.reset()
    packer.pack(content)
    return packer.getbuffer()


def parse_policy(data: bytes, name: str) -> HandsetPolicy:
    """The policy in a file's bytes, wholly checked: one that loads can answer any state."""
    if policy_kind(data) == "cell":
        raise PolicyError(
            f"{name} is a cell policy or another ONNX model, not a handset policy. {EXPORT_ADVICE}"
        )
    values = 0

    def counted(container: Sized) -> Sized:
        nonlocal values
        if (values := values + len(container)) > MAX_VALUES:
            raise PolicyError(
                f"{name} holds more than {MAX_VALUES:,} values beside its table, which is the limit"
            )
        return container

    try:
        content = msgpack.unpackb(
            data,
            list_hook=counted,
            object_hook=counted,
            max_array_len=MAX_AXIS,
            max_map_len=256,
            max_ext_len=0,
        )
    except (ValueError, TypeError, RecursionError, msgpack.UnpackException):
        raise PolicyError(f"{name} is not a handset policy, or is cut short") from None
    if not isinstance(content, dict) or content.get("kind") != "handset":
        raise PolicyError(f"{name} is not a handset policy")
    if content.get("format") != FORMAT:
        raise PolicyError(
            f"{name} is of format {shown(content.get('format'))}; this version of Ebbline reads {FORMAT}"
        )
    if sha256(memoryview(data)[:-_DIGEST_BYTES]).digest() != content.get("checksum"):
        raise PolicyError(f"{name} is damaged: its checksum does not match")
    try:
        about = dict(json.loads(json.dumps(content["about"], allow_nan=False)))
        costs = Costs(*(_number(key, content["costs"][key], 0.0) for key in Costs._fields))
        table = _table(content["axes"], content["q"])
        margins = Margins(*(_number(key, content["guard"][key], 1e-6) for key in Margins.__match_args__))
        _number("share", margins.share, 1e-6, 1.0)
        devices = _devices(content["devices"]) if "devices" in content else {}
    except KeyError as error:
        raise PolicyError(f"{name} is malformed: it lacks {error}") from None
    except (ValueError, TypeError, RecursionError, msgpack.UnpackException) as error:
        raise PolicyError(f"{name} is malformed: {error}") from None
    return HandsetPolicy(table, margins, costs, about, name, sha256(data).hexdigest(), devices)


def _devices(data: bytes) -> dict[str | int, Any]:
    devices = {
        checked_name("device", device): snapshot for device, snapshot in msgpack.unpackb(data, max_ext_len=0)
    }
    for snapshot in devices.values():
        thawed(snapshot)
    return devices


def _table(edges: Any, values: Any) -> Table:
    deadlines = _rising("deadlines_s", edges["deadlines_s"], 1, 1e-6)
    sizes = [_rising("sizes_bytes", row, 2, 0.0) for row in edges["sizes_bytes"]]
    if len(sizes) != len(deadlines) or any(len(row) != len(sizes[0]) or row[0] for row in sizes):
        raise ValueError("sizes_bytes needs a row for each deadline, all of one length and starting at 0")
    axes = Axes(
        deadlines,
        sizes,
        _rising("cellular_bps", edges["cellular_bps"], 2, 0.0),
        _rising("wifi_bps", edges["wifi_bps"], 2, 1e-6),
    )
    if not isinstance(values, bytes) or len(values) != 4 * math.prod(axes.shape):
        raise ValueError(f"q does not hold the {math.prod(axes.shape):,} values that the axes call for")
    q = _little_endian(array("f", values))
    if not math.isfinite(sum(q)):
        raise ValueError("q holds a value that is not finite")
    return Table(axes, q)


def _number(key: str, value: Any, least: float, most: float = LARGEST) -> float:
    if type(value) not in (int, float) or not least <= value <= most:
        raise ValueError(f"{key} holds {shown(value)}; it must be a number from {least:g} to {most:g}")
    return float(value)


def _rising(key: str, values: Any, fewest: int, least: float) -> list[float]:
    numbers = [_number(key, value, least) for value in values]
    if len(numbers) < fewest or any(low >= high for low, high in pairwise(numbers)):
        raise ValueError(f"{key} must rise, and have at least {fewest} values")
    return numbers


def _little_endian(values: "array[float]") -> "array[float]":
    if sys.byteorder == "big":
        values = values[:]
        values.byteswap()
    return values
