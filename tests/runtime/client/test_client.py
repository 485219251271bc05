import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest
import zmq

from ebbline import CellController, CellState, Client, Coordinator, EbblineError, HandsetAgent, HandsetState
from ebbline.wire.errors import NoReplyError, RefusedError

HANDSET = HandsetState(remaining_bytes=[5e6, 9e9], deadline_s=[600, 60], cellular_bps=6e6, wifi_bps=None)


@pytest.fixture
def connect(cleanup, logger):
    return lambda endpoint, **options: cleanup.enter_context(
        Client(endpoint, **{"timeout_s": 20, "logger": logger} | options)
    )


@pytest.fixture
def nowhere(short_path):
    return f"ipc://{short_path}/socket"


@pytest.fixture
def impostor(nowhere):
    """A ROUTER that the test answers by hand."""
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger, socket.rcvtimeo = 0, 20_000
        socket.bind(nowhere)
        yield socket


def test_it_decides_as_the_library_does(serve, connect, fields, values):
    client, controller = connect(serve().endpoint), CellController()
    for slot, extra in enumerate(
        [
            {},
            {"ue": list("aabbcc")},
            {"ue": np.arange(6)},
            {"ue": [2**63] * 6},
            {"managed_bps": 5e6, "load_age_s": 2},
        ]
    ):
        state = CellState(**fields(slot) | extra)
        plan, own = client.decide(state), controller.decide(state)
        assert values(plan) == values(own)
        assert list(plan.ue) == list(own.ue)
        assert (plan.qos.dtype, plan.at_risk.dtype, plan.rate_bps.flags.writeable) == (
            np.uint8,
            np.bool_,
            True,
        )
    assert client.decide(HANDSET) == HandsetAgent().decide(HANDSET)


def test_decide_many_keeps_order_past_its_window(serve, connect, state, values):
    states = [state(slot, cell) for slot in range(6) for cell in range(100)]
    client = connect(serve().endpoint)
    assert list(map(values, client.decide_many(states))) == list(
        map(values, CellController().decide_many(states))
    )
    assert client.decide_many([]) == []


def test_raw_requests(serve, connect, message):
    client = connect(serve().endpoint)
    assert (
        client.request(message() | {"id": "mine", "load_bps": np.float32(1), "ue": np.arange(6)})["id"]
        == "mine"
    )
    assert "id" not in client.ping()
    with pytest.raises(RefusedError, match="load_bps is -1") as refusal:
        client.request(message() | {"load_bps": -1})
    assert refusal.value.code == "bad_state"
    with pytest.raises(EbblineError, match="8 MiB"):
        client.request({"type": "ping", "pad": bytes(17 * 2**20)})
    with pytest.raises(EbblineError, match="cannot be written"):
        client.request({"type": object()})
    client.close()
    with pytest.raises(EbblineError, match="closed"):
        client.ping()
    with pytest.raises(EbblineError, match="closed"):
        asyncio.run(client.request_async({"type": "ping"}))


@pytest.mark.parametrize("ues", [[], [3, 1], ["camera", 1]])
def test_it_stands_in_for_a_coordinator(serve, connect, state, values, ues):
    client = connect(serve(cell_policy="laxity").endpoint)
    clip = {"cell": "enb-1", "content": 1, "remaining_bytes": np.float32(1e8), "link_bps": 4e6}
    plans = []
    for coordinator in (client, Coordinator(CellController("laxity"))):
        for ue in ues:
            assert coordinator.upload(ue=ue, deadline_s=10, **clip) == (0, 4e6, True, 1.0)
        plan = coordinator.load(state(rows=0))
        plans.append([plan.ue, *values(plan)])
        with pytest.raises(EbblineError, match="a load has none"):
            coordinator.load(state(rows=1))
    assert plans[0] == plans[1]
    assert plans[0][0] == ues


def test_it_falls_back_while_the_server_is_away_and_then_returns(
    serve, connect, nowhere, state, values, eventually, logged
):
    server, client, rule = serve(nowhere, cell_policy="mdop"), connect(nowhere), CellController("laxity")
    assert client.decide(state(0)).source == "policy"
    rule.decide(state(0))
    server.end()
    client.timeout_s = 0.05
    assert values(client.decide(state(1))) == [*values(rule.decide(state(1)))[:3], "fallback"]
    client.timeout_s = 1e6  # it knows now, and must not wait again
    assert client.decide(state(2)).source == "fallback"
    assert client.decide(HANDSET) == HandsetAgent().decide(HANDSET)
    serve(nowhere, cell_policy="mdop")
    eventually(lambda: client.decide(state(3)).source == "policy")
    assert (len(logged("server_away")), len(logged("server_back")), client.away) == (1, 1, False)


def test_with_no_fallback_it_raises_and_sends_nothing_stale_later(listen, connect, nowhere, state):
    client = connect(nowhere, timeout_s=0.05, fallback=False)
    with pytest.raises(NoReplyError, match=nowhere):
        client.decide(state())
    assert listen(nowhere).step(0.3) == 0


def test_late_and_stray_replies_are_dropped(connect, impostor, nowhere):
    client = connect(nowhere, timeout_s=0.3)
    with pytest.raises(NoReplyError):
        client.ping()
    old_peer, old = impostor.recv_multipart()
    client.timeout_s = 20
    with ThreadPoolExecutor() as pool:
        pong = pool.submit(client.ping)
        new_peer, new = impostor.recv_multipart()
        assert new_peer != old_peer  # a connection that gave no answer may be dead
        old_id, new_id = msgpack.unpackb(old)["id"], msgpack.unpackb(new)["id"]
        impostor.send_multipart([old_peer, msgpack.packb({"id": old_id, "is": "late"})])
        wrong_ids = [msgpack.packb({"id": number}) for number in (new_id - 1, new_id + 1, [])]
        for stray in (b"\xc1", b"\x90", *wrong_ids):
            impostor.send_multipart([new_peer, stray])
        impostor.send_multipart([new_peer, msgpack.packb({"id": new_id, "is": "right"})])
        assert pong.result() == {"is": "right"}


def test_a_reply_that_is_no_grant_is_not_obeyed(connect, impostor, nowhere):
    with ThreadPoolExecutor() as pool:
        grant = pool.submit(connect(nowhere).upload, cell=1, ue=1, content=1, remaining_bytes=1, deadline_s=1)
        sender, _ = impostor.recv_multipart()
        reply = {"id": 0, "qos": 1, "rate_bps": float("nan"), "at_risk": False, "valid_s": 1}
        impostor.send_multipart([sender, msgpack.packb(reply)])
        with pytest.raises(RefusedError, match="holds no grant"):
            grant.result()


def test_a_reply_that_is_no_plan_is_not_obeyed(connect, impostor, nowhere, state):
    with ThreadPoolExecutor() as pool:
        plan = pool.submit(connect(nowhere).decide, state())
        sender, frame = impostor.recv_multipart()
        impostor.send_multipart([sender, frame])
        assert plan.result().source == "fallback"


def test_threads_share_one_client(serve, connect, state, values):
    client = connect(serve(cell_policy="laxity").endpoint)

    def run(decider, cell):
        return [values(decider.decide(state(slot, cell, rows=cell))) for slot in range(20)]

    with ThreadPoolExecutor(8) as pool:
        served = list(pool.map(lambda cell: run(client, cell), range(8)))
    assert served == [run(CellController("laxity"), cell) for cell in range(8)]


def test_coroutines_leave_the_loop_free(listen, connect, state):
    server = listen(cell_policy="laxity")
    client = connect(server.endpoint)

    async def main():
        calls = [client.decide_async(state(0, cell, rows=cell)) for cell in range(60)]
        answers = asyncio.gather(client.request_async({"type": "ping"}), *calls)
        while not answers.done():  # the server runs only if the loop does
            server.step()
            await asyncio.sleep(0.001)
        return answers.result()

    pong, *plans = asyncio.run(main())
    assert pong["type"] == "pong"
    assert [(len(plan.qos), plan.source) for plan in plans] == [(cell, "policy") for cell in range(60)]


def test_closing_ends_a_call_on_another_thread(connect, impostor, nowhere):
    client = connect(nowhere, timeout_s=1e6)
    closer = threading.Thread(target=lambda: (impostor.recv_multipart(), client.close()))
    closer.start()
    with pytest.raises(EbblineError, match="closed"):
        client.ping()
    closer.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_on_both_sides_of_a_fork(serve, connect):
    client = connect(serve().endpoint)
    asyncio.run(client.request_async({"type": "ping"}))  # it leaves a thread, which a child lacks
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            os._exit(asyncio.run(client.request_async({"type": "ping"})) != client.ping())
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert client.ping()["type"] == "pong"


def test_arguments_of_the_wrong_kind_are_named(connect, nowhere, state):
    with pytest.raises(EbblineError, match="message is 'ping'; it must be a dict"):
        connect(nowhere).request("ping")
    with pytest.raises(EbblineError, match="it must be a list"):
        connect(nowhere).decide_many(state())
    with pytest.raises(EbblineError, match="must be a CellState"):
        connect(nowhere).load(HANDSET)
    with pytest.raises(EbblineError, match="must be a CellState or a HandsetState"):
        connect(nowhere).decide({"cell": "enb-1"})
    with pytest.raises(EbblineError, match="5560 is not an endpoint"):
        connect(5560)
