import hashlib
import socket
import stat
import threading
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

from ebbline import CellController, EbblineError, PolicyError, Server
from ebbline.cell.model import Model
from ebbline.files import write_atomically
from ebbline.record.history import read_backgrounds
from ebbline.server import router
from ebbline.wire import endpoints

PING = msgpack.packb({"v": 1, "type": "ping"})


def digest(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    ("kind", "options"), [(zmq.DEALER, {}), (zmq.REQ, {}), (zmq.REQ, {"req_correlate": 1, "req_relaxed": 1})]
)
def test_plain_peers_are_answered(serve, peer, message, kind, options):
    client = peer(serve().endpoint, kind, **options)
    assert client.ask(b"\xc1")["code"] == "bad_frame"
    assert client.ask(b"")["code"] == "bad_frame"
    assert client.ask(message())["type"] == "plan"


def test_a_message_of_several_frames_gets_one_error(serve, peer):
    endpoint = serve().endpoint
    for client in (peer(endpoint), peer(endpoint, zmq.REQ)):
        for frames in ([PING, PING], [b"x"] * 1000, [bytes(300), b"", PING]):
            client.socket.send_multipart(frames)
            assert client.receive()["code"] == "bad_frame"
        assert client.ping()["type"] == "pong"


def test_a_batch_ends_at_its_size_even_if_its_messages_are_of_several_frames(listen, peer, monkeypatch):
    monkeypatch.setattr(router, "MAX_BATCH_BYTES", 1000)
    server = listen()
    client = peer(server.endpoint)
    for _ in range(100):
        client.socket.send_multipart([PING, bytes(1000)])
    assert [server.step(20) for _ in range(3)] == [1, 1, 1]


def test_a_frame_past_16_mib_drops_only_its_sender(serve, peer):
    endpoint = serve().endpoint
    sender, other = peer(endpoint), peer(endpoint)
    assert sender.ask(bytes(16 * 2**20))["code"] == "too_large"
    with sender.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
        sender.send(bytes(16 * 2**20 + 1))
        assert monitor.poll(20_000)
        sender.socket.disable_monitor()
    assert other.ping()["type"] == "pong"


def test_the_host_can_step_it(listen, peer):
    server = listen()
    assert server.step() == 0
    client = peer(server.endpoint)
    client.send(PING)
    assert not client.socket.poll(50)
    assert server.step(20) == 1
    assert client.receive()["type"] == "pong"


def test_a_closed_server_leaves_nothing_behind(tmp_path, logger):
    def held():
        return len(list(Path("/dev/fd").iterdir())), threading.active_count()

    before = held()
    free = "tcp://127.0.0.1:*"
    server = Server(free, subscribe=free, publish=free, record=tmp_path / "r", logger=logger)
    with server, pytest.raises(EbblineError, match="Address already in use"):
        Server(server.endpoint, logger=logger)
    assert all(now <= then for now, then in zip(held(), before, strict=True))
    with pytest.raises(EbblineError, match="closed"):
        server.step()


def test_a_flooder_that_never_reads_and_a_silent_peer_starve_nobody(listen, peer, cleanup):
    server = listen()
    port = int(server.endpoint.rpartition(":")[2])
    cleanup.enter_context(socket.create_connection(("127.0.0.1", port)))
    flooder, polite = peer(server.endpoint, sndhwm=0, rcvhwm=1, rcvbuf=4096), peer(server.endpoint)
    polite.send(PING)
    server.step(20)
    polite.receive()
    for _ in range(50_000):
        flooder.send(PING)
    served = server.step(20)
    polite.send(PING)
    while not polite.socket.poll(1):
        served += server.step()
    assert served < 25_000


def test_replies_that_are_never_read_take_bounded_memory(listen, peer, logged, monkeypatch):
    monkeypatch.setattr(router, "MAX_UNREAD_BYTES", 2**20)
    server = listen()
    deaf, reader = peer(server.endpoint, sndhwm=0, rcvhwm=1, rcvbuf=4096), peer(server.endpoint)
    large = {"v": 1, "type": "ping", "id": bytes(16_300)}
    for _ in range(800):
        deaf.send(large)
    served = 0
    while served < 800:
        served += server.step(20)
    assert logged("reply_dropped")
    for _ in range(100):
        reader.send(large)
        server.step(20)
        assert reader.receive()["id"] == large["id"]


# Where it listens


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "[::]", "192.0.2.1", "eth0", "127.0.0.1.example.org"])
@pytest.mark.parametrize("option", ["bind", "subscribe", "publish"])
def test_an_address_beyond_this_machine_needs_keys(host, option, monkeypatch):
    monkeypatch.setattr(endpoints, "bind", lambda *_: pytest.fail("it tried to listen"))
    places = dict.fromkeys(("bind", "subscribe", "publish"), "tcp://127.0.0.1:*") | {
        option: f"tcp://{host}:5560"
    }
    with pytest.raises(EbblineError, match="`ebbline keys keys/ CLIENT_NAME`"):
        Server(**places)


@pytest.mark.parametrize(
    "endpoint",
    [
        "5560",
        "",
        "tcp://127.0.0.1",
        "tcp://127.0.0.1:70000",
        "udp://127.0.0.1:1",
        "ipc://@a",
        "ipc://" + "a" * 108,
    ],
)
def test_a_wrong_endpoint_is_refused(endpoint):
    with pytest.raises(EbblineError, match=r"not an endpoint|the limit is 10[37]"):
        endpoints.checked(endpoint)


@pytest.mark.parametrize("option", ["keys", "record", "shadow", "handset_policy"])
def test_an_option_that_is_no_path_is_named(option):
    with pytest.raises(EbblineError, match=f"{option} is True; it must be a path"):
        Server("tcp://127.0.0.1:*", **{option: True})


def test_localhost_is_local(listen):
    assert listen("tcp://localhost:*").endpoint.startswith("tcp://127.0.0.1:")


def test_an_ipc_path_is_private_never_taken_over_and_removed_at_the_end(serve, listen, peer, short_path):
    path = short_path / "socket"
    first = serve(f"ipc://{path}")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(EbblineError, match="in use by another server"):
        listen(first.endpoint)
    assert peer(first.endpoint).ping()["type"] == "pong"
    first.end()
    assert list(short_path.iterdir()) == []


def test_a_file_at_the_ipc_path_is_left_alone(listen, short_path):
    (short_path / "notes").write_text("keep me")
    (short_path / "link").symlink_to("nowhere")
    for name in ("notes", "link"):
        with pytest.raises(EbblineError, match="not a socket"):
            listen(f"ipc://{short_path / name}")
    assert (short_path / "notes").read_text() == "keep me"
    with pytest.raises(EbblineError, match="No such file"):
        listen(f"ipc://{short_path}/missing/socket")


# Its policies


def test_a_replaced_policy_is_swapped_in_and_history_is_kept(
    serve, peer, tmp_path, cell_file, message, state, values, eventually
):
    path = tmp_path / "cell.onnx"
    path.write_bytes(cell_file(0))
    client, controller = peer(serve(cell_policy=path, record=tmp_path / "record").endpoint), CellController()
    for slot in range(40):
        if slot % 10 == 5:
            write_atomically(path, data := cell_file(slot))
            eventually(lambda: client.ping()["policies"]["cell"] == digest(data))
        assert values(client.ask(message(slot))) == values(controller.decide(state(slot)))
    # Only a state with a past shows its background, so a history that began again would leave a gap.
    assert (read_backgrounds(tmp_path / "record")["enb-1"][0] % 1000).tolist() == list(range(1, 40))


@pytest.mark.parametrize("kind", ["cell", "handset"])
def test_a_bad_file_leaves_the_old_policy_and_is_reported_once(
    serve, peer, tmp_path, cell_file, handset_file, eventually, logged, kind
):
    good, other = (cell_file, handset_file) if kind == "cell" else (handset_file, cell_file)
    path = tmp_path / "policy"
    path.write_bytes(good(0))
    client = peer(serve(**{f"{kind}_policy": path}).endpoint)
    for count, bad in enumerate([good(1)[:-100], other(1), b"", None], 1):
        path.unlink() if bad is None else write_atomically(path, bad)
        eventually(lambda count=count: len(logged("policy_refused")) == count)
        assert not client.socket.poll(80)
        assert len(logged("policy_refused")) == count
        assert client.ping()["policies"][kind] == digest(good(0))
    path.write_bytes(good(2))
    eventually(lambda: client.ping()["policies"][kind] == digest(good(2)))


def test_a_bad_file_is_refused_at_the_start(listen, tmp_path, handset_file):
    (tmp_path / "cell.onnx").write_bytes(handset_file(0))
    with pytest.raises(PolicyError, match="is a handset policy"):
        listen(cell_policy=tmp_path / "cell.onnx")


def test_a_named_rule_is_served(serve, peer, message, state, values):
    reply = peer(serve(cell_policy="mdop").endpoint).ask(message())
    assert values(reply) == values(CellController("mdop").decide(state()))


@pytest.mark.parametrize("fault", ["raises", "NaN"])
def test_a_failing_model_gives_way_to_the_laxity_rule(
    serve, peer, message, state, values, monkeypatch, logs, fault
):
    def run(outputs, inputs):
        return [np.float32([np.nan])] * len(outputs) if fault == "NaN" else 1 / 0

    def run_bound(binding):
        (value,) = run(["any"], None)[0]
        for output in binding.get_outputs():
            output.update_inplace(np.full(output.shape(), value))

    client = peer(serve().endpoint)
    assert client.ask(message(cell="other"))["source"] == "policy"
    broken = type("Session", (), {"run": staticmethod(run), "run_with_iobinding": staticmethod(run_bound)})
    monkeypatch.setattr(Model, "_session", property(lambda _: broken), raising=False)
    assert values(client.ask(message())) == [
        *values(CellController("laxity").decide(state()))[:3],
        "fallback",
    ]
    assert [entry for entry in logs.entries if entry["log_level"] == "error"]
