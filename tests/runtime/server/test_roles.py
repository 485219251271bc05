"""What a device's key may do, and what it cannot do to others."""

import shlex

import msgpack
import pytest
import zmq.auth
from click.testing import CliRunner

from ebbline import Client, RefusedError
from ebbline.cli import main
from ebbline.limits import MAX_OWNED_DEVICES
from ebbline.server.router import Sender
from ebbline.server.service import Service
from ebbline.server.shadow import Shadow
from ebbline.wire.keys import make_keys, read_client

UPLOAD = {"cell": "enb-1", "ue": "cam", "content": 1, "remaining_bytes": 5e6, "deadline_s": 600}
HANDSET = {
    "v": 1,
    "type": "handset",
    "remaining_bytes": 5e7,
    "deadline_s": 600,
    "cellular_bps": 6e6,
    "wifi_bps": 4e6,
}


@pytest.fixture
def keys(tmp_path):
    make_keys(folder := tmp_path / "my keys", ["ann", "bob"])
    make_keys(folder, ["boss"], "operator")
    return folder


@pytest.fixture
def client(serve, keys, cleanup):
    endpoint = serve(keys=keys, cell_policy="laxity").endpoint
    options = {"timeout_s": 20, "server_key": keys / "server.key"}
    return lambda name: cleanup.enter_context(
        Client(endpoint, key_file=keys / f"{name}.key_secret", **options)
    )


@pytest.fixture
def ask_as(service):
    return lambda owner, message: msgpack.unpackb(
        service.answer([msgpack.packb(message)], [Sender(owner)])[0]
    )


def test_a_refusal_names_the_command_that_mends_it(client, keys, state, eventually):
    ann, secret = client("ann"), (keys / "ann.key_secret").read_bytes()
    for call in (
        lambda: ann.load(state(rows=0)),
        lambda: ann.decide(state()),
        lambda: ann.request({"type": "status"}),
    ):
        with pytest.raises(RefusedError, match="needs an operator's key") as refusal:
            call()
        assert refusal.value.code == "forbidden"
    assert ann.ping()["type"] == "pong"
    assert client("boss").request({"type": "status"})["cells"] == []

    assert (
        CliRunner().invoke(main, shlex.split(str(refusal.value).rpartition(": ebbline ")[2])).exit_code == 0
    )

    def fed():
        try:
            return ann.load(state(rows=0))
        except RefusedError:
            return None

    eventually(fed)
    assert (keys / "ann.key_secret").read_bytes() == secret


def test_a_key_with_no_role_is_a_devices_and_one_with_a_wrong_role_admits_nobody(keys, listen, logged):
    assert "role" not in (keys / "clients/ann.key").read_text()
    assert [read_client(keys / f"clients/{name}.key").is_operator for name in ("ann", "boss")] == [
        False,
        True,
    ]
    assert (
        zmq.auth.load_certificate(keys / "clients/boss.key")[0].decode()
        == read_client(keys / "clients/boss.key")[1]
    )
    make_keys(keys, ["boss"], "device")
    assert not read_client(keys / "clients/boss.key").is_operator
    (keys / "clients/bob.key").write_text('role = "admin"\n' + (keys / "clients/bob.key").read_text())
    listen(keys=keys)
    assert "has the role admin" in logged("key_refused")[0]["reason"]


def test_one_device_cannot_stop_anothers_upload(client):
    client("ann").upload(**UPLOAD, link_bps=4e6)
    bob = client("bob")
    bob.upload(**UPLOAD | {"remaining_bytes": 0})
    bob.request({"type": "upload", "owner": "ann", **UPLOAD, "remaining_bytes": 0})
    found = client("boss").request({"type": "status"})
    assert [upload["remaining_bytes"] for upload in found["uploads"]] == [5e6]


def test_a_handsets_memory_belongs_to_its_key(service, ask_as):
    def remembered(owner, device):
        return service.site.deciders.agent.snapshot(service.site.own_device(owner, device))

    assert ask_as("ann", HANDSET | {"device": "p", "time_s": 0})["device"] == "p"
    before = remembered("ann", "p")
    for number, device in enumerate(["p", "ann/'p'", "x" * 256, *range(MAX_OWNED_DEVICES)]):
        assert ask_as("bob", HANDSET | {"device": device, "time_s": 50 + number})["type"] == "action"
    assert before is not None and remembered("ann", "p") == before
    assert remembered("bob", 5) is not None
    assert remembered("bob", "p") is None  # it had too many


def test_a_devices_messages_are_bounded(ask_as):
    def handset(transfers):
        return HANDSET | {
            "remaining_bytes": [1e6] * transfers,
            "deadline_s": [9.5] * transfers,
            "priority": [1] * transfers,
        }

    assert ask_as("ann", handset(1000))["type"] == "action"
    for large in (handset(1001), handset(1) | {"pad": bytes(2**16)}):
        assert ask_as("ann", large)["code"] == "too_large"
    assert ask_as(None, handset(9000))["type"] == "action"


def test_only_an_operator_hears_of_the_shadow(service, logger):
    shadowed = Service(service.site, logger, Shadow("none", logger))
    pongs = shadowed.answer([msgpack.packb({"v": 1, "type": "ping"})] * 2, [Sender(), Sender("ann")])
    assert ["shadow" in msgpack.unpackb(pong) for pong in pongs] == [True, False]
