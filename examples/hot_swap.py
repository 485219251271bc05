"""Trains a policy, exports it, and swaps it in under a server that keeps answering.

    python examples/hot_swap.py [EFFORT]

The server starts on a copy of the bundled policy. A thread asks it for plans all along.
EFFORT is a share of the usual training; the default is short, and enough to see the swap.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from importlib.resources import files
from itertools import count
from pathlib import Path

import ebbline
import ebbline_trainer

SERVE = (sys.executable, "-m", "ebbline", "serve", "--bind", "tcp://127.0.0.1:*")


def keep_asking(client, answers, done):
    site = {"cell": "enb-1", "slot_s": 1, "capacity_bps": 60e6, "target_bps": 20e6, "load_bps": 12e6}
    rows = {
        "ue": [1, 2],
        "remaining_bytes": [12e6, 250e6],
        "deadline_s": [1200, 7200],
        "link_bps": [2.5e6] * 2,
    }
    for time_s in count():
        answers[client.decide(ebbline.CellState(time_s=time_s, **site, **rows)).source] += 1
        if done.wait(0.02):
            return


def train_and_swap(client, live, effort):
    run, candidate = live.with_name("run"), live.with_name("candidate.onnx")
    info = ebbline_trainer.train("demo-cell", candidate, run_dir=run, effort=effort, progress=True)
    print(info["verdict"])
    print("before:", client.ping()["policies"]["cell"])
    ebbline_trainer.export(run, live)  # replacing the file is all that a swap takes
    replaced_s, wanted = time.monotonic(), hashlib.sha256(live.read_bytes()).hexdigest()
    while (in_use := client.ping()["policies"]["cell"]) != wanted and time.monotonic() < replaced_s + 30:
        time.sleep(0.02)
    print(f"after:  {in_use}, {time.monotonic() - replaced_s:.1f} s after the file was replaced")


def main(effort=0.05):
    with tempfile.TemporaryDirectory() as folder:
        live = Path(folder) / "cell.onnx"
        shutil.copy(files("ebbline") / "policies/cell.onnx", live)
        command = [*SERVE, "--cell-policy", live]
        answers, done = Counter(), threading.Event()
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
            ebbline.Client(server.stdout.readline().strip(), timeout_s=10) as client,
        ):
            asker = threading.Thread(target=keep_asking, args=(client, answers, done))
            asker.start()
            try:
                train_and_swap(client, live, float(effort))
            finally:
                done.set()
                asker.join()
                server.terminate()
    print(f"{answers['policy']} requests answered by the server, {answers['fallback']} not")


if __name__ == "__main__":
    main(*sys.argv[1:2])
