import inspect
import tracemalloc

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbline import CellState, Client, HandsetState
from ebbline.wire import codec
from ebbline.wire.errors import RefusedError

PING = {"v": 1, "type": "ping", "id": 7}
MIB = 2**20


def with_value(key, packed):
    return b"\x84" + msgpack.packb(PING)[1:] + msgpack.packb(key) + packed


def array(length):
    return b"\xdd" + length.to_bytes(4)


@pytest.mark.parametrize(
    "frame",
    [b"", b"\xc1", b"\x01", b"\x90", b'{"v": 1}', msgpack.packb(PING)[:-1], msgpack.packb(PING) + b"\x00"],
)
def test_a_frame_that_is_not_one_whole_map_is_refused(frame):
    with pytest.raises(RefusedError) as refusal:
        codec.decode(frame)
    assert refusal.value.code == "bad_frame"


@pytest.mark.parametrize(
    "packed",
    [
        msgpack.packb({1: 2}),
        b"\xa2\xff\xfe",
        b"\xd5\xff\x00\x00",
        msgpack.packb(list(range(200_000))),
    ],
    ids=["integer keys", "bad UTF-8", "bad timestamp", "long array"],
)
def test_an_unknown_key_is_ignored_whatever_it_holds(packed):
    assert codec.decode(with_value("vendor", packed)) == PING


@pytest.mark.parametrize("maker", [CellState, HandsetState, Client.upload])
def test_a_long_frame_keeps_every_field_of_a_request(maker):
    fields = dict.fromkeys(inspect.signature(maker).parameters.keys() - {"self"}, 1)
    assert codec.decode(msgpack.packb(fields | {"pad": bytes(MIB)})) == fields


BOMBS = {
    "false lengths": lambda: with_value("ue", array(100_000) * 1000 + bytes(120_000)),
    "small false lengths": lambda: with_value("ue", b"\xdc\x3e\x80" * 1000 + bytes(13_000)),
    "empty arrays": lambda: with_value("ue", array(80) + (array(100_000) + b"\x90" * 100_000) * 80),
    "empty maps": lambda: with_value("ue", array(80) + (array(100_000) + b"\x80" * 100_000) * 80),
    "too many rows": lambda: with_value("ue", array(8_000_000) + b"\x80" * 8_000_000),
    "too many keys": lambda: b"\xdf" + (4_000_000).to_bytes(4) + bytes(8_000_000),
    "huge id": lambda: with_value("cell", array(8_000_000) + b"\x90" * 8_000_000),
    "deep": lambda: with_value("ue", b"\x91" * MIB + b"\x00"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_frame_cannot_ask_for_much_more_memory_than_it_takes(name):
    frame = BOMBS[name]()
    tracemalloc.start()
    try:
        with pytest.raises(RefusedError):
            codec.decode(frame)
        assert tracemalloc.get_traced_memory()[1] < 24 * MIB
    finally:
        tracemalloc.stop()


def test_the_limit_is_exactly_8_mib():
    def padded(size):
        return with_value("pad", msgpack.packb(bytes(size - len(with_value("pad", b"")) - 5)))

    assert len(padded(8 * MIB)) == 8 * MIB
    assert codec.decode(padded(8 * MIB)) == PING
    with pytest.raises(RefusedError, match="8 MiB"):
        codec.decode(padded(8 * MIB + 1))


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.text() | st.binary()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(st.sampled_from(["id", "cell", *codec.COLUMNS]), scalars | st.lists(scalars)))
def test_the_walk_reads_what_msgpack_reads(message):
    assert codec.decode(msgpack.packb(message | {"pad": bytes(20_000)})) == message
