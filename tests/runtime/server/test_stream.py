import pytest
import zmq

from ebbline import CellController, EbblineError
from ebbline.server import stream

FREE = "tcp://127.0.0.1:*"


@pytest.fixture
def streaming(listen, peer, eventually):
    """A stepped server, a source of states and a listener, once all are joined."""
    server = listen(subscribe=FREE, publish=FREE)
    source, listener = peer(server.subscribe, zmq.PUB, sndhwm=0), peer(server.publish, zmq.SUB, subscribe=b"")

    def joined():
        source.send({"v": 1, "type": "ping"})
        server.step(0.02)
        return listener.socket.poll(20)

    eventually(joined)
    source.send({"v": 1, "type": "ping", "id": "last"})
    while not (listener.socket.poll(0) and "id" in listener.receive()):
        server.step(0.02)
    return server, source, listener


def test_states_stream_in_and_decisions_out_beside_requests(streaming, peer, message, state, values):
    server, source, listener = streaming
    controller = CellController()
    for slot in range(3):
        source.send(message(slot))
        assert server.step(20) == 1
        assert values(listener.receive()) == values(controller.decide(state(slot)))
    source.socket.send_multipart([b"a topic", b"\xc1"])
    server.step(20)
    assert listener.receive()["code"] == "bad_frame"
    client = peer(server.endpoint)
    client.send(message(3))
    server.step(20)
    assert values(client.receive()) == values(controller.decide(state(3)))


def test_when_behind_only_each_cells_newest_state_is_answered(streaming, message, monkeypatch):
    monkeypatch.setattr(stream, "_REFILL_S", 0.3)  # a busy machine must not look like the backlog's end
    monkeypatch.setattr(stream, "MAX_DRAIN_S", 20)
    server, source, listener = streaming
    source.send(message(0, "quiet"))
    for slot in range(100):
        for cell in ("a", "b"):
            source.send(message(slot, cell))
    assert not listener.socket.poll(200)
    assert server.step(20) == 3
    replies = [listener.receive() for _ in range(3)]
    assert {reply["cell"]: reply["time_s"] % 1000 for reply in replies} == {"quiet": 0, "a": 99, "b": 99}


def test_a_listener_that_never_reads_takes_bounded_memory(streaming, peer, logged, monkeypatch):
    monkeypatch.setattr(stream, "MAX_UNREAD_BYTES", 2**19)
    server, source, _ = streaming
    stuck = peer(server.publish, zmq.SUB, subscribe=b"", rcvhwm=1, rcvbuf=4096)
    for _ in range(3000):
        source.send({"v": 1, "type": "ping", "id": bytes(16_300)})
        server.step(20)
        if logged("listeners_dropped"):
            break
    assert logged("listeners_dropped")
    assert stuck.receive()["type"] == "pong"


def test_streaming_needs_both_endpoints(listen):
    with pytest.raises(EbblineError, match="both endpoints"):
        listen(subscribe=FREE)
