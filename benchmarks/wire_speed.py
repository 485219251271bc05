"""The server beside a bare pyzmq echo, and batching beside one request at a time.

    python benchmarks/wire_speed.py [--seed 0] [--requests 5000] [--clients 64] [--json]

Each server is a process of its own on loopback TCP, and the echo gets frames with binary columns. The round trips
take turns in blocks, so that a change in the machine's speed falls on all alike.
"""

import argparse
import json
import sys
import time
from itertools import islice

import msgpack
import numpy as np
import zmq
from serving import SERVE, as_message, cell_fields, listening

import ebbline

ROWS, BLOCK, FREE = 20, 100, "tcp://127.0.0.1:*"

ECHO = """
import zmq
socket = zmq.Context().socket(zmq.ROUTER)
socket.bind("tcp://127.0.0.1:*")
print(socket.last_endpoint.decode(), flush=True)
while True:
    socket.send_multipart(socket.recv_multipart())
"""

UNBATCHED = """
import ebbline.cli, ebbline.server.router
ebbline.server.router.MAX_BATCH = 1
ebbline.cli.main()
"""


def frames(cell, count, seed, rows=ROWS, binary=True, **more):
    each = islice(cell_fields(cell, rows, seed), count)
    return [msgpack.packb(as_message(fields | more, binary)) for fields in each]


def cell_requests(rows, count, seed):
    """Each kind's requests: frames, or states for the client."""
    names = [f"camera-{row // 2}" for row in range(rows)]
    each = islice(cell_fields(f"client {rows}", rows, seed), count)
    return {
        "binary columns": frames(f"binary {rows}", count, seed, rows),
        "array columns": frames(f"arrays {rows}", count, seed, rows, binary=False),
        "UEs as text": frames(f"text {rows}", count, seed, rows, ue=names),
        "Client.decide": [ebbline.CellState(**fields) for fields in each],
    }


def handset_requests(count):
    """A device that the agent remembers, whose transfer waits for Wi-Fi."""
    links = {"remaining_bytes": 5e7, "cellular_bps": 6e6, "wifi_bps": 0.0}
    each = [links | {"time_s": float(step), "deadline_s": 3600.0 - step % 600} for step in range(count)]
    return {
        "a message": [msgpack.packb({"v": 1, "type": "handset", "device": "raw", **one}) for one in each],
        "Client.decide": [ebbline.HandsetState(device="client", **one) for one in each],
    }


def dealer(context, endpoint):
    socket = context.socket(zmq.DEALER)
    socket.rcvtimeo = 30_000
    socket.connect(endpoint)
    return socket


def round_trips(context, seed, count):
    """The median and the 99th percentile of each kind of round trip, in µs, for each size of request."""
    with (
        listening(sys.executable, "-c", ECHO) as echo,
        listening(*SERVE, "--bind", FREE) as server,
        ebbline.Client(server.endpoint, timeout_s=30, fallback=False) as client,
    ):
        to_echo, to_server = dealer(context, echo.endpoint), dealer(context, server.endpoint)

        def trip(socket):
            return lambda frame: (socket.send(frame), socket.recv())[1]

        def timed(requests):
            kinds = {"bare echo": (trip(to_echo), next(iter(requests.values())))}
            for name, inputs in requests.items():
                kinds[name] = client.decide if name == "Client.decide" else trip(to_server), inputs
            return in_turns(kinds)

        sizes = {ROWS: count, 200: count // 4, 2000: count // 10}
        trips = {f"{rows:,} rows": timed(cell_requests(rows, n + BLOCK, seed)) for rows, n in sizes.items()}
        return trips | {"a handset": timed(handset_requests(count + BLOCK))}


def in_turns(kinds):
    """The first block is warm-up."""
    times_s = {name: [] for name in kinds}
    for start in range(0, len(kinds["bare echo"][1]), BLOCK):
        for name, (ask, inputs) in kinds.items():
            for one in inputs[start : start + BLOCK]:
                started_s = time.perf_counter()
                reply = ask(one)
                times_s[name].append(time.perf_counter() - started_s)
            if name != "bare echo" and isinstance(reply, bytes):
                reply = msgpack.unpackb(reply)
                assert reply["type"] == "action" or reply["source"] == "policy"
    return {name: (1e6 * np.percentile(took[BLOCK:], [50, 99])).tolist() for name, took in times_s.items()}


def decisions_per_s(context, command, seed, count, clients):
    """Each client is one cell with one request in flight, and sends its next as soon as it has the reply."""
    with listening(*command, "--bind", FREE) as server:
        poller, queues = zmq.Poller(), {}
        for cell in range(clients):
            socket = dealer(context, server.endpoint)
            queues[socket] = frames(cell, count // clients + 1, seed + cell)[::-1]
            socket.send(queues[socket].pop())
            socket.recv()
            poller.register(socket, zmq.POLLIN)
        waiting = total = sum(map(len, queues.values()))
        started_s = time.perf_counter()
        for socket, queue in queues.items():
            socket.send(queue.pop())
        while waiting:
            ready = poller.poll(30_000)
            assert ready, "the server stopped answering"
            for socket, _ in ready:
                assert socket.recv().endswith(b"policy")
                waiting -= 1
                if queues[socket]:
                    socket.send(queues[socket].pop())
        return total / (time.perf_counter() - started_s)


def measure(seed=0, requests=5000, clients=64):
    context = zmq.Context()
    try:
        commands = {"batched": SERVE, "one at a time": (sys.executable, "-c", UNBATCHED, *SERVE[3:])}
        return {
            "round_trip_us": round_trips(context, seed, requests),
            "decisions_per_s": {
                name: decisions_per_s(context, command, seed, 4 * requests, clients)
                for name, command in commands.items()
            },
        }
    finally:
        context.destroy(linger=0)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    result = measure(options.seed, options.requests, options.clients)
    if options.json:
        print(json.dumps(result, indent=2))
        return
    sizes, rates = result.values()
    for size, trips in sizes.items():
        echo_median, echo_tail = trips["bare echo"]
        print(f"Round trip for {size}" + "; the target is at most twice the echo" * (size == f"{ROWS} rows"))
        for name, (median, tail) in trips.items():
            print(
                f"  {name:15} median {median:6.0f} µs ({median / echo_median:.1f}×)"
                f"   99th percentile {tail:6.0f} µs ({tail / echo_tail:.1f}×)"
            )
    print(f"One server under {options.clients} clients; the target is 3 times one at a time")
    for name, rate in rates.items():
        print(f"  {name:15} {rate:8,.0f} decisions/s ({rate / rates['one at a time']:.1f}×)")


if __name__ == "__main__":
    main()
