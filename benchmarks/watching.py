"""`ebbline status` with 10,000 uploads, and the record and `ebbline report` over a month of 1 s slots.

    python benchmarks/watching.py [--days 30] [--out DIR]

Each made-up cell has 300 devices, each of which always has one upload waiting, for half an hour. Its history is
written by the recorder's own packing, without the full entries, which the limit would have dropped.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgpack
import numpy as np
from serving import SERVE, listening

import ebbline
from ebbline.record.files import RecordWriter, history_path
from ebbline.record.history import Rows
from ebbline.record.recorder import DEFAULT_LIMIT_BYTES, HISTORY_SHARE, PACKED_BYTES

SIZES_BYTES = {"ordinary": 5e6, "overloaded": 24.5e6, "idle": 2e4}
DEVICES, WITHIN_S, CAPACITY_BPS, TARGET_BPS, START_S = 300, 1800, 50e6, 25e6, 1_798_761_600


def timed(*arguments):
    started_s = time.perf_counter()
    subprocess.run([sys.executable, "-m", "ebbline", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started_s


def write_record(path, size_bytes, days):
    """Uploads take the room under the target, and the rest of the capacity once they have waited too long."""
    random, slots = np.random.default_rng(0), round(days * 86400)
    daily_bps = 12e6 - 7e6 * np.cos(2 * np.pi * (np.arange(slots) / 86400 - 0.1))
    backgrounds_bps = np.minimum(daily_bps * random.lognormal(0, 0.2, slots), CAPACITY_BPS).tolist()
    offered_bps = 8 * size_bytes * DEVICES / WITHIN_S
    RecordWriter(path, DEFAULT_LIMIT_BYTES).close()
    history, rows, backlog_bits = (
        RecordWriter(history_path(path), HISTORY_SHARE * DEFAULT_LIMIT_BYTES),
        Rows(),
        0.0,
    )
    for slot, background_bps in enumerate(backgrounds_bps):
        backlog_bits += offered_bps
        waited_s = backlog_bits / offered_bps
        sent_bps = min(
            max((CAPACITY_BPS if waited_s > 1500 else TARGET_BPS) - background_bps, 0), backlog_bits
        )
        backlog_bits -= sent_bps
        cell = {
            "type": "cell",
            "cell": path.stem,
            "time_s": START_S + slot + 0.25,
            "slot_s": 1.0,
            "yields": True,
        }
        rates = {"capacity_bps": CAPACITY_BPS, "target_bps": TARGET_BPS, "background_bps": background_bps}
        rows.add(cell | rates | {"load_bps": background_bps + sent_bps})
        if slot % (WITHIN_S // DEVICES) == 0:
            start_s, size = START_S + slot + random.random(), size_bytes * random.uniform(0.5, 1.5)
            late = waited_s > WITHIN_S
            names = {
                "device": f"camera-{slot * DEVICES // WITHIN_S % DEVICES}",
                "content": f"clip-{slot}.mp4",
            }
            times = {
                "start_s": start_s,
                "due_s": start_s + WITHIN_S,
                "end_s": start_s + waited_s + 2 * size / 1e6,
            }
            ended = {"size_bytes": size, "late_bytes": size * late, "outcome": "late" if late else "in_time"}
            rows.add({"type": "ended", "cell": path.stem, "link_bps": 4e6} | names | times | ended)
        if rows.size_bytes > PACKED_BYTES or slot == slots - 1:
            history.write([msgpack.packb(rows.packed())])
            rows = Rows()
    history.close()
    return history_path(path).stat().st_size


def status_s(uploads=10_000):
    with (
        listening(*SERVE, "--bind", "tcp://127.0.0.1:*") as server,
        ebbline.Client(server.endpoint, timeout_s=30) as client,
    ):
        for cell in range(20):  # long slots, so that no upload is given up while the others report
            rates = {"capacity_bps": CAPACITY_BPS, "target_bps": TARGET_BPS, "load_bps": 0}
            client.load(ebbline.CellState(cell=cell, time_s=0, slot_s=600, **rates))
        for number in range(uploads):
            client.upload(
                cell=number % 20, ue=number, content=0, remaining_bytes=1e7, deadline_s=600 + number
            )
        started_s = time.perf_counter()
        assert client.request({"type": "status", "most": 20})["waiting"] == uploads
        asked_s = time.perf_counter() - started_s
        return (
            asked_s,
            timed("status", "--endpoint", server.endpoint),
            timed("status", "--json", "--endpoint", server.endpoint),
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--out", type=Path, help="keep the records and the pages here")
    options = parser.parse_args()
    print(
        "status: {:.3f} s in the server, {:.2f} s for the command, {:.2f} s with --json".format(*status_s())
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name, size_bytes in SIZES_BYTES.items():
            path = (options.out or Path(scratch)) / f"{name}.rec"
            kept_bytes = (
                history_path(path).stat().st_size
                if path.exists()
                else write_record(path, size_bytes, options.days)
            )
            before_s = sum(os.times()[2:4])
            took_s = timed("report", path, "-o", path.with_suffix(".html"))
            used_s = sum(os.times()[2:4]) - before_s
            print(
                f"{name}: history {kept_bytes / 1e6:.0f} MB, report {took_s:.0f} s ({used_s:.0f} of CPU)",
                flush=True,
            )


if __name__ == "__main__":
    main()
