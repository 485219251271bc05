"""Real servers and peers. Every socket has a timeout, so no test can hang."""

import hashlib
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest
import structlog
import zmq

from ebbline import CellState, Server
from ebbline.files import BUNDLED
from ebbline.handset.policy import load_policy, pack_policy
from ebbline.server import server as server_module
from ebbline.server.deciders import Deciders
from ebbline.server.service import Service
from ebbline.server.site import Site

PATIENCE_S = 20


class Peer:
    """A socket that knows nothing of Ebbline."""

    def __init__(self, socket):
        self.socket = socket

    def send(self, message):
        self.socket.send(message if isinstance(message, bytes) else msgpack.packb(message))

    def receive(self):
        return msgpack.unpackb(self.socket.recv())

    def ask(self, message):
        self.send(message)
        return self.receive()

    def ping(self):
        return self.ask({"v": 1, "type": "ping"})


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def logs():
    return structlog.testing.LogCapture()


@pytest.fixture
def logger(logs):
    return structlog.wrap_logger(None, processors=[logs])


@pytest.fixture
def logged(logs):
    return lambda event: [entry for entry in logs.entries if entry["event"] == event]


@pytest.fixture
def service(logger):
    return Service(Site(Deciders(None, None, logger), logger), logger)


@pytest.fixture
def ask(service):
    """Ask the service one thing, with no socket."""

    def ask(message):
        frame = message if isinstance(message, bytes) else msgpack.packb(message)
        return msgpack.unpackb(service.answer([frame])[0])

    return ask


@pytest.fixture
def listen(cleanup, logger, monkeypatch):
    """Make a server that answers only when it is stepped."""
    monkeypatch.setattr(server_module, "WATCH_S", 0.02)
    monkeypatch.setattr(server_module, "_WAKE_S", 0.01)
    return lambda bind="tcp://127.0.0.1:*", **options: cleanup.enter_context(
        Server(bind, logger=logger, **options)
    )


@pytest.fixture
def serve(cleanup, listen):
    """Make a server that runs on a thread, until its `end()`."""

    def serve(*args, **options):
        server = listen(*args, **options)
        thread = threading.Thread(target=server.run)
        thread.start()

        def end():
            server.stop()
            thread.join()
            server.close()

        server.end = end
        cleanup.callback(end)
        return server

    return serve


@pytest.fixture
def spawn(cleanup, tmp_path):
    """Start `ebbline serve`. The process has its `endpoint`, and `logs()` gives its lines so far."""

    def spawn(*args, **options):
        log = Path(tempfile.mkstemp(dir=tmp_path)[1])
        command = [sys.executable, "-m", "ebbline", "serve", *map(str, args)]
        with log.open("w") as stderr:
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, **options)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        process.endpoint = process.stdout.readline().strip()
        process.logs = lambda: [json.loads(line) for line in log.read_text().splitlines()]
        assert process.endpoint, log.read_text()
        return process

    return spawn


@pytest.fixture
def peer(cleanup):
    context = zmq.Context()
    cleanup.callback(context.destroy, linger=0)

    def peer(endpoint, kind=zmq.DEALER, **options):
        socket = context.socket(kind)
        socket.linger = 0  # set any later, it does not reach a connection whose handshake failed
        for name, value in {"rcvtimeo": PATIENCE_S * 1000, "sndtimeo": PATIENCE_S * 1000, **options}.items():
            setattr(socket, name, value)
        socket.connect(endpoint)
        return Peer(socket)

    return peer


@pytest.fixture
def eventually():
    def eventually(condition):
        deadline_s = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert time.monotonic() < deadline_s, "it never happened"
            time.sleep(0.01)
        return result

    return eventually


@pytest.fixture
def fields():
    """The fields of a busy cell's state in one slot, as plain values."""

    def fields(slot=0, cell="enb-1", rows=6):
        random = np.random.default_rng([slot, rows])
        return {
            "cell": cell,
            "time_s": 1_798_000_000.0 + slot,
            "slot_s": 1.0,
            "capacity_bps": 40e6,
            "target_bps": 32e6,
            "load_bps": random.uniform(10e6, 24e6),
            "ue": [row // 2 for row in range(rows)],
            "remaining_bytes": [9e6 + 1e5 * (row % 50) - 2e4 * (slot % 400) for row in range(rows)],
            "deadline_s": [(10.0 if row == 5 else 500.0 + row) - slot % 400 for row in range(rows)],
            "link_bps": [8e6] * rows,
        }

    return fields


@pytest.fixture
def state(fields):
    return lambda *args, **options: CellState(**fields(*args, **options))


@pytest.fixture
def message(fields):
    return lambda *args, **options: {"v": 1, "type": "cell", **fields(*args, **options)}


@pytest.fixture
def values():
    """A plan or a reply in array form, as something to compare."""

    def values(plan):
        get = plan.get if isinstance(plan, dict) else lambda key: getattr(plan, key)
        return [np.asarray(get(key)).tolist() for key in ("qos", "rate_bps", "at_risk", "source")]

    return values


@pytest.fixture
def cell_file():
    """The bytes of the bundled cell policy with another digest for each digit: a field that ONNX ignores."""

    def cell_file(digit):
        data = (BUNDLED / "cell.onnx").read_bytes()
        body = data[:2] + bytes([0xF8, 0x07, digit]) + data[2:-64]
        return body + hashlib.sha256(body).hexdigest().encode()

    return cell_file


@pytest.fixture
def handset_file():
    def handset_file(seed):
        policy = load_policy(None)
        return pack_policy(replace(policy, about={**policy.about, "seed": seed}))

    return handset_file


class Clock:
    """Time that passes only when someone sleeps."""

    now_s = 0.0

    def __call__(self):
        return self.now_s

    def sleep(self, time_s):
        self.now_s += time_s + 1e-6


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def short_path():
    """A folder whose path fits an ipc endpoint, which on macOS `tmp_path` does not."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def server(short_path):
    with Server(f"ipc://{short_path}/server", cell_policy="laxity") as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        yield server
        server.stop()
        thread.join()


@pytest.fixture
def free_port():
    def pick(kind=socket.SOCK_STREAM):
        with socket.socket(type=kind) as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return pick
