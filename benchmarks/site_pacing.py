"""How closely `ebbline send` follows a fixed grant, as its receiver measures it, and in how much memory.

python benchmarks/site_pacing.py
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgpack
import zmq

SECONDS = 10


class Put(BaseHTTPRequestHandler):
    def do_PUT(self):
        left = size = int(self.headers["Content-Length"])
        start_s = time.monotonic()
        while left and (block := self.rfile.read1(min(left, 2**18))):
            left -= len(block)
        self.server.measured_bps = 8 * size / (time.monotonic() - start_s)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def grant(router, rate_bps):
    """Answer one upload's reports, up to its last."""
    while True:
        peer, frame = router.recv_multipart()
        report = msgpack.unpackb(frame)
        reply = {"type": "grant", "qos": 1, "rate_bps": rate_bps, "at_risk": False, "valid_s": 1.0}
        router.send_multipart([peer, msgpack.packb({"v": 1, "id": report["id"], **reply})])
        if not report["remaining_bytes"]:
            return


with (
    HTTPServer(("127.0.0.1", 0), Put) as store,
    zmq.Context() as context,
    context.socket(zmq.ROUTER) as router,
):
    router.rcvtimeo = 30_000
    endpoint = f"tcp://127.0.0.1:{router.bind_to_random_port('tcp://127.0.0.1')}"
    print("granted, Mbit/s   file, MB   measured ÷ granted   peak memory, MB")
    for rate_bps in (1e5, 4e6, 4e8):
        with tempfile.NamedTemporaryFile() as file:
            size = file.truncate(int(rate_bps * SECONDS / 8))
            threading.Thread(target=store.handle_request, daemon=True).start()
            command = f"send {file.name} http://127.0.0.1:{store.server_port} --within 1h --cell c"
            arguments = [sys.executable, "-m", "ebbline", *command.split(), "--endpoint", endpoint]
            sender = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
            grant(router, rate_bps)
            peak_mb = os.wait4(sender.pid, 0)[2].ru_maxrss * 1024 / 1e6
        print(f"{rate_bps / 1e6:15g} {size / 1e6:10g} {store.measured_bps / rate_bps:20.3f} {peak_mb:17.0f}")
