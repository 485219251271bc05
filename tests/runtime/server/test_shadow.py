import pytest

from ebbline import CellController
from ebbline.cell.rules import Mdop
from ebbline.files import BUNDLED, write_atomically


def test_differences_are_counted_and_the_live_plans_stand(serve, peer, message, logged):
    server = serve(cell_policy="mdop", shadow="none")
    client = peer(server.endpoint)
    # One row on a 16 Mbit/s link. MDOP gives it the 12 Mbit/s under the target, and no control all 16.
    row = {"load_bps": 20e6, "managed_bps": 0, "link_bps": [16e6], "capacity_bps": 1e9}
    assert client.ask(message(rows=1) | row)["rate_bps"] == [12e6]
    client.ask(message(cell="idle", rows=0))
    counts = client.ping()["shadow"]
    del counts["sha256"]
    assert counts == {
        "compared": 2,
        "differed": 1,
        "failed": 0,
        "live_bytes": 1.5e6,
        "shadow_bytes": 2e6,
        "moved_bytes": 0.5e6,
    }
    server.end()
    assert logged("shadow_compared")[0]["differed"] == 1


@pytest.mark.parametrize("name", ["cell.onnx", "handset.msgpack"])
def test_the_live_policy_never_differs_from_itself(serve, peer, message, name):
    client = peer(serve(shadow=BUNDLED / name).endpoint)
    handset = {
        "v": 1,
        "type": "handset",
        "device": 1,
        "remaining_bytes": 5e7,
        "cellular_bps": 6e6,
        "wifi_bps": 4e6,
    }
    for slot in range(30):
        client.send(message(slot))
        client.send(handset | {"time_s": slot, "deadline_s": 200 - slot})
    assert "error" not in [client.receive()["type"] for _ in range(60)]
    counts = client.ping()["shadow"]
    assert (counts["compared"], counts["differed"], counts["failed"]) == (30, 0, 0)


def test_a_failing_candidate_changes_nothing(serve, peer, message, state, values, monkeypatch, logs):
    client, controller = peer(serve(shadow="mdop").endpoint), CellController()
    monkeypatch.setattr(Mdop, "propose", lambda *_: 1 / 0)
    for slot in range(3):
        assert values(client.ask(message(slot))) == values(controller.decide(state(slot)))
    assert client.ping()["shadow"]["failed"] == 3
    assert {entry["log_level"] for entry in logs.entries} == {"info"}


def test_a_replaced_candidate_starts_a_new_count(
    serve, peer, tmp_path, cell_file, message, eventually, logged
):
    write_atomically(path := tmp_path / "candidate.onnx", cell_file(1))
    client = peer(serve(shadow=path).endpoint)
    client.ask(message())
    first = client.ping()["shadow"]
    write_atomically(path, cell_file(2))
    eventually(lambda: client.ping()["shadow"]["sha256"] != first["sha256"])
    assert (first["compared"], client.ping()["shadow"]["compared"]) == (1, 0)
    assert logged("shadow_compared")[0]["sha256"] == first["sha256"]
