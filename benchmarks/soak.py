"""A million mixed requests from 20 client processes, while policies are swapped and clients are killed.

    python benchmarks/soak.py [--requests 1000000] [--clients 20] [--seed 0]

The server records and serves metrics throughout. It passes if each request of a live client got the right
kind of reply, every swap was seen, and memory grew by under 5% from the second tenth of the run to the last.
"""

import argparse
import hashlib
import multiprocessing
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import zmq
from serving import SERVE, as_message, cell_fields, listening, memory_bytes

import ebbline
from ebbline.files import BUNDLED, write_atomically
from ebbline.handset.policy import load_policy, pack_policy

IN_FLIGHT = 8
UPSET_S = 2.0
"""How often a client is killed and both policies are replaced."""


def requests(client, seed):
    """Requests without end, each with the type of reply that it must get."""
    pick = random.Random(seed)
    cells = [cell_fields(f"cell-{client}-{rows}", rows, seed) for rows in (0, 5, 20, 20, 60)]
    site = cell_fields(f"site-{client}", 0, seed)
    while True:
        draw = pick.random()
        transfer = {"remaining_bytes": 10 ** pick.uniform(3, 9), "deadline_s": pick.uniform(-5, 3600)}
        if draw < 0.4:
            yield as_message(next(pick.choice(cells)), pick.random() < 0.5), "plan"
        elif draw < 0.65:
            links = {"cellular_bps": pick.choice([0, None, 6e6]), "wifi_bps": pick.choice([0, None, 2e7])}
            device = {"device": f"{client}-{pick.randrange(50)}", "time_s": time.time()}
            yield {"v": 1, "type": "handset", **transfer, **links, **device}, "action"
        elif draw < 0.9:
            names = {"cell": f"site-{client}", "ue": pick.randrange(20), "content": pick.randrange(2)}
            yield (
                {"v": 1, "type": "upload", **names, **transfer, "link_bps": pick.choice([None, 4e6])},
                "grant",
            )
        elif draw < 0.92:
            yield as_message(next(site), False) | {"type": "load"}, "plan"
        elif draw < 0.96:
            yield {"v": 1, "type": "ping"}, "pong"
        else:
            fault = pick.choice([{"v": 2}, {"type": "x"}, {"load_bps": float("nan")}, {"ue": [1] * 99}])
            yield as_message(next(cells[2]), False) | fault, "error"


def run_client(endpoint, client, seed, answered, faults):
    socket = zmq.Context().socket(zmq.DEALER)
    socket.connect(endpoint)
    expected = {}
    for number, (request, kind) in enumerate(requests(client, seed)):
        socket.send(msgpack.packb(request | {"id": number}))
        expected[number] = kind
        if len(expected) == IN_FLIGHT:
            while expected:
                reply = msgpack.unpackb(socket.recv()) if socket.poll(30_000) else {"id": min(expected)}
                right = expected.pop(reply["id"], "unasked") == reply.get("type")
                sound = reply.get("code") != "internal" and reply.get("source") != "fallback"
                (answered if right and sound else faults)[client] += 1


def policy_files(number):
    """The bundled policies under new digests. The cell's gains a field that ONNX readers skip."""
    data, table = (BUNDLED / "cell.onnx").read_bytes(), load_policy(None)
    body = data[:2] + bytes([0xF8, 0x07, number % 128]) + data[2:-64]
    return {
        "cell": body + hashlib.sha256(body).hexdigest().encode(),
        "handset": pack_policy(replace(table, about=table.about | {"seed": number})),
    }


def swap(folder, number, watcher=None):
    """Replace both files, and return how long the server took to use them."""
    files = policy_files(number)
    for kind, data in files.items():
        write_atomically(folder / kind, data)
    started_s, wanted = (
        time.monotonic(),
        {kind: hashlib.sha256(data).hexdigest() for kind, data in files.items()},
    )
    while watcher and watcher.ping()["policies"] != wanted:
        if time.monotonic() > started_s + 30:
            sys.exit("FAILED: a swap was never seen")
        time.sleep(0.05)
    return time.monotonic() - started_s


def soak(folder, total, clients, seed):
    swap(folder, 0)
    options = [
        "--cell-policy",
        folder / "cell",
        "--handset-policy",
        folder / "handset",
        "--metrics-port",
        "0",
    ]
    options += ["--record", folder / "record", "--record-limit", "20 MB", "--bind", "tcp://127.0.0.1:*"]
    fork, pick = multiprocessing.get_context("fork"), random.Random(seed)
    answered, faults = fork.RawArray("q", clients), fork.RawArray("q", clients)
    with listening(*SERVE, *options) as server, ebbline.Client(server.endpoint, timeout_s=30) as watcher:

        def start(client):
            arguments = server.endpoint, client, pick.randrange(2**32), answered, faults
            process = fork.Process(target=run_client, args=arguments, daemon=True)
            process.start()
            return process

        processes, swaps_s, memory = [start(client) for client in range(clients)], [], []
        while sum(answered) < total and not sum(faults):
            time.sleep(UPSET_S)
            assert all(process.is_alive() for process in processes), "a client failed"
            victim = pick.randrange(clients)
            processes[victim].kill()
            processes[victim].join()
            processes[victim] = start(victim)
            swaps_s.append(swap(folder, len(swaps_s) + 1, watcher))
            memory.append(memory_bytes(server.pid) / 1e6)
            print(f"\r{sum(answered):,} answered, {memory[-1]:.1f} MB", end="", file=sys.stderr)
        print(file=sys.stderr)
        peak, lost = max(*memory, memory_bytes(server.pid, "VmHWM") / 1e6), sum(faults)
        for process in processes:
            process.kill()
    tenths = [float(np.median(part)) for part in np.array_split(memory, min(10, len(memory)))]
    print(f"{sum(answered):,} requests answered; {lost} unanswered or answered wrongly")
    print(f"{len(swaps_s)} clients killed, and as many swaps")
    print(f"a swap took {np.median(swaps_s):.2f} s at the median, and {max(swaps_s):.2f} s at most")
    print(f"memory by tenth of the run, MB: {', '.join(f'{mb:.1f}' for mb in tenths)}; peak {peak:.1f}")
    return not lost and tenths[-1] < 1.05 * tenths[:2][-1]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if soak(Path(folder), options.requests, options.clients, options.seed) else "FAILED")


if __name__ == "__main__":
    main()
