"""What the benchmarks of the server share: its process, and cells that make progress from slot to slot."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

SERVE = (sys.executable, "-m", "ebbline", "serve", "--log-level", "error")


@contextmanager
def listening(*command):
    """Run a server, which prints its endpoint once it listens. The process has it as `endpoint`."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.endpoint = process.stdout.readline().strip()
            if not process.endpoint:
                sys.exit("the server did not start")
            yield process
        finally:
            process.terminate()


def memory_bytes(pid, kind="VmRSS"):
    """Linux only. `VmHWM` is the peak."""
    return 1024 * int(re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def cell_fields(cell, rows, seed):
    """The fields of one cell's states, without end. Rows drain, and each is replaced when it is done."""
    random = np.random.default_rng(seed)
    ue, link_bps = np.arange(rows) // 2, random.uniform(2e6, 8e6, rows)[np.arange(rows) // 2]
    remaining_bytes, deadline_s = np.zeros(rows), np.zeros(rows)
    time_s = 1.8e9
    while True:
        done = (remaining_bytes <= 0) | (deadline_s <= 0)
        remaining_bytes = np.where(done, random.uniform(1e6, 2e7, rows), remaining_bytes)
        deadline_s = np.where(done, random.uniform(60, 900, rows), deadline_s)
        sent_bytes = random.uniform(0, 8e4, rows)
        yield {
            "cell": cell,
            "time_s": time_s,
            "slot_s": 1.0,
            "capacity_bps": 2e6 * max(rows, 20),
            "target_bps": 1.6e6 * max(rows, 20),
            "load_bps": random.uniform(1e6, 1.4e6) * max(rows, 20),
            "ue": ue,
            "remaining_bytes": remaining_bytes,
            "deadline_s": deadline_s,
            "link_bps": link_bps,
        }
        remaining_bytes, deadline_s, time_s = remaining_bytes - sent_bytes, deadline_s - 1, time_s + 1


def as_message(fields, binary):
    """A `cell` request in either column form."""
    form = np.ndarray.tobytes if binary else np.ndarray.tolist
    plain = {key: form(value) if isinstance(value, np.ndarray) else value for key, value in fields.items()}
    return {"v": 1, "type": "cell", **plain}
