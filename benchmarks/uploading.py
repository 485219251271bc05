"""`ebbline send` and `spool` against real stores on loopback, which `.ci/tools` installs with rclone.

large, small   seconds beside rclone, unpaced
trouble        the bytes that fifty kills and cuts add
held           memory and processor time of a full spool

Files and stores are in the temporary folder. With TMPDIR=/dev/shm, the disk's speed does not hide the programs'.
"""

import argparse
import hashlib
import os
import random
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import msgpack
import zmq

real = SimpleNamespace(**runpy.run_path(Path(__file__).parent.parent / "tests/real_stores.py"))

EBBLINE = [sys.executable, "-m", "ebbline"]
STORES, RIVALS = ["Nginx", "Tus", "Minio"], ["default", "tuned"]


def write(folder, files, size_bytes):
    folder.mkdir()
    block = os.urandom(min(size_bytes, 10**7))
    for number in range(files):
        with (folder / f"{number}.bin").open("wb") as file:
            file.writelines([block] * (size_bytes // len(block)))
    os.sync()
    return folder


def rclone(server, source, rival):
    """Tuned, it makes no checks before or after a file, never pauses between requests, and sends eight at once."""
    tuning = "--no-check-dest --transfers 8 --webdav-pacer-min-sleep 0 --s3-no-check-bucket --s3-no-head"
    if isinstance(server, real.Nginx):
        assert server.lists, "rclone needs nginx's dav_ext module: install libnginx-mod-http-dav-ext"
        target = f":webdav:in --webdav-url http://{server.host}:{server.port}"
    else:
        endpoint = server.settings()["AWS_ENDPOINT_URL"]
        target = f":s3:clips/in --s3-provider Minio --s3-env-auth --s3-endpoint {endpoint}"
    options = f"{target} --config {os.devnull} {tuning if rival == 'tuned' else ''}"
    return [real.program("rclone"), "copy", source, *options.split()]


def race(server, folder, ours, options):
    commands = {"ebbline": [*EBBLINE, *ours, "--within", "1h"]}
    if not isinstance(server, real.Tus):  # rclone has no backend for a plain tus server
        commands |= {f"rclone, {rival},": rclone(server, folder, rival) for rival in options.rivals}
    times = {name: [] for name in commands}
    draw = random.Random(0)
    for _ in range(options.rounds):
        for name, command in draw.sample(list(commands.items()), len(commands)):
            shutil.rmtree(folder / ".ebbline", ignore_errors=True)
            os.sync()
            before = clocks()
            done = subprocess.run(command, env=os.environ | server.settings(), capture_output=True, text=True)
            times[name].append([end - start for start, end in zip(before, clocks(), strict=True)])
            assert done.returncode == 0, done.stderr[-2000:]
            assert server.clear() == len(list(folder.glob("*.bin")))
    return "; ".join(summary(name, *zip(*rounds, strict=True)) for name, rounds in times.items())


def summary(name, took_s, used_s):
    spread = f"{min(took_s):.2f} to {max(took_s):.2f}"
    return (
        f"{name} {statistics.median(took_s):.2f} s ({spread}), {statistics.median(used_s):.1f} s of processor"
    )


def clocks():
    now = os.times()
    return now.elapsed, now.children_user + now.children_system


def large(server, scratch, options):
    folder = write(scratch / "in", 1, 2 * 10**9)
    url = server.url() if isinstance(server, real.Tus) else f"{server.url()}/0.bin"
    return race(server, folder, ["send", folder / "0.bin", url], options)


def small(server, scratch, options):
    folder = write(scratch / "in", options.files, 4000)
    time.sleep(5)  # a spool takes no file until it has settled
    return race(server, folder, ["spool", folder, server.url(), "--once"], options)


def trouble(server, scratch, options):
    files, size_bytes = 40, 10**8
    folder = write(scratch / "in", files, size_bytes)
    sent_bytes = real.spool_through_trouble(server, folder, kills=25, cuts=25)
    stored = [(name, hashlib.sha256(data).digest()) for name, data in server.each_file()]
    digest = hashlib.sha256((folder / "0.bin").read_bytes()).digest()
    assert sorted(stored) == sorted((f"{number}.bin", digest) for number in range(files))
    assert not server.unfinished()
    return f"{files} files of 100 MB stored whole, once, for {sent_bytes / (files * size_bytes) - 1:.1%} more bytes"


def held(scratch):
    """Every report is answered with a hold. The store is S3, whose library takes the most memory."""
    folder = write(scratch / "in", 100_000, 100)
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.linger = 0
        router.bind(endpoint := f"ipc://{scratch}/cell")
        command = [
            *EBBLINE,
            "spool",
            folder,
            "s3://clips",
            "--within=1d",
            "--cell=c",
            f"--endpoint={endpoint}",
        ]
        settings = real.AWS | {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
        with subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.DEVNULL) as spooler:
            try:
                start_s, full = time.monotonic(), None
                while not full or time.monotonic() < full[0] + 60:
                    assert router.poll(60_000), "the spooler has stopped reporting"
                    peer, frame = router.recv_multipart()
                    report = msgpack.unpackb(frame)
                    hold = {"type": "grant", "qos": 4, "rate_bps": 0.0, "at_risk": False, "valid_s": 1.0}
                    router.send_multipart([peer, msgpack.packb({"v": 1, "id": report["id"], **hold})])
                    if not full and report["remaining_bytes"] == 10**7:
                        full = time.monotonic(), processor_s(spooler.pid)
                share = (processor_s(spooler.pid) - full[1]) / (time.monotonic() - full[0])
                peak_kib = Path(f"/proc/{spooler.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            finally:
                spooler.kill()
    peak_mb = int(peak_kib) * 1024 / 1e6
    return f"100,000 files taken in {full[0] - start_s:.1f} s; then {share:.1%} of a core, and {peak_mb:.0f} MB at most"


def processor_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["large", "small", "trouble", "held"])
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES)
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS, help="rclone's settings")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--files", type=int, default=10_000, help="how many small ones")
    options = parser.parse_args()
    os.environ.update(real.AWS, no_proxy="*")
    os.environ.pop("AWS_CA_BUNDLE", None)
    for kind in [None] if options.part == "held" else options.stores:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_STATE_HOME"] = scratch
            if kind is None:
                print(held(Path(scratch)))
                continue
            with getattr(real, kind)(Path(scratch, "store")).running() as server:
                print(f"{kind}: {globals()[options.part](server, Path(scratch), options)}", flush=True)


if __name__ == "__main__":
    main()
