import hashlib
import math
import random
import struct

import msgpack
import numpy as np
import pytest

import ebbline
from ebbline import CellController, HandsetAgent, HandsetState
from ebbline.files import BUNDLED
from ebbline.server.deciders import Deciders
from ebbline.server.service import Service
from ebbline.server.site import Site
from ebbline.wire.errors import CODES

HANDSET = {"remaining_bytes": 50e6, "deadline_s": 600.0, "cellular_bps": 6e6, "wifi_bps": 0.0}
UPLOAD = {"v": 1, "type": "upload", "cell": "enb-1", "ue": "cam", "content": 1, "link_bps": None}
UPLOAD |= {"remaining_bytes": 1e6, "deadline_s": 100}


def binary(message):
    rows = len(message["ue"])
    columns = {
        key: struct.pack(f"<{rows}d", *message[key]) for key in ("remaining_bytes", "deadline_s", "link_bps")
    }
    return message | columns | {"ue": struct.pack(f"<{rows}q", *message["ue"])}


def test_a_plan_is_the_controllers_own(ask, message, state, values):
    controller = CellController()
    for slot in range(5):
        reply = ask(message(slot) | {"id": f"r{slot}", "vendor": [1, 2]})
        assert values(reply) == values(controller.decide(state(slot)))
    assert any(reply["rate_bps"])
    assert list(reply) == [
        "v",
        "type",
        "id",
        "cell",
        "time_s",
        "ue",
        "qos",
        "rate_bps",
        "floor_bps",
        "at_risk",
        "source",
    ]
    assert list(reply.values())[:6] == [1, "plan", "r4", "enb-1", 1_798_000_004.0, [0, 0, 1, 1, 2, 2]]


@pytest.mark.parametrize("rows", [0, 1, 6, 100_000])
def test_binary_columns_give_the_same_plan_in_binary(ask, message, rows):
    plain, packed = ask(message(rows=rows)), ask(binary(message(rows=rows)))
    for key, code in {"ue": "q", "qos": "B", "rate_bps": "d", "at_risk": "?"}.items():
        assert list(struct.unpack(f"<{rows}{code}", packed[key])) == plain[key]


def test_nil_is_a_column_with_no_rows(ask, message):
    nil = dict.fromkeys(("ue", "remaining_bytes", "deadline_s", "link_bps"))
    assert ask(message() | nil)["rate_bps"] == ask(message() | nil | {"type": "load"})["rate_bps"] == []
    assert "link_bps has 0 rows but ue has 6" in ask(message() | {"link_bps": None})["message"]


def test_the_reply_takes_the_form_of_remaining_bytes(ask, message):
    plain, packed = message(), binary(message())
    assert ask(packed | {"remaining_bytes": plain["remaining_bytes"]})["ue"] == plain["ue"]
    assert ask(plain | {"remaining_bytes": packed["remaining_bytes"]})["ue"] == packed["ue"]
    named = ask(packed | {"ue": list("abcdef")})
    assert (named["ue"], type(named["qos"])) == (list("abcdef"), bytes)


def test_integers_pass_for_floats_and_nil_for_absent(ask, message, values):
    floats = message() | {"load_bps": 2e7}
    whole = {key: int(value) if type(value) is float else value for key, value in floats.items()}
    whole |= {"link_bps": [8_000_000] * 6, "managed_bps": None}
    assert values(ask(whole)) == values(ask(floats))
    assert type(ask(whole)["time_s"]) is int


@pytest.mark.parametrize("extra", [{}, {"cellular_budget_bytes": 0, "deadline_s": 5}, {"wifi_bps": None}])
def test_a_choice_is_the_agents_own(ask, extra):
    choice = HandsetAgent().decide(HandsetState(**HANDSET | extra))
    reply = ask({"v": 1, "type": "handset", "device": "p", **HANDSET, **extra})
    made = {key: getattr(choice, key) for key in ("action", "transfer", "at_risk", "reason", "recheck_s")}
    assert reply == {"v": 1, "type": "action", "device": "p", **made}


def test_a_handset_may_send_binary_columns(ask):
    columns = {"remaining_bytes": struct.pack("<2d", 1e3, 1e9), "deadline_s": struct.pack("<2d", 600, 1)}
    assert ask({"v": 1, "type": "handset", **HANDSET, **columns})["at_risk"] == b"\x00\x01"


def test_a_load_plans_the_uploads_that_were_reported(ask, message):
    grant = ask(UPLOAD | {"id": 3})
    assert list(grant) == ["v", "type", "id", "cell", "qos", "rate_bps", "at_risk", "valid_s"]
    assert 8e6 / 100 <= grant["rate_bps"] < 2 * 8e6 / 100
    load = {key: value for key, value in message().items() if not isinstance(value, list)} | {"type": "load"}
    assert ask(load)["ue"] == ["cam"]
    ask(UPLOAD | {"remaining_bytes": 0})
    assert ask(load | {"time_s": load["time_s"] + 1})["ue"] == []


def test_pong_has_the_digests_of_the_files(ask):
    files = {"cell": "cell.onnx", "handset": "handset.msgpack"}
    digests = {
        kind: hashlib.sha256((BUNDLED / name).read_bytes()).hexdigest() for kind, name in files.items()
    }
    pong = {"v": 1, "type": "pong", "version": ebbline.__version__, "policies": digests}
    assert ask({"v": 1, "type": "ping"}) == pong


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"v": 2}, "bad_version", "v is 2"),
        ({"v": True}, "bad_version", "True"),
        ({"v": ...}, "bad_version", "missing"),
        ({"type": "plan"}, "bad_type", "'plan'"),
        ({"type": ["cell"]}, "bad_type", "['cell']"),
        ({"slot_s": ..., "load_bps": ...}, "bad_state", "lacks slot_s, load_bps"),
        ({"load_bps": math.nan}, "bad_state", "load_bps is nan"),
        ({"load_bps": "21e6"}, "bad_state", "load_bps"),
        ({"load_bps": msgpack.Timestamp(1)}, "bad_state", "load_bps"),
        ({"link_bps": [1.0]}, "bad_state", "link_bps has 1 rows"),
        ({"link_bps": bytes(47)}, "bad_state", "47 bytes"),
        ({"link_bps": msgpack.ExtType(1, b"")}, "bad_state", "link_bps"),
        ({"ue": [0] * 100_001}, "too_large", "100,000"),
        ({"ue": bytes(8 * 100_001)}, "too_large", "100,000"),
        ({"pad": bytes(9 * 2**20)}, "too_large", "8 MiB"),
        ({"type": "load"}, "bad_state", "a load has none"),
        ({"type": "upload"}, "bad_state", "lacks content"),
        ({"type": "handset"}, "bad_state", "lacks cellular_bps, wifi_bps"),
    ],
)
def test_a_wrong_request_is_named_and_changes_no_history(ask, message, state, values, change, code, words):
    controller = CellController()
    controller.decide(state(0))
    ask(message(0))
    wrong = {key: value for key, value in (message(2) | change | {"id": 9}).items() if value is not ...}
    error = ask(wrong)
    assert (error["type"], error["code"], error["id"], error["cell"]) == ("error", code, 9, "enb-1")
    assert words in error["message"]
    assert values(ask(message(1))) == values(controller.decide(state(1)))


def test_a_flood_of_wrong_requests_is_one_short_log_line(ask, logs):
    for _ in range(100):
        ask({"v": 1, "type": "x" * 10_000})
    assert len(logs.entries) == 1
    assert len(str(logs.entries)) < 300


def test_an_id_too_deep_to_send_back_still_gets_a_reply(ask):
    for depth in (500, 600, 1022, 1023):
        frame = b"\x83" + msgpack.packb({"v": 1, "type": "ping"})[1:] + b"\xa2id" + b"\x91" * depth + b"\x00"
        assert ask(frame)["type"] == "pong"


def test_a_fault_of_the_servers_own_is_an_error_reply(ask, message, monkeypatch, logged):
    with monkeypatch.context() as patch:
        patch.setattr(CellController, "decide_many", lambda *_: 1 / 0)
        assert ask(message())["code"] == "internal"
    assert logged("request_failed")
    assert ask(message())["type"] == "plan"


def test_a_batch_is_answered_as_its_requests_would_be_in_turn(service, logger, message):
    pick = random.Random(1)
    requests = [message(slot // 3, cell=pick.randrange(4), rows=pick.randrange(9)) for slot in range(60)]
    requests = [binary(request) if pick.random() < 0.5 else request for request in requests]
    requests[10:10] = [{"v": 1, "type": "handset", **HANDSET}, {"v": 3}, message(4, 1, 0) | {"type": "load"}]
    frames = [msgpack.packb(request) for request in requests]
    alone = Service(Site(Deciders(None, None, logger), logger), logger)
    assert service.answer(frames) == [alone.answer([frame])[0] for frame in frames]


def test_no_damage_to_a_request_gets_past_the_checks(ask, message, logged):
    pick = random.Random(2)
    samples = [
        message(),
        binary(message()),
        UPLOAD,
        {"v": 1, "type": "handset", "device": 1, "time_s": 0, **HANDSET},
    ]
    odd = [None, True, -1, 0, 2**64 - 1, 1e308, -1e308, 5e-324, math.inf, "", b"", [], {}, [[]], [None] * 6]
    seen = set()
    for _ in range(2500):
        sample = pick.choice(samples)
        if pick.random() < 0.5:
            frame = bytearray(msgpack.packb(sample))
            frame[pick.randrange(len(frame))] = pick.randrange(256)
        else:
            frame = msgpack.packb(sample | {pick.choice(list(sample)): pick.choice(odd)})
        reply = ask(bytes(frame))
        seen.add(reply.get("code", reply["type"]))
        if reply["type"] == "plan" and isinstance(reply["rate_bps"], list):
            assert np.isfinite(reply["rate_bps"]).all()
    assert not logged("request_failed")
    assert seen == {"plan", "action", "grant", *CODES} - {"internal", "too_large", "forbidden"}
