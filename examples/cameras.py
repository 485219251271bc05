"""A whole site on loopback: a server, a feed, bursty background traffic and a dozen cameras.

    python examples/cameras.py [-o cameras.png] [--seed N] [--policy FILE]

The cameras upload real files over TCP three times, side by side: without control, with it, and with the
server killed midway. Every figure is what the receiver measured. It takes half a minute.
"""

import argparse
import http.client
import json
import logging
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import PIPE

from matplotlib.figure import Figure

import ebbline

CAMERAS, CLIP_BYTES, WITHIN_S, LINK_BPS = 12, 2_000_000, 24.0, 6e6
SLOT_S, TARGET_BPS, QUIET_BPS, BURST_BPS = 0.25, 20e6, 4e6, 16e6
KILL_S, END_S = 8.0, 30.0
BUFFER_BYTES = 2**15  # loopback's own buffers would swallow a whole clip
RUNS = "no control", "control", "server killed"


class Receiver(ThreadingHTTPServer):
    """Stands for the cell and the store behind it: gives each sender a link, and counts what arrives."""

    request_queue_size = 2 * CAMERAS

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Put)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        self.start_s, self.lock = time.monotonic(), threading.Lock()
        self.load_bps, self.background_bps, self.files = Counter(), Counter(), {}  # by slot, and by name

    def now(self):
        return time.monotonic() - self.start_s

    def sleep_until(self, time_s):
        time.sleep(max(0.0, time_s - self.now()))

    def excess_bytes(self):
        """Bytes over the target, less what the background alone puts over it."""
        over = (load - max(TARGET_BPS, self.background_bps[slot]) for slot, load in self.load_bps.items())
        return sum(max(0.0, bps) for bps in over) * SLOT_S / 8


class Put(BaseHTTPRequestHandler):
    def do_PUT(self):
        receiver, body, free_s = self.server, bytearray(), 0.0
        left, background = int(self.headers["Content-Length"]), self.path == "/background"
        while left and (block := self.rfile.read1(min(left, 2**14))):
            left -= len(block)
            with receiver.lock:
                slot = int(receiver.now() / SLOT_S)
                receiver.load_bps[slot] += 8 * len(block) / SLOT_S
                receiver.background_bps[slot] += 8 * len(block) / SLOT_S * background
            if not background:
                body += block
                free_s = max(free_s, receiver.now() - 0.05) + 8 * len(block) / LINK_BPS
                receiver.sleep_until(free_s)
        receiver.files[self.path] = body, receiver.now()
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def put(receiver, name, body, size):
    with closing(http.client.HTTPConnection(*receiver.server_address)) as connection:
        connection.connect()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        connection.request("PUT", name, body, {"Content-Length": str(size)})
        connection.getresponse()


def camera(receiver, client, clip, start_s):
    """Upload one clip, and say whether it arrived whole and how long before its deadline."""
    receiver.sleep_until(start_s)
    with clip.open("rb") as file:
        if client is None:
            put(receiver, f"/{clip.name}", file, CLIP_BYTES)
        else:
            with ebbline.PacedReader(file, client, cell="yard", ue=clip.name, deadline_s=WITHIN_S) as paced:
                put(receiver, f"/{clip.name}", paced, CLIP_BYTES)
    body, arrived_s = receiver.files[f"/{clip.name}"]
    return body == clip.read_bytes(), start_s + WITHIN_S - arrived_s


def background(receiver, rng):
    """Traffic that nobody manages: quiet spells of 3 to 6 s, and bursts of 1 to 3 s."""
    sizes, tick_s = [], 0.02
    while len(sizes) * tick_s < END_S:
        for rate_bps, span_s in ((QUIET_BPS, rng.uniform(3, 6)), (BURST_BPS, rng.uniform(1, 3))):
            sizes += [int(rate_bps * tick_s / 8)] * int(span_s / tick_s)
    del sizes[int(END_S / tick_s) :]
    blocks = (receiver.sleep_until(tick * tick_s) or bytes(size) for tick, size in enumerate(sizes))
    put(receiver, "/background", blocks, sum(sizes))


def report_load(receiver, port):
    """Tell the feed what the cell carried in each slot, as an srsRAN gNB does."""
    with socket.socket(type=socket.SOCK_DGRAM) as gnb:
        for slot in range(int(END_S / SLOT_S)):
            receiver.sleep_until((slot + 1) * SLOT_S)
            ue = {"ue_container": {"pci": 1, "ul_brate": receiver.load_bps[slot]}}
            gnb.sendto(json.dumps({"cell_metrics": {}, "ue_list": [ue]}).encode(), ("127.0.0.1", port))


def start(stack, *arguments):
    """Run an `ebbline` command until `stack` closes. Returns once it has logged its first line."""
    command = [sys.executable, "-m", "ebbline", *map(str, arguments)]
    process = stack.enter_context(subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True))
    stack.callback(process.kill)
    if (line := process.stderr.readline()).startswith(("Error", "Usage", "Traceback")):
        raise SystemExit(line + process.stderr.read())
    return process


def run(name, seed, policy):
    """One of `RUNS`. Returns the receiver, and what each camera found."""
    rng = random.Random(seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clips = [folder / f"camera-{number}" for number in range(CAMERAS)]
        for clip in clips:
            clip.write_bytes(rng.randbytes(CLIP_BYTES))
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            endpoint, port, client = f"ipc://{folder}/server", probe.getsockname()[1], None
        if name != "no control":
            server = start(stack, "serve", "--bind", endpoint, *(["--cell-policy", policy] if policy else []))
            cell = (
                f"--cell yard --capacity 80Mbps --target {TARGET_BPS}bps --slot {SLOT_S}s --period {SLOT_S}s"
            )
            start(stack, "feed", "srsran", f"udp://127.0.0.1:{port}", "--endpoint", endpoint, *cell.split())
            client = stack.enter_context(ebbline.Client(endpoint, timeout_s=0.25))

        receiver = stack.enter_context(Receiver())
        pool = stack.enter_context(ThreadPoolExecutor(CAMERAS + 3))
        pool.submit(receiver.serve_forever)
        stack.callback(receiver.shutdown)
        cameras = [pool.submit(camera, receiver, client, clip, rng.uniform(1, 5)) for clip in clips]
        others = [pool.submit(background, receiver, rng), pool.submit(report_load, receiver, port)]
        if name == "server killed":
            receiver.sleep_until(KILL_S)
            server.kill()
        return receiver, [job.result() for job in cameras + others][:CAMERAS]


def compare(seed=0, policy=None):
    with ThreadPoolExecutor(len(RUNS)) as pool:
        return dict(zip(RUNS, pool.map(lambda name: run(name, seed, policy), RUNS), strict=True))


def plot(results, path):
    figure = Figure(figsize=(9, 7), layout="constrained")
    slots = range(int(END_S / SLOT_S))
    edges_s = [slot * SLOT_S for slot in range(len(slots) + 1)]
    for axes, name in zip(figure.subplots(len(RUNS), sharex=True, sharey=True), RUNS, strict=True):
        receiver = results[name][0]
        for label, bps, colour in (
            ("cameras", receiver.load_bps, "tab:blue"),
            ("background", receiver.background_bps, "silver"),
        ):
            axes.stairs([bps[slot] / 1e6 for slot in slots], edges_s, fill=True, color=colour, label=label)
        axes.axhline(TARGET_BPS / 1e6, color="tab:red", linestyle="--", label="target")
        axes.set(title=f"{name}: {receiver.excess_bytes() / 1e6:.1f} MB of excess", ylabel="Mbit/s")
    axes.set(xlabel="seconds", xlim=(0, END_S))
    axes.axvline(KILL_S, color="black", linestyle=":")
    figure.axes[0].legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--output", default="cameras.png")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--policy")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # every camera would say that the killed server has gone
    results = compare(options.seed, options.policy)
    print("run            excess, MB   peak, Mbit/s   whole   in time   least time to spare, s")
    for name, (receiver, cameras) in results.items():
        whole, spare_s = zip(*cameras, strict=True)
        excess, peak = receiver.excess_bytes() / 1e6, max(receiver.load_bps.values()) / 1e6
        in_time = sum(time_s >= 0 for time_s in spare_s)
        print(f"{name:14} {excess:10.2f} {peak:14.1f} {sum(whole):7} {in_time:9} {min(spare_s):24.1f}")
    plot(results, options.output)
    print(f"The load is plotted in {options.output}")


if __name__ == "__main__":
    main()
