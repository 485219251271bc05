import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Store(ThreadingHTTPServer):
    """Keeps what is PUT. Each request takes the next of `script`: a status, "drop" or "refuse"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Put)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.idle_s = [], [], 30


class Put(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.connection.settimeout(self.server.idle_s)
        step = self.server.script.pop(0) if self.server.script else 200
        self.close_connection = True
        size = int(self.headers["Content-Length"])
        self.body = self.rfile.read({"drop": size // 2, "refuse": 0}.get(step, size))
        self.server.requests.append(self)
        if step != "drop":
            with suppress(ConnectionError, ssl.SSLError):
                self.send_response(403 if step == "refuse" else step, f"about {self.path}")
                self.send_header("Content-Length", "0")
                self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def store():
    with Store() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
