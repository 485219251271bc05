"""Frames to maps and back, in bounded time and memory whatever a peer sends.

msgpack allocates a list from its declared length, and makes a 56-byte object of a one-byte empty array. So
only a small frame is unpacked in one call. Any other is first walked without building anything, and then
only the keys of the protocol are unpacked.
"""

from collections.abc import Callable
from typing import Any

import msgpack

from ebbline.checks import shown
from ebbline.limits import MAX_MESSAGE_BYTES, MAX_ROWS
from ebbline.wire.errors import RefusedError

Message = dict[str, Any]

VERSION = 1

MAX_FRAME_BYTES = 2 * MAX_MESSAGE_BYTES
"""A frame up to this size gets an `error`. ZeroMQ drops the sender of a larger one, unread."""

MAX_KEYS = 4096
"""Keys in one message, known or not. Each costs a step of the walk."""

MAX_VALUE_BYTES = 16 * 2**10
"""Any value but a column. An `id` is sent back, so its size must be bounded."""

ECHOED = ("id", "cell", "device", "time_s")
CELL_REQUIRED = ("cell", "time_s", "slot_s", "capacity_bps", "target_bps", "load_bps")
CELL_OPTIONAL = ("managed_bps", "load_window_s", "load_age_s", "yields")
HANDSET_REQUIRED = ("remaining_bytes", "deadline_s", "cellular_bps", "wifi_bps")
HANDSET_OPTIONAL: tuple[str, ...] = (
    "device",
    "time_s",
    "cellular_budget_bytes",
    "budget_renews_s",
    "priority",
)
HANDSET_OPTIONAL += ("wifi_metered", "cellular_metered", "low_power", "cell_room_bps")
UPLOAD_REQUIRED = ("cell", "ue", "content", "remaining_bytes", "deadline_s")
UPLOAD_OPTIONAL = ("link_bps", "time_s", "abandoned")
COLUMNS = ("ue", "remaining_bytes", "deadline_s", "link_bps")

_KNOWN = frozenset(("v", "type", "id", "most", *COLUMNS, *CELL_REQUIRED, *CELL_OPTIONAL)).union(
    HANDSET_REQUIRED, HANDSET_OPTIONAL, UPLOAD_REQUIRED, UPLOAD_OPTIONAL
)
_SHORT_ARRAY = 512  # 1,024 nested arrays that each claim this length take 4 MB
_UNREADABLE = (ValueError, TypeError, OverflowError, msgpack.UnpackException)


def encoder() -> Callable[[Message], bytes]:
    """A function that packs a map, NumPy's values included. It keeps its buffer, so it is for one thread."""
    encode: Callable[[Message], bytes] = msgpack.Packer(default=_plain, buf_size=2048).pack
    return encode


def decode(frame: bytes) -> Message:
    """The map in a request's frame. Keys that the protocol does not know may be left out."""
    if len(frame) <= MAX_VALUE_BYTES:
        try:
            message = msgpack.unpackb(frame, max_array_len=_SHORT_ARRAY, max_map_len=_SHORT_ARRAY)
        except _UNREADABLE:
            pass  # the walk names the fault, or finds that it lies under an unknown key
        else:
            if type(message) is dict:
                return message
    elif len(frame) > MAX_MESSAGE_BYTES:
        raise RefusedError("too_large", f"the message has {len(frame):,} bytes; the limit is 8 MiB")
    return {key: _value(key, packed) for key, packed in _walk(frame).items()}


def salvage(frame: bytes) -> Message:
    """What can be read of the keys that a reply repeats, from a frame that `decode` refused."""
    try:
        return {key: _value(key, packed) for key, packed in _walk(frame).items() if key in ECHOED}
    except RefusedError:
        return {}


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars, where a device may have no NumPy
        return value.tolist()
    raise TypeError(f"it holds {shown(value)}")


def _walk(frame: bytes) -> dict[str, memoryview]:
    """The packed value of each known key. Once this returns, every declared length is known to be true."""
    view, values = memoryview(frame), {}
    unpacker = msgpack.Unpacker(max_buffer_size=len(frame) + 1, read_size=len(frame) + 1)
    try:
        unpacker.feed(frame)
        if (keys := unpacker.read_map_header()) > MAX_KEYS:
            raise RefusedError("too_large", f"the message has {keys:,} keys; the limit is {MAX_KEYS:,}")
        for _ in range(keys):
            start = unpacker.tell()
            unpacker.skip()
            middle = unpacker.tell()
            unpacker.skip()
            if middle - start < 32 and (0xA0 <= frame[start] <= 0xBF or 0xD9 <= frame[start] <= 0xDB):
                key = msgpack.unpackb(view[start:middle], unicode_errors="replace")
                if key in _KNOWN:
                    values[key] = view[middle : unpacker.tell()]
    except _UNREADABLE:
        raise RefusedError("bad_frame", "the message is not one frame holding a whole msgpack map") from None
    if unpacker.tell() != len(frame):
        raise RefusedError("bad_frame", "the frame goes on after its msgpack map")
    return values


def _value(key: str, packed: memoryview) -> Any:
    try:
        if len(packed) <= MAX_VALUE_BYTES:
            return msgpack.unpackb(packed)
        if key not in COLUMNS:
            raise RefusedError("too_large", f"{key} takes {len(packed):,} bytes; the limit is 16 KiB")
        if packed[0] == 0xDD and (rows := int.from_bytes(packed[1:5])) > MAX_ROWS:
            raise RefusedError("too_large", f"{key} has {rows:,} rows; the limit is {MAX_ROWS:,}")
        arrays = 0

        def flat(array: list[Any]) -> list[Any]:
            nonlocal arrays
            if (arrays := arrays + 1) > 1:
                raise RefusedError("bad_state", f"{key} holds arrays; it must be one value for each row")
            return array

        return msgpack.unpackb(packed, max_array_len=MAX_ROWS, max_map_len=0, list_hook=flat)
    except _UNREADABLE:
        raise RefusedError("bad_state", f"{key} holds something other than numbers or UTF-8 text") from None
