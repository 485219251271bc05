import json
import os
import random
import runpy
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote_to_bytes

import msgpack
import pytest
import zmq
from click.testing import CliRunner

from ebbline.cli import main

REAL = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "real_stores.py"))


class Store(ThreadingHTTPServer):
    """Keeps what is PUT whole. Each request takes the next of `script`: a status, or a function of the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Put)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.files, self.idle_s = [], [], {}, 30
        self.usual = 200
        self.closing = threading.Event()

    def handle_error(self, *_):
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):
            raise


class Put(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.connection.settimeout(self.server.idle_s)
        self.close_connection, self.body, self.at_s = True, b"", time.monotonic()
        self.server.requests.append(self)
        step = self.server.script.pop(0) if self.server.script else self.server.usual
        if callable(step):
            step(self)
        elif self.read():
            self.answer(step)

    do_CONNECT = do_DELETE = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT

    def read(self, most=None):
        """Read more of the body, and say whether all of it has come."""
        size = int(self.headers.get("Content-Length", 0))
        with suppress(OSError):
            self.body += self.rfile.read(most or size - len(self.body))
        return len(self.body) == size

    def answer(self, status, text="", **headers):
        if 200 <= status < 300:
            self.server.files[os.fsdecode(unquote_to_bytes(self.path[1:]))] = self.body
        headers = {"Content_Length": len(text.encode()), "Connection": "close", **headers}
        self.close_connection = headers["Connection"] == "close"
        fields = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        # One write, since the sender waits only a moment for the text.
        self.wfile.write(f"HTTP/1.1 {status} about {self.path}\r\n{fields}\r\n{text}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    """No test takes the machine's proxy, credentials, state or bus, or looks for a metadata service."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("AWS_"):
            monkeypatch.delenv(name)
    nowhere = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "XDG_STATE_HOME": str(tmp_path / "state")}
    nowhere["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={tmp_path}/no-bus"
    for name, value in (REAL.AWS | nowhere).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def new_store(cleanup):
    def start():
        server = cleanup.enter_context(Store())
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        cleanup.callback(server.shutdown)
        cleanup.callback(server.closing.set)
        return server

    return start


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture
def names(monkeypatch):
    """Every name is this machine's. Each look-up joins `asked`, and first raises the next of `errors`."""
    names, look_up = SimpleNamespace(asked=[], errors=[]), socket.getaddrinfo

    def here(name, *arguments, **options):
        names.asked.append(name.encode("idna"))
        if names.errors:
            raise names.errors.pop()
        return look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", here)
    return names


@pytest.fixture
def real():
    return REAL


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ExitStack() as stack:
        yield cache(
            lambda kind: stack.enter_context(getattr(REAL, kind)(tmp_path_factory.mktemp(kind)).running())
        )


@pytest.fixture
def real_store(running, cleanup, monkeypatch):
    """An empty "Nginx", "Tus" or "Minio", behind a `relay`."""

    def start(kind):
        if not getattr(REAL, kind).installed:
            pytest.skip(f"needs {kind}, which .ci/run installs")
        server = running(kind)
        cleanup.callback(server.clear)
        server.relay = REAL.Relay(server)
        cleanup.callback(server.relay.close)
        server.address = server.url(server.relay.port)
        for name, value in server.settings(server.relay.port).items():
            monkeypatch.setenv(name, value)
        return server

    return start


@pytest.fixture
def cell(cleanup, short_path):
    """A server that grants `cell.rate(report)` to every report, and keeps them."""
    context = zmq.Context()
    router, done = context.socket(zmq.ROUTER), threading.Event()
    router.bind(endpoint := f"ipc://{short_path}/cell")
    cell = SimpleNamespace(rate=lambda report: 1e9, at_risk=lambda report: False, reports=[])
    cell.options = ["--cell", "c", "--endpoint", endpoint]

    def serve():
        while not done.is_set():
            if router.poll(20):
                peer, frame = router.recv_multipart()
                cell.reports.append(report := msgpack.unpackb(frame) | {"at_s": time.monotonic()})
                rate_bps = cell.rate(report)
                grant = {"qos": 1 if rate_bps else 4, "rate_bps": rate_bps, "at_risk": cell.at_risk(report)}
                reply = {"v": 1, "type": "grant", "id": report["id"], "valid_s": 0.1, **grant}
                router.send_multipart([peer, msgpack.packb(reply)])

    (thread := threading.Thread(target=serve)).start()
    yield cell
    done.set()
    thread.join()
    context.destroy(linger=0)


@pytest.fixture
def run():
    """Run a command in this process, and return its exit code and all that it said."""

    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        return result.exit_code, result.output

    return run


@pytest.fixture
def clip():
    return random.Random(1).randbytes(300_000)


@pytest.fixture
def file(tmp_path, clip):
    (tmp_path / "clip").write_bytes(clip)
    return tmp_path / "clip"


@pytest.fixture
def send(file, run, cell):
    return lambda url, *more, within="10min": run("send", file, url, "--within", within, *cell.options, *more)


@pytest.fixture
def start(cleanup, tmp_path):
    """Start a command in a process. Its `logged(event)` gives those lines of its log."""

    def start(*arguments, launch=subprocess.Popen):
        log = tmp_path / f"log-{time.monotonic_ns()}"
        with log.open("w") as stderr:
            command = [sys.executable, "-m", "ebbline", *map(str, arguments)]
            process = launch(command, stdout=subprocess.DEVNULL, stderr=stderr)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        process.log = log.read_text
        process.logged = lambda event: [
            json.loads(line) for line in log.read_text().splitlines() if f'"event": "{event}"' in line
        ]
        return process

    return start


@pytest.fixture
def outbox(tmp_path):
    (tmp_path / "outbox").mkdir()
    return tmp_path / "outbox"
