"""One server under 10,000 uploads in 100 cells. Each upload reports every 5 s, and each cell every second.

    python benchmarks/site_scale.py [--seconds 30] [--policy FILE]

Messages go over loopback TCP, evenly spread in real time, from a plain DEALER. Linux only: the server's
processor time and memory are read from /proc.
"""

import argparse
import os
import random
import time
from pathlib import Path

import msgpack
import numpy as np
import zmq
from serving import SERVE, listening, memory_bytes

CELLS, UPLOADS, REPORT_S, TICK_S = 100, 10_000, 5, 0.01


def processor_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def drive(dealer, seconds):
    """Returns how many messages were sent, and each reply's delay."""
    rng = random.Random(0)
    remaining = [rng.uniform(1e7, 1e8) for _ in range(UPLOADS)]
    due_s = [rng.uniform(1800, 7200) for _ in range(UPLOADS)]
    rate_bps, carried_bps = [0.0] * UPLOADS, [0.0] * CELLS
    sent, delays_s, start_s = [], [], time.monotonic()
    per_tick = round(UPLOADS / REPORT_S * TICK_S)

    def send(ue, /, **message):
        dealer.send(msgpack.packb({"v": 1, "id": len(sent), **message}))
        sent.append((time.monotonic(), ue))

    def receive(until_s):
        while len(delays_s) < len(sent) and dealer.poll(max(0, 1000 * (until_s - time.monotonic()))):
            reply = msgpack.unpackb(dealer.recv())
            sent_s, ue = sent[reply["id"]]
            delays_s.append(time.monotonic() - sent_s)
            assert reply["type"] == ("plan" if ue is None else "grant"), reply
            if ue is not None:
                carried_bps[ue % CELLS] += reply["rate_bps"] - rate_bps[ue]
                rate_bps[ue] = reply["rate_bps"]

    for tick in range(round(seconds / TICK_S)):
        time_s, cell = tick * TICK_S, tick % CELLS
        time.sleep(max(0.0, start_s + time_s - time.monotonic()))
        limits = {"slot_s": 1, "capacity_bps": 50e6, "target_bps": 40e6}
        load_bps = rng.uniform(10e6, 15e6) + carried_bps[cell]
        send(None, type="load", cell=cell, time_s=time_s, load_bps=load_bps, **limits)
        for ue in range(tick * per_tick % UPLOADS, tick * per_tick % UPLOADS + per_tick):
            remaining[ue] = max(1.0, remaining[ue] - rate_bps[ue] * REPORT_S / 8)
            report = {"remaining_bytes": remaining[ue], "deadline_s": due_s[ue] - time_s, "link_bps": 4e6}
            send(ue, type="upload", cell=ue % CELLS, ue=ue, content="clip", **report)
        receive(start_s + time_s + TICK_S)
    receive(time.monotonic() + 10)
    return len(sent), delays_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--policy")
    options = parser.parse_args()
    policy = ["--cell-policy", options.policy] if options.policy else []
    with (
        listening(*SERVE, "--bind", "tcp://127.0.0.1:*", *policy) as server,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as dealer,
    ):
        dealer.linger, dealer.rcvtimeo = 0, 30_000
        dealer.connect(server.endpoint)
        dealer.send(msgpack.packb({"v": 1, "type": "ping"}))
        dealer.recv()
        before_s = processor_s(server.pid)
        sent, delays_s = drive(dealer, options.seconds)
        used_s, peak_bytes = processor_s(server.pid) - before_s, memory_bytes(server.pid, "VmHWM")
    median_ms, slow_ms = 1000 * np.percentile(delays_s, [50, 99])
    print(
        f"answered {len(delays_s):,} of {sent:,}; median {median_ms:.1f} ms, 99th percentile {slow_ms:.1f} ms"
    )
    print(f"server: {used_s / options.seconds:.0%} of one core, {peak_bytes / 1e6:.0f} MB at its peak")


if __name__ == "__main__":
    main()
