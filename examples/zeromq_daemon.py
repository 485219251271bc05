"""The daemon of daemon.py, with its controller in another process.

    python examples/zeromq_daemon.py

It starts `ebbline serve`, and asks it for a plan each slot. In the rush the server is killed, and the client
answers by its own rule until a new one is up. client.c asks the same question from C.
"""

import subprocess
import sys
import time
from itertools import groupby

from daemon import SLOT_S, Radio, read_state

import ebbline


def start_server(bind):
    """The process, and the endpoint that it prints once it listens."""
    command = [sys.executable, "-m", "ebbline", "serve", "--bind", bind, "--log-level", "warning"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    with server.stdout:
        return server, server.stdout.readline().strip()


def main():
    server, endpoint = start_server("tcp://127.0.0.1:*")
    radio, sources = Radio(), []
    try:
        with ebbline.Client(endpoint, timeout_s=3.0) as client:
            for slot in range(180):
                if slot == 45:
                    server.kill()
                    server.wait()
                elif slot == 55:
                    server, _ = start_server(endpoint)
                if slot >= 55 and client.away:
                    time.sleep(0.1)  # these slots take no real time, and the client waits between its tries
                time_s = slot * SLOT_S
                plan = client.decide(read_state(radio, time_s))
                radio.run_slot(time_s, plan.rate_bps)
                sources.append(plan.source)
    finally:
        server.terminate()
        server.wait()
    print(", then ".join(f"{len(list(slots))} slots by {source}" for source, slots in groupby(sources)))
    print(f"{radio.excess_bytes / 1e6:.1f} MB over the target, {radio.late} late")


if __name__ == "__main__":
    main()
